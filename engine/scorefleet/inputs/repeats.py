"""Finds the repeats among more hashes than memory holds."""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

import numpy as np

from scorefleet.inputs import spill

_HASHES_A_BIN = 1 << 20
_HASH_BYTES = 8


class SortedRuns:
    """Runs of sorted 64-bit hashes. They are read back a bin of values at a time."""

    def __init__(self, most_hashes: int) -> None:
        self._bins = most_hashes // _HASHES_A_BIN + 1
        self._lowest = np.arange(self._bins, dtype=np.uint64) * np.uint64((2**64 - 1) // self._bins)
        self._file = SpooledTemporaryFile(_HASHES_A_BIN * _HASH_BYTES)  # noqa: SIM115
        self._bounds: list[np.ndarray] = []
        """For each run, where its bins start and end."""
        self.size = 0

    def add(self, hashes: np.ndarray) -> None:
        self._bounds.append(self.size + np.append(hashes.searchsorted(self._lowest), len(hashes)))
        with spill.disk():
            self._file.write(hashes.data)
        self.size += len(hashes)

    def repeats(self) -> Iterator[np.ndarray]:
        """Each hash, as often as it occurs after the first time."""
        bounds = np.array(self._bounds)
        for number in range(self._bins):
            hashes = self._read(bounds[:, number], bounds[:, number + 1])
            hashes.sort()
            yield hashes[1:][hashes[1:] == hashes[:-1]]

    def close(self) -> None:
        self._file.close()

    def _read(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        hashes = np.empty((stops - starts).sum(), np.uint64)
        filled = 0
        for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
            self._file.seek(start * _HASH_BYTES)
            self._file.readinto(hashes[filled : filled + stop - start].data)
            filled += stop - start
        return hashes
