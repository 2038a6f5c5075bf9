"""Columns of texts, or of lists of texts, built and rearranged in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import TEXT, TEXT_LISTS, arrow_of, bounds_of, column_of, mask_of, scalar_of, texts_of
from scorefleet.inputs import spill
from scorefleet_kernels.lexical.texts import Texts, hash_texts

BATCH_ROWS = 1 << 16


def spans(rows: int, size: int | None = None) -> Iterator[slice]:
    size = size or BATCH_ROWS
    return (slice(start, start + size) for start in range(0, rows, size))


def lists_of(texts: pa.Array, bounds: np.ndarray | None = None) -> pa.LargeListArray:
    """Without `bounds`, one text a row."""
    bounds = np.arange(len(texts) + 1, dtype=np.int64) if bounds is None else bounds
    return pa.Array.from_buffers(TEXT_LISTS, len(bounds) - 1, [None, pa.py_buffer(bounds)], children=[texts])


def filled(column: pa.Array) -> pa.Array:
    """A null is an empty text, or an empty list."""
    if not column.null_count:
        return column
    return column.fill_null(pa.scalar("" if column.type == TEXT else [], column.type))


def is_valid(texts: pa.Array) -> bool:
    """Arrow's readers do not all check that text is UTF-8, and the kernels rely on it."""
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


class Builder:
    """Makes one contiguous column of many, which have one type and no nulls. A single one is not copied."""

    def __init__(self) -> None:
        self._type: pa.DataType | None = None
        self._only: pa.Array | None = None
        self._data = spill.Spool()
        self._offsets = spill.Spool(np.int64)
        self._bounds = spill.Spool(np.int64)

    def append(self, column: pa.Array) -> None:
        if self._type is None:
            self._type = column.type
            self._only = column
            return
        if self._only is not None:
            for spool in (self._offsets, self._bounds):
                spool.append(np.zeros(1, np.int64))
            self._copy(self._only)
            self._only = None
        self._copy(column)

    def _copy(self, column: pa.Array) -> None:
        if column.type == TEXT_LISTS:
            self._bounds.append(bounds_of(column)[1:] + (self._offsets.size - 1))
            column = column.flatten()
        data, offsets = texts_of(column)
        self._offsets.append(offsets[1:] + self._data.size)
        self._data.append(data)

    def finish(self) -> pa.Array:
        if self._only is not None:
            return self._only
        texts = column_of(Texts(self._data.finish(), self._offsets.finish()))
        return lists_of(texts, self._bounds.finish()) if self._type == TEXT_LISTS else texts


def build(columns: Iterable[pa.Array]) -> pa.Array:
    builder = Builder()
    for column in columns:
        builder.append(column)
    return builder.finish()


def take(column: pa.Array, rows: np.ndarray | None) -> pa.Array:
    """Row -1 is empty, and None is every row."""

    def part(rows: np.ndarray) -> pa.Array:
        return filled(column.take(arrow_of(rows) if rows.min(initial=0) >= 0 else pa.array(rows, mask=rows < 0)))

    if rows is None:
        return column
    if column.nbytes <= spill.THRESHOLD_BYTES or not len(rows):
        return part(rows)
    return build(part(rows[span]) for span in spans(len(rows)))


def blank(texts: pa.Array) -> np.ndarray:
    """Which texts are empty or all whitespace."""
    data, offsets = texts_of(texts)
    empty = offsets[1:] == offsets[:-1]
    # As a signed byte, the start of every whitespace character is 32 or less.
    if not len(data) or data.view(np.int8).take(offsets[:-1], mode="clip").min() > 32:
        return empty
    return empty | mask_of(pc.utf8_is_space(texts))


def without_blanks(column: pa.Array, keeps: Callable[[int], bool] | None = None) -> pa.LargeListArray:
    """Each row's texts as a list, less the blank ones of all but the rows that `keeps` accepts."""
    lists = lists_of(column) if column.type == TEXT else column
    texts = column if column.type == TEXT else column.flatten()
    absent = blank(texts)
    if not np.count_nonzero(absent):
        return lists
    if keeps:
        rows = bounds_of(lists).searchsorted(np.flatnonzero(absent), "right") - 1
        absent[absent] = [not keeps(row) for row in rows.tolist()]
    kept = np.flatnonzero(~absent)
    return lists_of(take(texts, kept), kept.searchsorted(bounds_of(lists)))


def side_by_side(columns: Sequence[pa.LargeListArray]) -> pa.LargeListArray:
    """Each row's lists, one after another."""

    def part(span: slice) -> pa.LargeListArray:
        parts = [column[span] for column in columns]
        bounds = np.array([bounds_of(part) for part in parts])
        owners = np.concatenate([np.repeat(np.arange(len(sizes)), sizes) for sizes in np.diff(bounds)])
        texts = pa.concat_arrays([part.flatten() for part in parts])
        return lists_of(take(texts, owners.argsort(kind="stable")), bounds.sum(axis=0))

    return columns[0] if len(columns) == 1 else build(map(part, spans(len(columns[0]))))


def joined(sections: Sequence[pa.Array]) -> pa.Array:
    """Each row's texts that are not blank, with a space between them."""
    return pc.binary_join(side_by_side(list(map(without_blanks, sections))), scalar_of(" "))


def hashes_of(texts: pa.Array) -> np.ndarray:
    return hash_texts(texts_of(texts))


def count_distinct(texts: pa.Array) -> int:
    """By their 64-bit hashes, so it can be too low, and never too high."""
    hashes = hashes_of(texts)
    hashes.sort()
    return 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1]))
