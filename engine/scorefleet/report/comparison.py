"""Each system of a test set against a baseline, overall and within slices, from sums by bucket."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from scorefleet.errors import InputError
from scorefleet.metrics.base import inverse
from scorefleet.metrics.registry import METRICS, all_metrics
from scorefleet.report.ranking import Order, comparable, no_candidates, order_of, rewritten_and_broken
from scorefleet.report.resampling import Resampler
from scorefleet.report.slices import Sums, stored_sums, sums_from_rows
from scorefleet.stats import bootstrap
from scorefleet.stats.result import Record
from scorefleet.stats.significance import could_be_best, p_values
from scorefleet.storage.manifest import Manifest, MetricEntry, TestSet
from scorefleet.storage.rereading import deleted, without_deleted
from scorefleet.storage.run_dir import RunDir

_FEW_BUCKETS = 30
_SYSTEMS_AT_ONCE = 64

log = logging.getLogger(__name__)

Chosen = dict[str, dict[str, MetricEntry]]
"""By label and system."""


class Question(NamedTuple):
    baseline: str | None = None
    labels: Sequence[str] = ()
    """By default, the headline scores that the baseline has."""
    group: str | None = None
    by: str | None = None
    test_set: str | None = None
    """By default, each."""


class Comparison(NamedTuple):
    records: list[Record]
    """One for each slice, score and system."""
    barred: dict[str, str]
    """The systems that cannot be the best, and why."""


class _NotComparable(InputError):
    """A test set lacks what was asked about. Another may have it."""


def compare(run: RunDir, question: Question) -> list[Record]:
    comparisons = run.read(lambda manifest: compare_test_sets(run, manifest, question))
    return [record for comparison in comparisons.values() for record in comparison.records]


def compare_test_sets(run: RunDir, manifest: Manifest, question: Question) -> dict[str, Comparison]:
    comparisons = {}
    refusals = {}
    for name in manifest.chosen(question.test_set):
        try:
            comparisons[name] = _compare_test_set(run, manifest, name, question)
        except _NotComparable as refusal:
            refusals[name] = refusal
    if not comparisons:
        raise next(iter(refusals.values()))
    for name, reason in refusals.items():
        log.warning("The test set %s is left out. %s", name, reason)
    return comparisons


def _compare_test_set(run: RunDir, manifest: Manifest, name: str, question: Question) -> Comparison:
    test_set = manifest.test_sets[name]
    reads_rows = bool(question.group or question.by)
    if reads_rows:
        test_set = without_deleted(test_set)
    baseline = question.baseline or test_set.default_baseline()
    chosen = _choose(test_set, baseline, question.labels)
    barred = no_candidates(deleted(test_set), rewritten_and_broken(test_set, manifest.broken))
    needed: dict[str, dict[str, MetricEntry]] = defaultdict(dict)
    for metrics in chosen.values():
        for system, metric in metrics.items():
            needed[system][metric.definition] = metric
    if reads_rows:
        slices = sums_from_rows(run, test_set, needed, baseline, question.group, question.by)
    else:
        slices = {None: stored_sums(run, test_set, needed)}
    few = [sums for sums in slices.values() if np.count_nonzero(sums.rows) < _FEW_BUCKETS]
    if few:
        where = f"{len(few)} of the slices have" if question.by else "There are"
        log.warning("%s fewer than %d rows or groups, so intervals and tests there are rough.", where, _FEW_BUCKETS)
    records = [
        ({"slice": value} if question.by else {}) | record | {"test_set": name}
        for value, sums in slices.items()
        for record in _compared(sums, chosen, baseline, barred)
    ]
    return Comparison(records, barred)


def _choose(test_set: TestSet, baseline: str, labels: Sequence[str]) -> Chosen:
    if baseline not in test_set.systems:
        raise _NotComparable(f"There is no system {baseline!r}. Give --baseline one of {', '.join(test_set.systems)}.")
    own = [shown.label for metric in test_set.systems[baseline].metrics for shown in metric.shown]
    for label in labels:
        if label not in own:
            raise _NotComparable(f"{baseline} has no score {label}. It has {', '.join(own)}.")
    chosen = {label: comparable(test_set, label, [baseline]) for label in labels or _headlines(test_set, baseline)}
    for name in test_set.systems:
        lacking = ", ".join(label for label, metrics in chosen.items() if name not in metrics)
        if lacking:
            log.warning("%s is left out of %s: its settings or references are not %s's.", name, lacking, baseline)
    if len(test_set.systems) > 1 and all(len(metrics) == 1 for metrics in chosen.values()):
        fix = "Score them alike, or name another --baseline."
        raise _NotComparable(f"No other system has {baseline}'s signatures and references. {fix}")
    return chosen


def _headlines(test_set: TestSet, system: str) -> list[str]:
    """Less those of a metric that is not installed, since resampling needs its formula."""
    metrics = test_set.systems[system].metrics
    absent = [metric.name for metric in metrics if metric.name not in METRICS and metric.name not in all_metrics()]
    if 0 < len(absent) < len(metrics):
        log.warning("Left out, since no installed package has these metrics: %s.", ", ".join(absent))
        metrics = [metric for metric in metrics if metric.name not in absent]
    return [shown.label for metric in metrics for shown in metric.shown if shown.headline]


def _compared(sums: Sums, chosen: Chosen, baseline: str, barred: Collection[str]) -> list[Record]:
    resampler = Resampler(sums.rows)
    sharing = defaultdict(list)
    for label, metrics in chosen.items():
        sharing[metrics[baseline].definition, tuple(metrics)].append(label)
    # With one bucket every resample is the same, which is no evidence.
    has_evidence = bool(np.count_nonzero(sums.rows) > 1)
    rows = int(sums.rows.sum())
    records = {}
    for (definition, systems), labels in sharing.items():
        metric = chosen[labels[0]][baseline]
        orders = [order_of(metric, label) for label in labels]
        is_candidate = np.array([system not in barred for system in systems])
        statistics = [sums.statistics[definition, system] for system in systems]
        for drawn in resampler.scores(metric.metric(), statistics, {order.base.score for order in orders}):
            for order in (order for order in orders if order.base.score in drawn):
                columns = _estimates(drawn[order.base.score], order, systems.index(baseline))
                columns |= _tests(drawn[order.base.score], order, systems.index(baseline), is_candidate, has_evidence)
                records[order.shown.label] = [
                    {"system": system, "score": order.shown.label, "baseline": baseline}
                    | {field: _plain(column[place]) for field, column in columns.items()}
                    | {"rows": rows, "signature": chosen[order.shown.label][system].signature}
                    for place, system in enumerate(systems)
                ]
            del drawn  # For thousands of systems, it is large.
    return [record for label in chosen for record in records[label]]


def _estimates(drawn: np.ndarray, order: Order, baseline: int) -> dict[str, np.ndarray]:
    """`drawn` is the base score: for each system its value, and then its resamples."""
    is_inverse = order.shown != order.base

    def as_shown(scores: np.ndarray) -> np.ndarray:
        return order.shown.scale * (inverse(scores) if is_inverse else scores)

    values = as_shown(drawn[:, 0])
    resampled = drawn[:, 1:]
    ends = bootstrap.interval(resampled[:, : bootstrap.RESAMPLES])
    low, high = as_shown(ends[::-1] if is_inverse else ends)
    theirs = as_shown(resampled[baseline])
    blocks = np.array_split(resampled, math.ceil(len(resampled) / _SYSTEMS_AT_ONCE))
    difference_low, difference_high = np.hstack([bootstrap.interval(as_shown(block) - theirs) for block in blocks])
    return {
        "value": values,
        "low": low,
        "high": high,
        "difference": values - values[baseline],
        "difference_low": difference_low,
        "difference_high": difference_high,
    }


def _tests(
    drawn: np.ndarray, order: Order, baseline: int, is_candidate: np.ndarray, has_evidence: bool
) -> dict[str, np.ndarray]:
    """Systems that are no candidates for the best rank below those that are."""
    values = drawn[:, 0]
    resampled = drawn[:, 1:]
    is_candidate = is_candidate & ~np.isnan(values)
    merits = order.sign * values
    is_behind = np.where(is_candidate == is_candidate[:, None], merits > merits[:, None], is_candidate)
    ranks = 1 + np.count_nonzero(is_behind, axis=1)
    if not is_candidate.any():
        ranks += 1
    kept = is_candidate.copy()
    if has_evidence and is_candidate.any():
        candidates = slice(None) if is_candidate.all() else is_candidate  # A slice copies nothing.
        kept[candidates] = could_be_best(values[candidates], resampled[candidates], order.sign)
    p_value = p_values(values, resampled, baseline) if has_evidence else np.ones(len(values))
    p_value[np.isnan(values - values[baseline])] = np.nan
    return {"p_value": p_value, "rank": ranks, "could_be_best": kept}


def _plain(value: np.generic) -> Any:
    """JSON has no NaN."""
    return None if np.isnan(value) else value.item()
