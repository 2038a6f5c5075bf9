"""Memory that moves to a file when it is large. The file has no name, so it is private and ends with the process."""

import math
import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from scorefleet.errors import ScorefleetError

THRESHOLD_BYTES = 64 << 20


@contextmanager
def disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ScorefleetError(
            f"Cannot keep large data in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a disk with room."
        ) from None


def allocate(shape: int | tuple[int, ...], dtype: npt.DTypeLike) -> np.ndarray:
    """An array of zeros."""
    size = math.prod(shape if isinstance(shape, tuple) else (shape,)) * np.dtype(dtype).itemsize
    if size <= THRESHOLD_BYTES:
        return np.zeros(shape, dtype)
    with disk(), tempfile.TemporaryFile() as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)  # Otherwise a full disk is a SIGBUS at some later write.
        return np.frombuffer(mmap.mmap(file.fileno(), size), dtype).reshape(shape)


class Spool:
    """An array of unknown length, given a piece at a time."""

    def __init__(self, dtype: npt.DTypeLike = np.uint8) -> None:
        self.size = 0
        self._dtype = np.dtype(dtype)
        self._pieces: list[np.ndarray] = []
        self._file: IO[bytes] | None = None

    def append(self, piece: np.ndarray) -> None:
        self._pieces.append(piece)
        self.size += len(piece)
        if self.size * self._dtype.itemsize > THRESHOLD_BYTES:
            with disk():
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.writelines(piece.data for piece in self._pieces)
                self._file.flush()
            self._pieces.clear()

    def finish(self) -> np.ndarray:
        pieces = self._pieces
        self._pieces = []
        if self._file is None:
            return pieces[0] if len(pieces) == 1 else np.concatenate([np.empty(0, self._dtype), *pieces])
        with disk(), self._file as file:
            return np.frombuffer(mmap.mmap(file.fileno(), 0), self._dtype)

    def as_file(self) -> pa.NativeFile:
        """In place of `finish`. What is read from it does not stay in the process's memory, as mapped pages do."""
        if self._file is None:
            return pa.BufferReader(pa.py_buffer(self.finish()))
        file = self._file
        self._file = None
        return pa.PythonFile(file, "r")

    def __del__(self) -> None:
        if self._file:
            self._file.close()
