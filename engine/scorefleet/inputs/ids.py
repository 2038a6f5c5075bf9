"""Checks and look-ups of ids. They go by hashes, so that no table holds the ids, and are exact all the same."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import arrow_of, bounds_of, mask_of, texts_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import blank, count_distinct, hashes_of, spans
from scorefleet.inputs.names import shown_id
from scorefleet_kernels.lexical.numbering import Numbering, find

_MAX_BYTES, _MAX_SPACES = 512, 2


def positions(ids: pa.Array, among: pa.Array) -> np.ndarray:
    """The first row of `among` that has each id, or -1."""
    numbering = Numbering(len(among))
    numbering.add(hashes_of(among).view(np.int64))
    if len(numbering) < len(among):  # An id is repeated, or two share a hash. This way needs far more memory.
        return pc.index_in(ids, among).fill_null(-1).to_numpy().astype(np.int64)
    found = find(numbering.slots, numbering.keys, hashes_of(ids).view(np.int64)).astype(np.int64)
    for span in spans(len(ids)):
        found[span][~mask_of(pc.equal(ids[span], among.take(arrow_of(np.maximum(found[span], 0)))))] = -1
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
    if count_distinct(ids) == len(ids):
        return
    first = positions(ids, ids)
    if len(repeats := np.flatnonzero(first != np.arange(len(ids)))):
        raise InputError(
            f"{name} has repeated ids, {len(repeats):,} in all: {examples(ids, repeats[:1])} repeats "
            f"row {first[repeats[0]] + 1}. Keep one row an id, {fix}."
        )
