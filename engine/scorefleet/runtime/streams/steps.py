"""A worker's part of the last pass. For each step of a range it does what the driver does for a whole corpus."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.inputs.in_step import FilesInStep
from scorefleet.inputs.spans import Unreachable
from scorefleet.metrics.base import Needs
from scorefleet.metrics.job import FittedJob, Job
from scorefleet.runtime.executor import Call, Executor, Task
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.scoring import Scoring
from scorefleet.runtime.streams.ranges import quiet_steps
from scorefleet.runtime.worker import Advance, Work, Worker
from scorefleet.stats.result import Result
from scorefleet.stats.tally import Tally
from scorefleet.storage.tables import Tables
from scorefleet.storage.task_store import Grant, TaskStore


class Storing(NamedTuple):
    grant: Grant
    keys: list[str]
    """Each job's."""
    tokens: dict[str, str]
    """By system, that of its parts."""
    part: int


class StepRows(NamedTuple):
    rows: range
    ids: pa.Array | None
    statistics: dict[tuple[int, str], np.ndarray]


class Totalled(NamedTuple):
    tally: Tally
    """It has no rows."""
    steps: list[StepRows]
    """Empty, unless the driver keeps rows."""


def score_range(
    worker: Worker,
    work: Work,
    table: pa.Table,
    advance: Advance,
    files: FilesInStep,
    rows: range,
    jobs: list[Job],
    storing: Storing | None,
    sends_rows: bool,
) -> Totalled:
    jobs = [replace(job, metric=metric) for job, (metric, _) in zip(jobs, work, strict=True)]  # With this node's files.
    keys = storing.keys if storing else [None] * len(jobs)
    done = Totalled(Tally(files.rows, None, keep_rows=False), [])
    per_row: dict[str, list[pa.Table]] = defaultdict(list)
    with closing(_store_of(storing.grant)) if storing else nullcontext() as store:
        for step, views in quiet_steps(files, rows, {job.cleaning for job in jobs}):
            fitted_jobs = [
                FittedJob(job, views[job.cleaning], fitted, key)
                for job, (_, fitted), key in zip(jobs, work, keys, strict=True)
            ]
            ids = step.corpus.ids
            tally = done.tally.step(step.rows, ids, keep_rows=sends_rows or storing is not None)
            Scoring(fitted_jobs, tally, _Inline(worker), _Relay(advance, len(step.rows) / len(rows)), store).run()
            if sends_rows and tally.rows:
                # A slice of ids could drag more rows along.
                done.steps.append(StepRows(step.rows, None if ids is None else pa.concat_arrays([ids]), tally.rows))
            for system in files.systems if storing else ():
                per_row[system] += Result(jobs, tally, {}).row_blocks(system)
    if storing and store:
        for system, blocks in per_row.items():
            Tables(store.folder).write_part(storing.tokens[system], storing.part, pa.concat_tables(blocks))
    return done


def _store_of(grant: Grant) -> TaskStore:
    store = TaskStore(grant)
    if not store.is_the_drivers():
        raise Unreachable(f"{store.folder} is not the driver's run directory there.")
    return store


class _Inline(Executor):
    """Runs each task at once, on the worker that has the range."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._has_just_run = False

    def device_type(self) -> str:
        return self._worker.device_type()

    def workers(self, needs: Needs) -> int:
        return 1

    def offer(self, task: Task, backlog: int, make_call: Callable[[], Call], advance: Advance) -> Future[Any] | None:
        if self._has_just_run:  # So that its results are stored before the next task begins.
            self._has_just_run = False
            return None
        call = make_call()
        finished: Future[Any] = Future()
        finished.set_result(call.function(self._worker, call.work, call.table, advance, **call.options))
        self._has_just_run = backlog > 1
        return finished

    def close(self) -> None:
        """The worker is not its own."""


class _Relay(Progress):
    """Tells of a step's tasks as shares of the range."""

    def __init__(self, advance: Advance, share_of_step: float) -> None:
        self._advance = advance
        self._share_of_step = share_of_step
        self._pairs = 0

    def expect(self, needs: Needs, metrics: list[str], rows: int | None) -> None:
        self._pairs += rows or 0

    def advance(self, task: Task, share: float) -> None:
        self._advance(0)  # It raises once the run has been stopped.

    def finish(self, task: Task) -> None:
        self._advance(self._share_of_step * task.size / self._pairs)
