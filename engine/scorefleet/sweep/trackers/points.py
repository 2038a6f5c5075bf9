"""The curves that every tracker gets: for each training run, each score at each step."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from scorefleet.hashing import digest
from scorefleet.inputs.checkpoint_names import run_and_step
from scorefleet.storage.manifest import MetricEntry, TestSet

# Trackers' steps are whole numbers, so a run with fractional epochs counts in parts of one.
_PARTS_OF_AN_EPOCH = (1, 1000, 1_000_000)
# In a label, an option's value that is an absolute path or a URL.
_PLACE = re.compile(r"(?<==)(?:[/~]|\w+://).*?(?=,\w+=|$)")


class Point(NamedTuple):
    step: int
    tag: str
    value: float


Curves = dict[str, list[Point]]
"""By training run, in the order of their steps."""


def curves_of(test_sets: Mapping[str, TestSet]) -> Curves:
    """`test_sets` are by what their tags start with."""
    values: dict[str, dict[tuple[float, str], float]] = defaultdict(dict)
    for prefix, test_set in test_sets.items():
        for system, metric in _comparable_metrics(test_set):
            run, step = run_and_step(system)
            if step is None:
                continue
            run = str(PurePosixPath(run.strip("-_=") or "run"))
            for label, (value, _, _) in metric.scores.items():
                if value is not None:
                    values[run][step, f"{prefix}{metric.name}/{_without_places(label)}"] = value
    return {run: _with_whole_steps(own) for run, own in values.items()}


def without_steps(test_sets: Mapping[str, TestSet]) -> list[str]:
    systems = dict.fromkeys(system for test_set in test_sets.values() for system in test_set.systems)
    return [system for system in systems if run_and_step(system)[1] is None]


def _without_places(label: str) -> str:
    """A metric that is asked for twice has its options in its labels, and those can name a user or a server."""
    return _PLACE.sub(lambda place: digest(place[0])[:8], label)


def _comparable_metrics(test_set: TestSet) -> Iterator[tuple[str, MetricEntry]]:
    """A deleted checkpoint may have a score of earlier settings, which does not belong on the same curve."""
    current = [system for system in test_set.systems if test_set.is_current(system)]
    metrics = [metric for system in current for metric in test_set.systems[system].metrics]
    definitions = {metric.definition for metric in metrics}
    labels = {label for metric in metrics for label in metric.scores}
    for system, entry in test_set.systems.items():
        for metric in entry.metrics:
            if metric.definition in definitions or labels.isdisjoint(metric.scores):
                yield system, metric


def _with_whole_steps(values: dict[tuple[float, str], float]) -> list[Point]:
    steps = {step for step, _ in values}
    fitting = (parts for parts in _PARTS_OF_AN_EPOCH if all(round(step * parts, 6).is_integer() for step in steps))
    parts = next(fitting, _PARTS_OF_AN_EPOCH[-1])
    return sorted(Point(round(step * parts), tag, value) for (step, tag), value in values.items())
