"""Runs a job: a pass over each test set, and then the trackers and the report."""

import logging
import time
from collections.abc import Callable

from filelock import Timeout

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.storage.manifest import Manifest, TestSet
from scorefleet.storage.run_dir import RunDir
from scorefleet.sweep.job import Job
from scorefleet.sweep.passes import Sweep
from scorefleet.sweep.reporting import update_report
from scorefleet.sweep.trackers.sending import Trackers

# A tracker that is down is not asked again at every pass of a watch.
RETRY_SECONDS = 60.0

log = logging.getLogger(__name__)

Show = Callable[["Runner"], None]


class Runner:
    """A failure of one test set, of a tracker or of the report stops none of the others."""

    def __init__(self, job: Job, show: Show) -> None:
        self.job = job
        self._show = show
        self._run = RunDir(job.out)
        self._trackers = Trackers(job.trackers, self._run.folder)
        self._sweeps = [Sweep(inputs, job.scorer, self._run) for inputs in job.test_sets]
        self.sweeps: list[Sweep] = []
        """Those whose last pass went through."""
        self.manifest = Manifest()
        self._delivered: list[object] | None = None
        self._failures: list[ScorefleetError] = []
        self._retry_at = 0.0

    def run(self, interval: float | None = None) -> None:
        """Makes one pass, or one every `interval` seconds for ever."""
        self._run.prepare()
        try:
            with self._run.folder.lock(".sweep.lock", timeout=0), self.job.scorer:
                problems = self._pass()
                if interval is not None and self.sweeps:
                    self._watch(interval, problems)
        except Timeout:
            nothing = "This one has done nothing."
            raise ScorefleetError(f"Another sweep is writing to {self._run.folder}. {nothing}") from None
        problems += self._unscored()
        if problems:
            kind = InputError if all(isinstance(problem, InputError) for problem in problems) else ScorefleetError
            raise kind("\n".join(map(str, problems)))

    def _watch(self, interval: float, problems: list[ScorefleetError]) -> None:
        said: list[str] = []
        while True:
            for message in map(str, problems):
                if message not in said:
                    log.warning("%s Watching on.", message)
            said = list(map(str, problems))
            time.sleep(interval)
            problems = self._pass()

    def _pass(self) -> list[ScorefleetError]:
        problems: list[ScorefleetError] = []
        has_news = False
        self.sweeps = []
        for sweep in self._sweeps:
            try:
                has_news |= bool(sweep.step())
                self.sweeps.append(sweep)
            except InputError as error:  # In a watch, the references may be in the middle of being replaced.
                problems.append(InputError(f"Test set {sweep.name}: {error}") if len(self._sweeps) > 1 else error)
        if not self.sweeps:
            return problems
        self.manifest = self._run.manifest() if problems else self.sweeps[-1].manifest
        state: list[object] = [(sweep.places(), sweep.broken()) for sweep in self.sweeps]
        if has_news or state != self._delivered:
            self._delivered = state
            self._failures = self._shown() + self._deliver()
        elif self._failures and time.monotonic() > self._retry_at:
            self._failures = self._deliver()
        return problems + self._failures

    def _shown(self) -> list[ScorefleetError]:
        try:
            self._show(self)
        except InputError as error:
            return [error]
        return []

    def _deliver(self) -> list[ScorefleetError]:
        failures: list[ScorefleetError] = []
        try:
            if self.job.report is not None:
                update_report(self.job, self.manifest, self._sweeps)
        except InputError as error:
            failures.append(InputError(f"The report is not up to date: {error}"))
        failures += self._trackers.update(self._tracked())
        self._retry_at = time.monotonic() + RETRY_SECONDS
        return failures

    def _tracked(self) -> dict[str, TestSet]:
        """By what their tags start with."""
        test_sets = self.manifest.test_sets
        if self.job.names_test_sets:
            return {f"{sweep.name}/": test_sets[sweep.name] for sweep in self._sweeps if sweep.name in test_sets}
        return {f"{name}/" if test_set.folder else "": test_set for name, test_set in test_sets.items()}

    def _unscored(self) -> list[ScorefleetError]:
        problems: list[ScorefleetError] = []
        broken = sum(len(sweep.broken()) for sweep in self.sweeps)
        if broken:
            problems.append(InputError(f"{broken} checkpoint(s) are broken. Each is tried again when it changes."))
        unreadable = {folder for sweep in self.sweeps for folder in sweep.unreadable}
        if unreadable:
            fix = "Allow access, or choose the checkpoints with a glob."
            problems.append(InputError(f"{len(unreadable)} folder(s) cannot be read, and may hold checkpoints. {fix}"))
        return problems
