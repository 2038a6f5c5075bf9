"""Rows' statistics added up by bucket: all that scores, intervals and tests need."""

from typing import Self

import numpy as np

from scorefleet.errors import ScorefleetError
from scorefleet_kernels import sums


class Totals:
    """Those of one metric for one system. They come to the same bits in whatever order rows and totals are added."""

    def __init__(self, buckets: int, statistics: int) -> None:
        self.rows = np.zeros(buckets, np.int64)
        """How many each bucket has."""
        self._digits = np.zeros((buckets, sums.DIGITS, statistics), np.int64)
        self._places = np.full(statistics, sums.LOWEST_PLACE)

    def add(self, buckets: np.ndarray, statistics: np.ndarray) -> None:
        """Adds each row to its bucket."""
        self._check_width(statistics.shape[1])
        # Numba would compile the kernel again for each layout of its arguments.
        rows = np.ascontiguousarray(statistics, np.float64).view()
        rows.flags.writeable = False
        sums.add_rows(self._digits, self._places, buckets, rows)
        self.rows += np.bincount(buckets, minlength=len(self.rows))

    def __iadd__(self, other: "Totals") -> Self:
        self._check_width(len(other._places))
        self.rows += other.rows
        sums.add_sums(self._digits, self._places, other._digits, other._places)
        return self

    def by_bucket(self) -> np.ndarray:
        """[buckets, statistics], less the empty buckets at the end."""
        return sums.values_of(self._digits[: self._used()], self._places)

    def rows_by_bucket(self) -> np.ndarray:
        return self.rows[: self._used()].astype(np.float64)

    def overall(self) -> np.ndarray:
        """[1, statistics]."""
        return sums.values_of(self._digits.sum(axis=0, keepdims=True), self._places)

    def _used(self) -> int:
        return int(np.flatnonzero(self.rows)[-1]) + 1

    def _check_width(self, statistics: int) -> None:
        if statistics != len(self._places):
            raise ScorefleetError("A metric gave more numbers for some rows than for others. Give all rows as many.")
