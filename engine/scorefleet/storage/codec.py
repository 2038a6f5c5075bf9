"""A matrix of statistics as few bytes, and back to the same bits. This is part of the run directory's format.

Statistics are mostly counts, ratios of counts, and the F1 of two ratios. A column is kept as what it is found to be.
"""

import struct
from enum import IntEnum
from functools import cache

import numpy as np
import pyarrow as pa

_HEADER = struct.Struct("<QQQ")  # Rows, columns, and the size before compression.
_ZSTD = pa.Codec("zstd", 1)
_SAMPLE_ROWS = 64
_FARTHEST_BASE = 8
_CENTRE = np.uint16(128)  # Added to a difference, so that a small one of either sign needs one byte.
_LARGEST_DENOMINATOR = 255
_CELLS = 1 << 16  # No two fractions with such denominators are as close as one cell.


class _Kind(IntEnum):
    FLOAT = 0
    COUNT = 1
    """Whole numbers of 16 bits, perhaps as their differences from an earlier column of counts: its base."""
    RATIO = 2
    """A byte for the numerator and one for the denominator. A denominator of 0 marks an exception, kept as a float."""
    F1 = 3
    """That of the next two columns. It takes no room."""


def encode(statistics: np.ndarray) -> bytes:
    columns = np.ascontiguousarray(statistics.T, "<f8")
    with np.errstate(all="ignore"):
        as_counts = columns.astype("<u2")
        kinds = _kinds(columns, as_counts)
        ratios = columns[kinds == _Kind.RATIO]
        numerators, denominators = _fractions(ratios)
    counts = as_counts[kinds == _Kind.COUNT]
    distances = _distances_to_bases(counts)
    based = np.flatnonzero(distances)
    counts[based] += _CENTRE - counts[based - distances[based]]
    floats = np.concatenate([columns[kinds == _Kind.FLOAT].ravel(), ratios[denominators == 0]])
    parts = [kinds, distances, _planes(counts), numerators, denominators, _planes(floats)]
    plain = np.concatenate([part.ravel() for part in parts])
    return _HEADER.pack(*statistics.shape, plain.size) + _ZSTD.compress(plain, asbytes=True)


def decode(data: bytes) -> np.ndarray:
    rows, width, size = _HEADER.unpack_from(data)
    plain = np.frombuffer(_ZSTD.decompress(data[_HEADER.size :], size), np.uint8)
    kinds = plain[:width]
    is_count = kinds == _Kind.COUNT
    is_ratio = kinds == _Kind.RATIO
    is_float = kinds == _Kind.FLOAT
    ratio_cells = is_ratio.sum() * rows
    sizes = [is_count.sum(), 2 * is_count.sum() * rows, ratio_cells, ratio_cells]
    distances, count_planes, numerators, denominators, float_planes = np.split(plain[width:], np.cumsum(sizes))

    columns = np.empty((width, rows))
    counts = _from_planes(count_planes, "<u2").reshape(-1, rows)
    for column in np.flatnonzero(distances).tolist():
        counts[column] += counts[column - int(distances[column])] - _CENTRE
    columns[is_count] = counts
    floats, exceptions = np.split(_from_planes(float_planes, "<f8"), [is_float.sum() * rows])
    columns[is_float] = floats.reshape(-1, rows)
    ratios = numerators / np.maximum(denominators, 1)
    ratios[denominators == 0] = exceptions
    columns[is_ratio] = ratios.reshape(-1, rows)
    with np.errstate(all="ignore"):
        for column in np.flatnonzero(kinds == _Kind.F1)[::-1]:
            columns[column] = _f1(columns[column + 1], columns[column + 2])
    return np.ascontiguousarray(columns.T)


def _kinds(columns: np.ndarray, as_counts: np.ndarray) -> np.ndarray:
    kinds = np.full(len(columns), _Kind.FLOAT, np.uint8)
    is_count = np.all(_same_bits(columns, as_counts.astype("<f8")), axis=1)
    if not is_count.all():
        sample = columns[:, :_SAMPLE_ROWS]
        kinds[(_fractions(sample)[1] > 0).mean(axis=1) > 0.5] = _Kind.RATIO
        may_be_f1 = (sample[:-2] == _f1(sample[1:-1], sample[2:])).all(axis=1) & ~is_count[:-2]
        for column in np.flatnonzero(may_be_f1):
            f1 = _f1(columns[column + 1], columns[column + 2])
            if np.isfinite(f1).all() and _same_bits(columns[column], f1).all():
                kinds[column] = _Kind.F1
    kinds[is_count] = _Kind.COUNT
    return kinds


def _distances_to_bases(counts: np.ndarray) -> np.ndarray:
    """For each column, how far back the one is that it follows most closely. 0 if it varies least by itself."""
    sample = counts[:, :_SAMPLE_ROWS].astype(np.float32)
    sample -= sample.mean(axis=1, keepdims=True)
    costs = np.full((_FARTHEST_BASE + 1, len(counts)), np.inf)
    costs[0] = np.abs(sample).sum(axis=1)
    for distance in range(1, min(_FARTHEST_BASE + 1, len(counts))):
        costs[distance, distance:] = np.abs(sample[distance:] - sample[:-distance]).sum(axis=1)
    return costs.argmin(axis=0).astype(np.uint8)


def _fractions(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numerators and denominators that give the values exactly, or else zeros."""
    denominators = _denominators().take((values * _CELLS).astype(np.int64), mode="clip")
    numerators = (values * denominators + 0.5).astype(np.uint8)
    exact = _same_bits(values, numerators / denominators)
    return numerators * exact, denominators * exact


@cache
def _denominators() -> np.ndarray:
    """For each cell from 0 to 1, the denominator of the fraction that lies in it."""
    table = np.ones(_CELLS + 1, np.uint8)
    for denominator in range(_LARGEST_DENOMINATOR, 0, -1):  # The lowest terms are written last.
        table[np.arange(denominator + 1) * _CELLS // denominator] = denominator
    return table


def _f1(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    """Not the metrics' own function, since stored bits must outlast any change to that."""
    total = precision + recall
    return 2 * precision * recall / (total + (total == 0))


def _same_bits(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first.view(np.uint64) == second.view(np.uint64)


def _planes(values: np.ndarray) -> np.ndarray:
    """Every value's first byte, then every second byte, and so on. Alike bytes together compress better."""
    return values.reshape(-1, 1).view(np.uint8).T


def _from_planes(planes: np.ndarray, dtype: str) -> np.ndarray:
    return np.stack(list(planes.reshape(np.dtype(dtype).itemsize, -1)), axis=1).view(dtype).ravel()
