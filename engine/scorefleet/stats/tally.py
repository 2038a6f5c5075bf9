"""What the driver keeps of each shard's statistics, in whatever order shards come."""

from collections import defaultdict
from copy import copy, deepcopy
from typing import NamedTuple, Self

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
        self.first_row = 0
        """Where its rows start in the corpus, if they are a step of one."""
        self._corpus_rows = rows
        self.any_row: dict[int, np.ndarray] = {}
        """By job, the statistics of one row."""
        self.totals: dict[tuple[int, str], Totals] = {}
        self.rows: dict[tuple[int, str], np.ndarray] | None = {} if keep_rows else None
        """Each row's statistics. Large ones lie in a temporary file."""
        self._spans: dict[int, list[_Span]] = defaultdict(list)
        self._last_buckets = (range(0), np.empty(0, np.int64))

    def step(self, rows: range, ids: pa.Array | None, keep_rows: bool) -> "Tally":
        """A tally of some rows, which it numbers from 0. It adds to the totals and the times of this one."""
        step = copy(self)
        step.size = len(rows)
        step.ids = ids
        step.first_row = rows.start
        step.rows = {} if keep_rows else None
        return step

    def __iadd__(self, other: "Tally") -> Self:
        """Adds the totals and the times of other rows."""
        for key, totals in other.totals.items():
            if key in self.totals:
                self.totals[key] += totals
            else:
                self.totals[key] = deepcopy(totals)  # What comes from Ray is read-only.
        for job, spans in other._spans.items():
            self._spans[job] += spans
        self.any_row = deepcopy(other.any_row) | self.any_row
        return self

    def add(self, job: int, system: str, shard: range, statistics: np.ndarray) -> None:
        key = job, system
        if key not in self.totals:
            self.totals[key] = Totals(min(self._corpus_rows, bootstrap.BUCKETS), statistics.shape[1])
            self.any_row[job] = statistics[:1].copy()
        self.totals[key].add(self._buckets_of(shard), statistics)
        self.keep(job, system, shard, statistics)

    def keep(self, job: int, system: str, shard: range, statistics: np.ndarray) -> None:
        """Keeps the rows, if they are wanted, and adds them to no total."""
        if self.rows is not None:
            if (job, system) not in self.rows:
                # Column by column, as score formulas read it.
                self.rows[job, system] = allocate((statistics.shape[1], self.size), np.float64).T
            self.rows[job, system][shard.start : shard.stop] = statistics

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
            self._last_buckets = shard, bootstrap.assign(self._corpus_rows, self.ids, shard, self.first_row)
        return self._last_buckets[1]
