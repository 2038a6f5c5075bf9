"""What `sweep` and `run` are asked to do. A sweep is a job with one test set and no report."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scorefleet.api.scoring import Scorer
from scorefleet.errors import InputError
from scorefleet.sweep.settings import Inputs
from scorefleet.sweep.trackers.options import TrackerOptions


class Best(NamedTuple):
    """How the best checkpoint is picked."""

    score: str
    test_set: str | None = None
    """None in a sweep, which has only one."""


@dataclass(frozen=True)
class Job:
    out: str
    scorer: Scorer
    """One for all test sets, so that each model loads once."""
    test_sets: list[Inputs]
    trackers: TrackerOptions = field(default_factory=TrackerOptions)
    best: Best | None = None
    report: dict[str, Any] | None = None
    """The report's options, if there is to be one."""
    names_test_sets: bool = False
    """Whether the trackers get the job's own test sets, each by name, rather than all those of the run directory."""


def check_score(scorer: Scorer, label: str) -> None:
    scores = [name for request in scorer.requests for name in request.score_names]
    if label not in scores and label.partition(":")[0] not in scores:
        raise InputError(f"--best {label} is not among the scores. They are {', '.join(scores)}.")
