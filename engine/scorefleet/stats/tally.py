"""What the driver keeps of each shard's statistics, in whatever order shards come."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.inputs.spill import allocate
from scorefleet.stats import bootstrap
from scorefleet.stats.totals import Totals


class _Span(NamedTuple):
    began: float
    ended: float
    pairs: int


class Tally:
    """By a job's number and a system."""

    def __init__(self, rows: int, ids: pa.Array | None, keep_rows: bool) -> None:
        self.size = rows
        self.ids = ids
        self.totals: dict[tuple[int, str], Totals] = {}
        self.rows: dict[tuple[int, str], np.ndarray] | None = {} if keep_rows else None
        """Each row's statistics. Large ones lie in a temporary file."""
        self._spans: dict[int, list[_Span]] = defaultdict(list)
        self._last_buckets = (range(0), np.empty(0, np.int64))

    def add(self, job: int, system: str, shard: range, statistics: np.ndarray) -> None:
        key = job, system
        width = statistics.shape[1]
        if key not in self.totals:
            self.totals[key] = Totals(min(self.size, bootstrap.BUCKETS), width)
        self.totals[key].add(self._buckets_of(shard), statistics)
        if self.rows is not None:
            if key not in self.rows:
                # Column by column, as score formulas read it.
                self.rows[key] = allocate((width, self.size), np.float64).T
            self.rows[key][shard.start : shard.stop] = statistics

    def rename(self, names: dict[str, str]) -> None:
        self.totals = {(job, names[system]): totals for (job, system), totals in self.totals.items()}
        if self.rows is not None:
            self.rows = {(job, names[system]): rows for (job, system), rows in self.rows.items()}

    def timed(self, job: int, pairs: int, began: float, ended: float) -> None:
        self._spans[job].append(_Span(began, ended, pairs))

    def pairs_per_second(self, job: int) -> float | None:
        """Over the time in which any worker was at this job. None if the store had all of it."""
        seconds = 0.0
        reached = 0.0
        for span in sorted(self._spans[job]):
            seconds += max(0, span.ended - max(span.began, reached))
            reached = max(reached, span.ended)
        return sum(span.pairs for span in self._spans[job]) / seconds if seconds else None

    def _buckets_of(self, shard: range) -> np.ndarray:
        if self._last_buckets[0] != shard:  # A task's jobs and systems come one after another.
            self._last_buckets = shard, bootstrap.assign(self.size, self.ids, shard)
        return self._last_buckets[1]
