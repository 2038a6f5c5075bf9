"""Checks and look-ups of ids. They go by hashes, so that no table holds the ids, and are exact all the same."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import arrow_of, bounds_of, mask_of, texts_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import blank, count_distinct, hashes_of, spans
from scorefleet.inputs.names import shown_id
from scorefleet_kernels.lexical.numbering import Numbering, find

_MAX_BYTES = 512
_MAX_SPACES = 2
_BY_POSITION = "give --by-position if every file has the same rows in the same order"


class RepeatedIdsError(InputError):
    problem = ""
    """The message without its fix."""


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


def examples(ids: pa.Array, rows: np.ndarray, rows_before: int = 0) -> str:
    """The first few of these rows, with their ids where those are safe to show."""
    shown = [(shown_id(ids[row].as_py()), rows_before + row + 1) for row in rows[:3].tolist()]
    return ", ".join(f"{text} in row {row}" if text else f"row {row}" for text, row in shown)


def _first_like_text(labels: pa.Array) -> int | None:
    for span in spans(len(labels)):
        wordy = np.diff(bounds_of(labels[span])) > _MAX_BYTES
        if texts_of(labels[span]).data.min() <= ord(" "):
            wordy |= pc.count_substring_regex(labels[span], r"\S\s+").to_numpy() > _MAX_SPACES
        if wordy.any():
            return span.start + int(wordy.argmax())
    return None


def check_ids(ids: pa.Array, name: str, rows_before: int = 0, without_ids: str = _BY_POSITION) -> None:
    """Ids go into run directories and messages, so a column of reports must never pass for them."""
    fix = f"name another column with --id-column, or {without_ids}"
    absent = blank(ids)
    if absent.any():
        raise InputError(f"{name}, row {rows_before + absent.argmax() + 1}, has no id. Give it one, {fix}.")
    row = _first_like_text(ids)
    if row is not None:
        place = f"{name}, row {rows_before + row + 1}"
        raise InputError(f"{place}, has an id that looks like a text. Shorten the ids, {fix}.")
    if count_distinct(ids) == len(ids):
        return
    first = positions(ids, ids)
    repeats = np.flatnonzero(first != np.arange(len(ids)))
    if len(repeats):
        problem = (
            f"{name} has repeated ids, {len(repeats):,} in all: {examples(ids, repeats[:1], rows_before)} repeats "
            f"row {rows_before + first[repeats[0]] + 1}."
        )
        error = RepeatedIdsError(f"{problem} Keep one row an id, {fix}.")
        error.problem = problem
        raise error


def check_system_names(systems: pa.Array, name: str) -> None:
    """They are shown and stored, as ids are."""
    absent = blank(systems)
    if absent.any():
        raise InputError(
            f"{name}, row {absent.argmax() + 1}, names no system. Give it one, or correct --system-column."
        )
    row = _first_like_text(systems)
    if row is not None:
        raise InputError(
            f"{name}, row {row + 1}, has a system's name that looks like a text. Shorten it to three words, "
            "or correct --system-column."
        )
