"""Checks and look-ups of ids, exact and in bounded memory."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import bounds_of, texts_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import blank, spans, take
from scorefleet.inputs.names import shown_id
from scorefleet_kernels.lexical.texts import hash_texts

TABLE_ROWS = 1 << 19
"""About the most ids that one hash table holds."""
_MAX_BYTES, _MAX_SPACES = 512, 2


def _groups(ids: pa.Array, count: int) -> Iterator[np.ndarray]:
    """The rows of each group. Equal ids are in the same group."""
    keys = np.empty(len(ids), np.uint16)
    for span in spans(len(ids)):
        keys[span] = hash_texts(texts_of(ids[span])) % np.uint64(count)
    return (np.flatnonzero(keys == group) for group in range(count))


def _look_up(ids: pa.Array, among: pa.Array) -> np.ndarray:
    return pc.index_in(ids, among).fill_null(-1).to_numpy()


def positions(ids: pa.Array, among: pa.Array) -> np.ndarray:
    """The first row of `among` that has each id, or -1."""
    if len(among) <= TABLE_ROWS:
        return _look_up(ids, among).astype(np.int64)
    found, count = np.full(len(ids), -1, np.int64), len(among) // TABLE_ROWS + 1
    for asked, held in zip(_groups(ids, count), _groups(among, count), strict=True):
        if len(asked) and len(held):
            places = _look_up(take(ids, asked), take(among, held))
            found[asked] = np.where(places < 0, -1, held[places])
    return found


def examples(ids: pa.Array, rows: np.ndarray) -> str:
    """The first few of these rows, with their ids where those are safe to show."""
    shown = [(shown_id(ids[row].as_py()), row + 1) for row in rows[:3].tolist()]
    return ", ".join(f"{text} in row {row}" if text else f"row {row}" for text, row in shown)


def check_ids(ids: pa.Array, name: str) -> None:
    """Ids go into run directories and messages, so a column of reports must never pass for them."""
    fix = "name another column with --id-column, or join with --by-position"
    if (absent := blank(ids)).any():
        raise InputError(f"{name}, row {absent.argmax() + 1}, has no id. Give it one, {fix}.")
    for span in spans(len(ids)):
        wordy = np.diff(bounds_of(ids[span])) > _MAX_BYTES
        if texts_of(ids[span]).data.min() <= ord(" "):
            wordy |= pc.count_substring_regex(ids[span], r"\S\s+").to_numpy() > _MAX_SPACES
        if wordy.any():
            row = span.start + wordy.argmax() + 1
            raise InputError(f"{name}, row {row}, has an id that looks like a text. Shorten the ids, {fix}.")
    if len(ids) <= TABLE_ROWS and len(ids.unique()) == len(ids):
        return
    first = positions(ids, ids)
    if len(repeats := np.flatnonzero(first != np.arange(len(ids)))):
        raise InputError(
            f"{name} has repeated ids, {len(repeats):,} in all: {examples(ids, repeats[:1])} repeats "
            f"row {first[repeats[0]] + 1}. Keep one row an id, {fix}."
        )
