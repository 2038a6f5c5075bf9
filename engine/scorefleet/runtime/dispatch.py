"""The driver's loop: take what the store has, send out the rest, and keep each result as it arrives."""

import threading
import time
from collections import defaultdict, deque
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from functools import cache, partial

import numpy as np

from scorefleet.columns import matrix_of
from scorefleet.errors import ScorefleetError
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.names import shown_id
from scorefleet.metrics.job import Job
from scorefleet.runtime.executor import Executor, WorkerLost
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.tasks import Task, plan
from scorefleet.runtime.worker import Outcome
from scorefleet.stats.rows import Statistics
from scorefleet.storage.store import Keys, Store, shards_of

_MOST_LOSSES = 3
_POLL_SECONDS = 0.05


class Dispatch:
    def __init__(
        self, jobs: list[Job], corpus: Corpus, executor: Executor, store: Store | None, progress: Progress
    ) -> None:
        self._jobs, self._corpus, self._executor, self._store, self._progress = jobs, corpus, executor, store, progress
        if store:
            store.refresh()
        self._keys, self._statistics = Keys(corpus), Statistics(len(corpus))
        self._queues = [self._tasks(neural) for neural in sorted({job.metric.neural for job in jobs}, reverse=True)]
        self._running: dict[Future[Outcome], Task] = {}
        self._given_up: list[Task] = []
        self._stopped = threading.Event()

    def run(self) -> Statistics:
        jobs, executor = self._jobs, self._executor
        work = cache(lambda numbers: executor.share([(jobs[n].metric, jobs[n].fitted) for n in numbers]))
        try:
            while self._running or any(self._queues):
                for queue in self._queues:
                    while queue:
                        task = queue[0]
                        table = partial(task.table, self._corpus, any(jobs[n].metric.reads_sources for n in task.jobs))
                        future = executor.offer(task, len(queue), work(task.jobs), table, partial(self._advance, task))
                        if future is None:
                            break
                        self._running[future] = queue.popleft()
                if not self._running:
                    time.sleep(_POLL_SECONDS)
                done = [future for future in self._running if future.done()]
                for future in done or wait(self._running, _POLL_SECONDS, FIRST_COMPLETED).done:
                    self._collect(future)
        finally:
            self._stopped.set()
            executor.rest()
            for future in list(self._running):
                if not future.cancel() and future.done() and not future.exception():
                    self._collect(future)
            if self._store:
                self._store.flush()
        if self._given_up:
            raise ScorefleetError(self._losses())
        return self._statistics

    def _tasks(self, neural: bool) -> deque[Task]:
        numbers = [number for number, job in enumerate(self._jobs) if job.metric.neural == neural]
        missing: dict[range, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for shard in shards_of(range(len(self._corpus)), neural):
            for system in self._corpus.systems:
                for number in numbers:
                    stored = self._store.get(self._key(self._jobs[number], system, shard)) if self._store else None
                    if stored is None:
                        missing[shard][system].append(number)
                    else:
                        self._statistics.put(number, system, shard, stored)
        tasks = deque(plan(missing, neural, neural and self._executor.device_type() != "cpu"))
        self._progress.expect(neural, [self._jobs[number].metric.name for number in numbers], tasks)
        return tasks

    def _key(self, job: Job, system: str, shard: range) -> str:
        return self._keys.of(job.key, job.metric.reads_sources, system, shard)

    def _advance(self, task: Task, share: float) -> None:
        if self._stopped.is_set():
            raise CancelledError
        self._progress.advance(task, share)

    def _collect(self, future: Future[Outcome]) -> None:
        task = self._running.pop(future)
        try:
            outcome = future.result()
        except WorkerLost:
            if task.losses + 1 == _MOST_LOSSES:
                self._given_up.append(task)
            else:
                self._queues[0 if task.neural else -1].extend(task.after_loss())
            return
        for number, table, times in zip(task.jobs, *outcome, strict=True):
            job, matrix = self._jobs[number], matrix_of(table["statistics"])
            if not np.isfinite(matrix).all():
                place, row = divmod(int(np.isfinite(matrix).all(1).argmin()), len(task.rows))
                where = f"row {task.rows[row] + 1} of {task.systems[place]}"
                raise ScorefleetError(f"{job.metric.name} gave a value that is not finite for {where}.")
            self._statistics.timed(number, task.pairs, *times)
            for system, block in zip(task.systems, matrix.reshape(len(task.systems), len(task.rows), -1), strict=True):
                self._statistics.put(number, system, task.rows, block)
                for shard in task.shards() if self._store else []:
                    rows = block[shard.start - task.rows.start : shard.stop - task.rows.start]
                    self._store.put(self._key(job, system, shard), rows)  # type: ignore[union-attr]
        self._progress.finish(task)

    def _named(self, task: Task) -> str:
        rows, ids = task.rows, self._corpus.ids
        ends = [None] if ids is None else [shown_id(ids[row].as_py()) for row in (rows[0], rows[-1])]
        span = f" (ids {ends[0]} to {ends[1]})" if all(ends) else ""
        return f"rows {rows.start + 1} to {rows.stop}{span} of {', '.join(task.systems)}"

    def _losses(self) -> str:
        named = "; ".join(self._named(task) for task in self._given_up[:10])
        kept = " The other rows' results are stored, and running again scores these alone." if self._store else ""
        return f"No score: {len(self._given_up)} shard(s) killed {_MOST_LOSSES} workers each: {named}.{kept}"
