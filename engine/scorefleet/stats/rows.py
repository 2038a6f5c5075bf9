"""Every row's statistics, gathered from shards in whatever order they come."""

from collections import defaultdict

import numpy as np

from scorefleet.errors import ScorefleetError
from scorefleet.inputs.spill import allocate


class Statistics:
    def __init__(self, rows: int) -> None:
        self._rows = rows
        self._matrices: dict[tuple[int, str], np.ndarray] = {}
        self._times: dict[int, list[tuple[float, float, int]]] = defaultdict(list)

    def put(self, job: int, system: str, rows: range, statistics: np.ndarray) -> None:
        if (job, system) not in self._matrices:
            # Column by column, as sums and score formulas read it.
            self._matrices[job, system] = allocate((statistics.shape[1], self._rows), np.float64).T
        if statistics.shape[1] != self._matrices[job, system].shape[1]:
            raise ScorefleetError("A metric gave more numbers for some rows than for others. Give all rows as many.")
        self._matrices[job, system][rows.start : rows.stop] = statistics

    def of(self, job: int, system: str) -> np.ndarray:
        return self._matrices[job, system]

    def timed(self, job: int, pairs: int, began: float, ended: float) -> None:
        self._times[job].append((began, ended, pairs))

    def pairs_per_second(self, job: int) -> float | None:
        """Over the time in which any worker was at this job. None if the store had all of it."""
        seconds, reached, total = 0.0, 0.0, 0
        for began, ended, pairs in sorted(self._times[job]):
            seconds, reached, total = seconds + max(0, ended - max(began, reached)), max(reached, ended), total + pairs
        return total / seconds if seconds else None
