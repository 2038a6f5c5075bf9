"""The last pass, on the driver: it says where stored results are, and adds up the totals that come back."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from scorefleet.hashing import BLOCK_ROWS
from scorefleet.inputs.arrays import build
from scorefleet.metrics.base import Needs
from scorefleet.metrics.job import FittedJob
from scorefleet.runtime.streams.ranges import RangePass, RangeTask, Stream
from scorefleet.runtime.streams.steps import Storing, Totalled, score_range
from scorefleet.stats.result import Parts
from scorefleet.stats.tally import Tally
from scorefleet.storage.run_dir import RunDir
from scorefleet.storage.store import Keys, shards_of
from scorefleet.storage.task_store import Grant

# A task is what a lost worker costs, and a file of each kind in the run directory. These are a few seconds' work.
_MOST_PAIRS_ON_A_CORE = 1 << 18
_MOST_PAIRS_ON_A_GPU = 1 << 16
_MOST_PAIRS_SENT_BACK = 1 << 16
_LEAST_ROWS_ON_A_CORE = 1 << 15
"""With many systems, fewer would have totals about as large as their texts."""
_TASKS_A_PARTITION = 4
"""Scoring a row takes some ten times as long as decoding it."""


class Totalling(RangePass):
    """Where any metric needs a device, all of them run beside it, so that a range is read and written once."""

    def __init__(self, stream: Stream, jobs: list[FittedJob], run: RunDir | None, keep_rows: bool) -> None:
        needs = Needs.DEVICE if any(job.metric.needs is Needs.DEVICE for job in jobs) else Needs.CORE
        super().__init__(stream, needs, score_range, [(job.metric, job.fitted) for job in jobs])
        self.tally = Tally(self.files.rows, None, keep_rows)
        self._jobs = jobs
        self._run = run
        self._ids: dict[int, pa.Array] = {}

    def run(self) -> dict[str, Parts] | None:
        """Fills the tally, and returns each system's parts if there is a run directory."""
        self.stream.expect(self.needs, [job.metric.name for job in self._jobs])
        ranges = self.shrinking_ranges(self._most_rows(), _TASKS_A_PARTITION)
        self.run_ranges(ranges)
        if self._ids:
            self.tally.ids = build(self._ids.pop(start) for start in sorted(self._ids))
        if not self._run:
            return None
        return {system: Parts(token, len(ranges)) for system, token in self._tokens(self._run).items()}

    def _most_rows(self) -> int:
        systems = len(self.files.systems)
        if self.needs is Needs.DEVICE:
            return BLOCK_ROWS if self.executor.device_type() == "cpu" else _MOST_PAIRS_ON_A_GPU // systems
        if self.tally.rows is not None:
            return _MOST_PAIRS_SENT_BACK // systems
        return max(_MOST_PAIRS_ON_A_CORE // systems, _LEAST_ROWS_ON_A_CORE)

    def options_of(self, task: RangeTask) -> dict[str, Any]:
        storing = None
        if run := self._run:
            grant = Grant(run.folder.address, run.store.session, run.store.places_of(self._keys_of(task.rows)))
            storing = Storing(grant, [job.key for job in self._jobs], self._tokens(run), task.number)
        return {"jobs": [job.job for job in self._jobs], "storing": storing, "sends_rows": self.tally.rows is not None}

    def _keys_of(self, rows: range) -> Iterator[str]:
        keys = {job.corpus.cleaning: Keys(job.corpus) for job in self._jobs}
        for job in self._jobs:
            for shard in shards_of(rows, job.metric.needs):
                for system in self.files.systems:
                    yield keys[job.corpus.cleaning].of(job.key, job.metric.reads_sources, system, shard)

    def _tokens(self, run: RunDir) -> dict[str, str]:
        return {system: f"{run.store.session}-{number}" for number, system in enumerate(self.files.systems)}

    def collect(self, task: RangeTask, outcome: Totalled) -> None:
        self.tally += outcome.tally
        for step in outcome.steps:
            if step.ids is not None:
                self._ids[step.rows.start] = step.ids
            for (job, system), statistics in step.statistics.items():
                self.tally.keep(job, system, step.rows, statistics)
