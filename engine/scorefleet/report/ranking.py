"""Which systems' scores may be compared, and which of them is best."""

import logging
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from scorefleet.errors import InputError
from scorefleet.metrics.job import Shown
from scorefleet.metrics.registry import metric_class
from scorefleet.report.formats import printable
from scorefleet.storage.manifest import Broken, MetricEntry, SystemEntry, TestSet

log = logging.getLogger(__name__)


class Order(NamedTuple):
    """What ranks a score: itself, or the score that it is the inverse of."""

    shown: Shown
    base: Shown
    sign: int
    """1 where a higher base is better, and -1 where a lower one is."""

    @property
    def higher_is_better(self) -> bool:
        """Of the score as it is shown."""
        return (self.sign > 0) == (self.shown == self.base)


def order_of(metric: MetricEntry, label: str) -> Order:
    kind = metric_class(metric.name)
    shown = next(each for each in metric.shown if each.label == label)
    base = shown
    if shown.score in kind.inverses:
        base = next(each for each in metric.shown if each.score == kind.inverses[shown.score])
    return Order(shown, base, -1 if base.score in kind.lower_is_better else 1)


def comparable(test_set: TestSet, label: str, like: Collection[str] = ()) -> dict[str, MetricEntry]:
    """The systems whose score has the signature and the rows that most of `like` have, or else most of all."""
    systems = test_set.systems
    having = {name: metric for name, entry in systems.items() for metric in entry.metrics if label in metric.scores}
    if not having:
        raise InputError(f"No system has the score {label}. The main ones are {', '.join(test_set.headlines())}.")
    kinds = {name: (metric.definition, systems[name].references) for name, metric in having.items()}
    ((usual, _),) = Counter([kinds[name] for name in like if name in kinds] or kinds.values()).most_common(1)
    return {name: metric for name, metric in having.items() if kinds[name] == usual}


def primary_score(entry: SystemEntry, labels: Collection[str]) -> str:
    """What ranks, of the main scores `labels`: the first. Papers list BLEU-1 before BLEU-4, and rank by BLEU-4."""
    scores = {shown.label: shown.score for metric in entry.metrics for shown in metric.shown}
    first = next(iter(labels))
    family = re.fullmatch(r"(.+-bleu-)\d", scores[first])
    if not family:
        return first
    return max((label for label in labels if scores[label].startswith(family[1])), key=scores.__getitem__)


def rewritten_and_broken(test_set: TestSet, marks: list[Broken]) -> list[str]:
    """The systems whose files have changed since they were scored, and can no longer be read."""
    states = {mark.swept.address: mark.swept.state for mark in marks}
    return [
        name
        for name, entry in test_set.systems.items()
        if entry.path in states and not (entry.swept and entry.swept.state == states[entry.path])
    ]


def no_candidates(deleted: Collection[str], broken: Collection[str]) -> dict[str, str]:
    """The systems that keep their scores but cannot be the best, each with the reason. A note names them."""
    for reason, names in (("deleted", deleted), ("broken", broken)):
        if names:
            log.warning(
                "No candidates for the best, since their files are %s: %s.", reason, printable(", ".join(names))
            )
    return dict.fromkeys(deleted, "deleted") | dict.fromkeys(broken, "broken")


def best_system(test_set: TestSet, label: str, present: Collection[str], barred: Collection[str]) -> str:
    """Of equals, the first. `present` are the checkpoints that the sweep has scores of."""
    metrics = comparable(test_set, label, present)
    unlike = [name for name in present if name not in metrics]
    if unlike:
        raise other_rows(unlike[0], next(iter(metrics)))
    merits = {}
    for name, metric in metrics.items():
        _, base, sign = order_of(metric, label)
        value = metric.value(base.label)
        if name not in barred and value is not None:
            merits[name] = sign * value
    if not merits:
        raise InputError("There is no checkpoint to be the best: each is deleted or broken.")
    return max(merits, key=merits.__getitem__)


def other_rows(system: str, other: str) -> InputError:
    fix = "Give all checkpoints the same rows, with -r and --unmatched empty."
    return InputError(f"{system} was scored on other rows than {other}, so none is best. {fix}")
