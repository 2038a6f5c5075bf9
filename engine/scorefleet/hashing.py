"""Hashes of values and of files. Stored results are addressed by them, so they are part of a run's format."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from scorefleet.columns import bounds_of, texts_of

BLOCK_ROWS = 8192
HASH_DIGITS = 32
MOST_ROWS_HASHED_WHOLE = 1 << 18
"""A longer column is hashed by blocks, so that workers can each hash a part."""


def digest(*parts: str | np.ndarray | pa.Array) -> str:
    """A hash of the parts' values, whatever their layout in memory. A column counts as its `column_hash`."""
    state = xxhash.xxh3_128()
    for part in parts:
        data = _bytes_of(part)
        state.update(data.nbytes.to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()


def column_hash(column: pa.Array) -> str:
    if len(column) <= MOST_ROWS_HASHED_WHOLE:
        return whole_hash(column)
    return merged_hash(block_hashes(column, BLOCK_ROWS))


def whole_hash(column: pa.Array) -> str:
    if isinstance(column, pa.LargeListArray):
        return digest(bounds_of(column), whole_hash(column.flatten()))
    return digest(*texts_of(column))


def block_hashes(column: pa.Array, rows: int) -> str:
    """The `whole_hash` of each block of so many rows, end to end."""
    return "".join(whole_hash(column[start : start + rows]) for start in range(0, len(column), rows))


def merged_hash(hashes_of_blocks: str) -> str:
    return digest("blocks", hashes_of_blocks)


def _bytes_of(part: str | np.ndarray | pa.Array) -> memoryview:
    if isinstance(part, str):
        return memoryview(part.encode())
    if isinstance(part, pa.Array):
        return _bytes_of(column_hash(part))
    return np.ascontiguousarray(part).data


def file_digest(path: Path) -> str:
    """A file is read again only when it has changed."""
    status = path.stat()
    return _read_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _read_digest(path: Path, *status: int) -> str:
    state = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()
