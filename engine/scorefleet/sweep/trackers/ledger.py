"""What W&B or MLflow has been sent. The run directory keeps it, so an idle pass needs no client and no network."""

import json
import logging
import secrets
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from scorefleet.errors import ScorefleetError
from scorefleet.hashing import digest
from scorefleet.inputs.checkpoint_names import run_names
from scorefleet.report.formats import printable
from scorefleet.storage.folder import Folder
from scorefleet.sweep.trackers.points import Curves, Point

log = logging.getLogger(__name__)


class Row(NamedTuple):
    step: int
    values: dict[str, float]
    """By tag."""


@dataclass
class TrackedRun:
    """A training run as the tracker has it."""

    training_run: str
    title: str
    """As people would call it. It is kept, though runs that come later might suggest another."""
    edition: int = 1
    """A point cannot be taken back. So when one changes, the whole curve goes to a new run of the tracker's."""
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    rows: list[Row] = field(default_factory=list)
    """In the order of sending. A row keeps its place, by which a tracker can tell that it already has it."""
    confirmed: int = 0
    """How many of the rows are known to have arrived."""

    def __post_init__(self) -> None:
        self.rows = [Row(*row) for row in self.rows]

    @property
    def name(self) -> str:
        return self.title if self.edition == 1 else f"{self.title} ({self.edition})"

    def points(self) -> set[Point]:
        return {Point(row.step, tag, value) for row in self.rows for tag, value in row.values.items()}

    def add(self, points: list[Point]) -> None:
        """Those that it lacks."""
        known = self.points()
        by_step: dict[int, dict[str, float]] = defaultdict(dict)
        for point in points:
            if point not in known:
                by_step[point.step][point.tag] = point.value
        self.rows += (Row(step, values) for step, values in by_step.items())


class LedgerTracker(ABC):
    """A tracker that points can be added to in any order, and not removed from."""

    name: str

    def __init__(self, run_folder: Folder, *destination: str) -> None:
        self._folder = run_folder
        self._file = f"trackers/{self.name.replace('&', 'and').lower()}-{digest(*destination)[:16]}.json"

    @abstractmethod
    def send(self, runs: list[TrackedRun]) -> None:
        """Their unconfirmed rows. Some may have arrived already, if the last attempt was cut short."""

    def update(self, curves: Curves) -> None:
        runs = self._read()
        titles = run_names(curves)
        for name, points in curves.items():
            run = runs.setdefault(name, TrackedRun(name, titles[name]))
            if not run.points().issubset(points):
                run = runs[name] = TrackedRun(name, run.title, run.edition + 1)
                log.info("Logged scores have changed, so %s gets a new run: %s.", self.name, printable(run.name))
            run.add(points)
        behind = [run for run in runs.values() if run.confirmed < len(run.rows)]
        if not behind:
            return
        self._write(runs)  # The ids and the rows' places must outlast a kill.
        self.send(behind)
        for run in behind:
            run.confirmed = len(run.rows)
        self._write(runs)
        log.info("%s has the new scores of %s.", self.name, printable(", ".join(run.name for run in behind)))

    def _read(self) -> dict[str, TrackedRun]:
        data = self._folder.read(self._file)
        try:
            runs = [] if data is None else [TrackedRun(**run) for run in json.loads(data.to_pybytes())]
        except (ValueError, TypeError):
            raise ScorefleetError(f"{self._folder}/{self._file} is damaged. Delete it to log to new runs") from None
        return {run.training_run: run for run in runs}

    def _write(self, runs: dict[str, TrackedRun]) -> None:
        with self._folder.writing(self._file) as file:
            file.write(json.dumps(list(map(vars, runs.values()))).encode())
