"""Each system of a test set against a baseline, overall and within slices, from sums by bucket."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from scorefleet.metrics.base import inverse
from scorefleet.report.gate import are_worse, require_verdict
from scorefleet.report.question import (
    Chosen,
    Question,
    choose,
    headlines,
    in_each_test_set,
    only_systems,
    require_system,
)
from scorefleet.report.ranking import Order, no_candidates, order_of, primary_score, rewritten_and_broken
from scorefleet.report.resampling import Resampler, can_be_tested
from scorefleet.report.slices import Sums, sums_by_slice
from scorefleet.stats import bootstrap
from scorefleet.stats.result import Record
from scorefleet.stats.significance import could_be_best, p_values
from scorefleet.storage.manifest import Broken, Manifest, TestSet
from scorefleet.storage.rereading import deleted, without_deleted
from scorefleet.storage.run_dir import RunDir

_SYSTEMS_AT_ONCE = 64


class Comparison(NamedTuple):
    records: list[Record]
    """One for each slice, score and system."""
    systems: list[str]
    """All that were asked about, whether or not they could be compared."""
    barred: dict[str, str]
    """The systems that cannot be the best, and why."""
    primary: str
    """The score that ranks."""
    unchecked: list[str]
    """The systems that the gate could not judge."""


class Drawn(NamedTuple):
    order: Order
    systems: list[str]
    scores: np.ndarray
    """The base score: for each system its value, and then its resamples."""


def compare(run: RunDir, question: Question) -> list[Record]:
    comparisons = run.read(lambda manifest: compare_test_sets(run, manifest, question))
    return [record for comparison in comparisons.values() for record in comparison.records]


def compare_test_sets(run: RunDir, manifest: Manifest, question: Question) -> dict[str, Comparison]:
    def compare_one(name: str, test_set: TestSet) -> Comparison:
        return _compare_test_set(run, test_set, name, question, manifest.broken)

    comparisons = in_each_test_set(manifest, question, compare_one)
    if question.margins:
        unchecked = [system for comparison in comparisons.values() for system in comparison.unchecked]
        records = [record for comparison in comparisons.values() for record in comparison.records]
        left_out = [name for name in manifest.chosen(question.test_set) if name not in comparisons]
        require_verdict(records, unchecked, left_out)
    return comparisons


def _compare_test_set(
    run: RunDir, test_set: TestSet, name: str, question: Question, broken: list[Broken]
) -> Comparison:
    gone = deleted(test_set)
    if question.group or question.by:
        test_set = without_deleted(test_set, needs_texts=False)
    test_set = only_systems(test_set, question.systems, question.baseline)
    baseline = question.baseline or test_set.default_baseline()
    require_system(test_set, baseline)
    main = headlines(test_set, baseline) if question.with_main_scores or not question.labels else []
    labels = [*main, *question.labels, *question.margins]
    chosen = choose(test_set, baseline, labels)
    gone = [system for system in gone if system in test_set.systems]
    barred = no_candidates(gone, rewritten_and_broken(test_set, broken))
    slices = sums_by_slice(run, test_set, chosen, baseline, question)
    records = []
    for value, sums in slices.items():
        # The gate is on the whole test set: among many slices, some would be worse by chance.
        margins = question.margins if value is None else {}
        around = {"slice": value} if question.by else {}
        for record in _compared(sums, chosen, baseline, barred, margins):
            verdict = {"worse": record.pop("worse", None)} if question.margins else {}
            records.append(around | record | {"test_set": name} | verdict)
    judged = Counter(record["system"] for record in records if record.get("worse") is not None)
    unchecked = [system for system in test_set.systems if judged[system] < len(question.margins) and system not in gone]
    primary = question.labels[0] if question.labels else primary_score(test_set.systems[baseline], main or labels)
    return Comparison(records, list(test_set.systems), barred, primary, unchecked)


def resampled_scores(sums: Sums, chosen: Chosen) -> Iterator[Drawn]:
    """Scores of one metric share the work, so they may come in another order."""
    resampler = Resampler(sums.rows)
    sharing = defaultdict(list)
    for label, metrics in chosen.items():
        sharing[next(iter(metrics.values())).definition, tuple(metrics)].append(label)
    for (definition, systems), labels in sharing.items():
        metric = chosen[labels[0]][systems[0]]
        orders = [order_of(metric, label) for label in labels]
        statistics = [sums.statistics[definition, system] for system in systems]
        for drawn in resampler.scores(metric.metric(), statistics, {order.base.score for order in orders}):
            for order in orders:
                if order.base.score in drawn:
                    yield Drawn(order, list(systems), drawn[order.base.score])
            del drawn  # For thousands of systems, it is large.


def _compared(
    sums: Sums, chosen: Chosen, baseline: str, barred: Collection[str], margins: Mapping[str, float]
) -> list[Record]:
    rows = int(sums.rows.sum())
    records = {}
    for order, systems, drawn in resampled_scores(sums, chosen):
        label = order.shown.label
        place = systems.index(baseline)
        is_candidate = np.array([system not in barred for system in systems])
        columns = _estimates(drawn, order, place) | _tests(drawn, order, place, is_candidate, sums.has_evidence)
        records[label] = [
            {"system": system, "score": label, "baseline": baseline}
            | {field: plain(column[number]) for field, column in columns.items()}
            | {"rows": rows, "signature": chosen[label][system].signature}
            for number, system in enumerate(systems)
        ]
        if label in margins and sums.has_evidence:
            for record, verdict in zip(records[label], are_worse(drawn, order, place, margins[label]), strict=True):
                record["worse"] = verdict
        del drawn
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
    is_tested = can_be_tested(drawn)
    is_rival = is_candidate & is_tested
    kept = is_candidate.copy()
    if has_evidence and is_rival.any():
        rivals = slice(None) if is_rival.all() else is_rival  # A slice copies nothing.
        kept[rivals] = could_be_best(values[rivals], resampled[rivals], order.sign)
    p_value = p_values(values, resampled, baseline) if has_evidence else np.ones(len(values))
    p_value[~(is_tested & is_tested[baseline])] = np.nan
    return {"p_value": p_value, "rank": ranks, "could_be_best": kept}


def plain(value: np.generic) -> Any:
    """JSON has no NaN."""
    return None if np.isnan(value) else value.item()
