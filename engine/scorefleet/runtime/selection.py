"""Selection as tasks. A pool stays whole in one task, so that each of its texts is encoded once."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scorefleet.columns import bounds_of
from scorefleet.errors import ScorefleetError
from scorefleet.metrics import plugins
from scorefleet.metrics.all_pairs import batch_of_pools, utilities
from scorefleet.metrics.base import Fitted, Metric, Needs
from scorefleet.runtime.dispatch import MOST_LOSSES, Dispatch
from scorefleet.runtime.executor import Call, Executor, Task
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.worker import Advance, Work, Worker
from scorefleet_kernels.ragged import within_budget

_TASK_BYTES = 1 << 18  # A model may hold a vector for each token of its task.


@dataclass(frozen=True, eq=False)
class PoolTask(Task):
    pools: slice


def score_pools(worker: Worker, work: Work, table: pa.Table, advance: Advance, score: str) -> np.ndarray:
    """On a worker: the utility of each candidate. `table` has `candidates`, and `source` if it is needed."""
    ((metric, fitted),) = work
    sources = table["source"].chunk(0) if "source" in table.column_names else None
    batch = batch_of_pools(table["candidates"].chunk(0), sources)
    batch.device = worker.device
    batch.advance = advance
    return utilities(metric, score, batch, lambda pairs: plugins.statistics_of(metric, pairs, fitted))


class Selection(Dispatch[PoolTask]):
    def __init__(
        self, metric: Metric, fitted: Fitted, score: str, table: pa.Table, executor: Executor, progress: Progress
    ) -> None:
        super().__init__(executor, progress)
        self._metric = metric
        self._work = executor.share([(metric, fitted)])
        self._score = score
        self._table = table
        self._bounds = bounds_of(table["candidates"].chunk(0))
        self._utilities = np.empty(self._bounds[-1])

    def run(self) -> np.ndarray:
        """The utility of each candidate, pool after pool."""
        needs = self._metric.needs
        pool_bytes = np.diff(bounds_of(self._table["candidates"].chunk(0).flatten())[self._bounds])
        self.queues[needs].extend(self._task(needs, pools, 0) for pools in within_budget(pool_bytes + 1, _TASK_BYTES))
        self.progress.expect(needs, [self._metric.name], sum(task.size for task in self.queues[needs]))
        if given_up := self.run_tasks():
            rows = ", ".join(str(task.pools.start + 1) for task in given_up[:10])
            raise ScorefleetError(f"No selection: the pools of the rows {rows} killed {MOST_LOSSES} workers each.")
        return self._utilities

    def _task(self, needs: Needs, pools: slice, losses: int) -> PoolTask:
        sizes = np.diff(self._bounds[pools.start : pools.stop + 1])
        return PoolTask(needs, int(sizes @ sizes), losses, pools)

    def call_of(self, task: PoolTask) -> Call:
        return Call(score_pools, self._work, self._table[task.pools], {"score": self._score})

    def collect(self, task: PoolTask, outcome: np.ndarray) -> None:
        self._utilities[self._bounds[task.pools.start] : self._bounds[task.pools.stop]] = outcome

    def split(self, task: PoolTask) -> list[PoolTask]:
        pools = range(task.pools.start, task.pools.stop)
        return [self._task(task.needs, slice(pool, pool + 1), task.losses) for pool in pools]
