"""Hashes of values and of files. Stored results are addressed by them, so they are part of a run's format."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from scorefleet.columns import bounds_of, texts_of


def digest(*parts: str | np.ndarray | pa.Array) -> str:
    """A hash of the parts' values, whatever their layout in memory."""
    state = xxhash.xxh3_128()
    for part in parts:
        data = _bytes_of(part)
        state.update(data.nbytes.to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()


def _bytes_of(part: str | np.ndarray | pa.Array) -> memoryview:
    if isinstance(part, str):
        return memoryview(part.encode())
    if isinstance(part, pa.LargeListArray):
        return _bytes_of(digest(bounds_of(part), part.flatten()))
    if isinstance(part, pa.Array):
        return _bytes_of(digest(*texts_of(part)))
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
