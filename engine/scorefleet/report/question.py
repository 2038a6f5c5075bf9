"""What is asked of a run, and the test sets, systems and scores that it comes to."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from scorefleet.errors import InputError
from scorefleet.inputs.paths import PathName
from scorefleet.metrics.registry import METRICS, all_metrics
from scorefleet.report.formats import some_names
from scorefleet.report.ranking import comparable
from scorefleet.storage.manifest import Manifest, MetricEntry, TestSet

log = logging.getLogger(__name__)

T = TypeVar("T")

Chosen = dict[str, dict[str, MetricEntry]]
"""By label and system."""


class Question(NamedTuple):
    baseline: str | None = None
    labels: Sequence[str] = ()
    """By default, the main scores that the baseline has. The first ranks."""
    group: str | None = None
    by: str | None = None
    test_set: str | None = None
    """By default, each."""
    metadata: PathName | None = None
    """By default, any that the systems were scored with."""
    systems: Sequence[str] = ()
    """Names or globs. By default, all."""
    margins: Mapping[str, float] = MappingProxyType({})
    """For the gate: by label, the loss that is allowed."""
    with_main_scores: bool = False
    """Whether `labels` add to the main scores."""
    chosen_on: str | None = None
    """For the report: the test set whose best checkpoint is marked in the others."""


class NotComparable(InputError):
    """A test set lacks what was asked about. Another may have it."""


def in_each_test_set(manifest: Manifest, question: Question, answer: Callable[[str, TestSet], T]) -> dict[str, T]:
    """Less the test sets that have no answer, unless none has."""
    test_sets = manifest.chosen(question.test_set)
    systems = list(dict.fromkeys(system for test_set in test_sets.values() for system in test_set.systems))
    for pattern in question.systems:
        if not _matching(systems, pattern):
            raise InputError(f"--system {pattern} matches none of {some_names(systems)}.")
    answers = {}
    refusals = {}
    for name, test_set in test_sets.items():
        try:
            answers[name] = answer(name, test_set)
        except NotComparable as refusal:
            refusals[name] = refusal
    if not answers:
        raise next(iter(refusals.values()))
    for name, reason in refusals.items():
        log.warning("The test set %s is left out. %s", name, reason)
    return answers


def only_systems(test_set: TestSet, patterns: Sequence[str], *kept: str | None) -> TestSet:
    """In the order of the patterns, after those of `kept` that they do not match."""
    if not patterns:
        return test_set
    matched = [system for pattern in patterns for system in _matching(test_set.systems, pattern)]
    if not matched:
        raise NotComparable("It has none of the systems that --system names.")
    others = [system for system in test_set.systems if system in kept and system not in matched]
    return replace(test_set, systems={system: test_set.systems[system] for system in others + matched})


def _matching(systems: Iterable[str], pattern: str) -> list[str]:
    """A pattern also matches what is in a folder of its name, such as an arm's seeds."""
    systems = list(systems)
    if pattern in systems:
        return [pattern]
    return [system for system in systems if fnmatchcase(system, pattern) or fnmatchcase(system, f"{pattern}/*")]


def require_system(test_set: TestSet, system: str) -> None:
    if system not in test_set.systems:
        raise NotComparable(f"There is no system {system!r}. Name one of {some_names(test_set.systems)}.")


def choose(test_set: TestSet, baseline: str, labels: Sequence[str]) -> Chosen:
    """For each score, the systems that have it as the baseline does."""
    own = [shown.label for metric in test_set.systems[baseline].metrics for shown in metric.shown]
    for label in labels:
        if label not in own:
            raise NotComparable(f"{baseline} has no score {label}. It has {', '.join(own)}.")
    chosen = {label: comparable(test_set, label, [baseline]) for label in labels}
    for name in test_set.systems:
        lacking = ", ".join(label for label, metrics in chosen.items() if name not in metrics)
        if lacking:
            log.warning("%s is left out of %s: its settings or references are not %s's.", name, lacking, baseline)
    if len(test_set.systems) > 1 and all(len(metrics) == 1 for metrics in chosen.values()):
        fix = "Score them alike, or name another --baseline."
        raise NotComparable(f"No other system has {baseline}'s signatures and references. {fix}")
    return chosen


def headlines(test_set: TestSet, system: str) -> list[str]:
    """Less those of a metric that is not installed, since resampling needs its formula."""
    metrics = test_set.systems[system].metrics
    absent = [metric.name for metric in metrics if metric.name not in METRICS and metric.name not in all_metrics()]
    if 0 < len(absent) < len(metrics):
        log.warning("Left out, since no installed package has these metrics: %s.", ", ".join(absent))
        metrics = [metric for metric in metrics if metric.name not in absent]
    return [shown.label for metric in metrics for shown in metric.shown if shown.headline]
