"""A paper's main table: a record for each system, or arm of seeds, and score."""

import logging
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scorefleet.errors import InputError
from scorefleet.report.comparison import plain, resampled_scores
from scorefleet.report.formats import some_names
from scorefleet.report.question import (
    Chosen,
    NotComparable,
    Question,
    choose,
    headlines,
    in_each_test_set,
    only_systems,
)
from scorefleet.report.ranking import order_of
from scorefleet.report.resampling import can_be_tested
from scorefleet.report.slices import sums_by_slice
from scorefleet.stats.result import Record
from scorefleet.stats.seeds import Arm, arm_p_values
from scorefleet.storage.manifest import Manifest, MetricEntry, TestSet
from scorefleet.storage.run_dir import RunDir

log = logging.getLogger(__name__)

_SEPARATORS = "/-_=. "

Arms = dict[str, list[str]]
"""The systems of each row of the table."""
Scales = Mapping[str | None, float]
"""By label, and under None for all others."""


class Seeds:
    """Finds the seed in a name. A `*` is one run of letters or digits, so that `seed_0-large` keeps its `large`."""

    def __init__(self, pattern: str) -> None:
        if pattern.count("*") != 1:
            raise InputError("--seeds takes the part of a name that is the seed, with one *, such as 'seed_*'.")
        before, after = map(re.escape, pattern.split("*"))
        start = r"(?<![^\W_])" if pattern[0] not in _SEPARATORS else ""
        self.pattern = pattern
        self._regex = re.compile(rf"{start}{before}[-_=]?[^\W_]+{after}")

    def arm_of(self, system: str) -> str | None:
        found = list(self._regex.finditer(system))
        if not found:
            return None
        before = system[: found[-1].start()].rstrip(_SEPARATORS)
        after = system[found[-1].end() :]
        return (before + after).strip(_SEPARATORS) or self.pattern


def parse_scales(given: Iterable[str]) -> Scales:
    """Each is N or SCORE=N."""
    scales: dict[str | None, float] = {}
    for each in given:
        label, _, number = each.rpartition("=")
        try:
            scale = float(number)
        except ValueError:
            scale = math.nan
        if not 0 < scale < math.inf:
            raise InputError(f"--scale takes a number above 0, or SCORE=NUMBER, and not {each}.")
        scales[label or None] = scale
    return scales


def table(run: RunDir, question: Question, seeds: Seeds | None, scales: Scales) -> list[Record]:
    def read(manifest: Manifest) -> dict[str, list[Record]]:
        systems = [system for each in manifest.chosen(question.test_set).values() for system in each.systems]
        if seeds and not any(map(seeds.arm_of, systems)):
            raise InputError(f"--seeds {seeds.pattern} is in none of the names {some_names(systems)}.")
        return in_each_test_set(manifest, question, lambda _, test_set: _records(run, test_set, question, seeds))

    by_test_set = run.read(read)
    records: list[Record] = [record | {"test_set": name} for name, each in by_test_set.items() for record in each]
    unused = scales.keys() - {None, *(record["score"] for record in records)}
    if unused:
        raise InputError(f"--scale names {unused.pop()}, which is not in the table. Add it with --score.")
    for record in records:
        scale = scales.get(record["score"], scales.get(None, 1))
        record.update({field: record[field] * scale for field in ("value", "sd") if record[field] is not None})
    return records


def _records(run: RunDir, test_set: TestSet, question: Question, seeds: Seeds | None) -> list[Record]:
    all_arms = _arms(test_set.systems, seeds)
    baseline = question.baseline
    if baseline is not None and baseline not in all_arms:
        raise NotComparable(f"There is no row {baseline!r}. Give --baseline one of {some_names(all_arms)}.")
    test_set = only_systems(test_set, question.systems, *all_arms.get(baseline or "", []))
    arms = _arms(test_set.systems, seeds)
    for arm, members in arms.items():
        if arm in members and len(members) > 1:
            raise InputError(f"{arm} is both a system and an arm of seeds. Choose with --system, or rename one.")
    if baseline is None:
        first = test_set.default_baseline()
    else:
        first = replace(test_set, systems={name: test_set.systems[name] for name in arms[baseline]}).default_baseline()
    chosen = choose(test_set, first, question.labels or headlines(test_set, first))
    p_values = {} if baseline is None else _p_values(run, test_set, chosen, arms, question, first)

    cells = {label: _column(label, metrics, arms) for label, metrics in chosen.items()}
    return [
        {"system": arm, "score": label, "value": cell.value, "sd": cell.sd, "seeds": cell.seeds}
        | {"p_value": p_values.get((label, arm)), "best": cell.is_best, "higher_is_better": cell.higher_is_better}
        | {"baseline": baseline, "rows": test_set.systems[first].rows, "signature": chosen[label][first].signature}
        for arm in arms
        for label, column in cells.items()
        if (cell := column.get(arm))
    ]


def _arms(systems: Iterable[str], seeds: Seeds | None) -> Arms:
    arms: Arms = {}
    for system in systems:
        arm = seeds.arm_of(system) if seeds else None
        arms.setdefault(arm or system, []).append(system)
    return arms


class _Cell(NamedTuple):
    value: float | None
    sd: float | None
    seeds: int
    is_best: bool
    higher_is_better: bool


def _column(label: str, metrics: dict[str, MetricEntry], arms: Arms) -> dict[str, _Cell]:
    order = order_of(next(iter(metrics.values())), label)

    def values_of(score: str) -> dict[str, np.ndarray]:
        found = {arm: [metrics[name].value(score) for name in names if name in metrics] for arm, names in arms.items()}
        return {arm: np.array(values, np.float64) for arm, values in found.items() if values}

    values = values_of(label)
    direction = 1 if order.higher_is_better else -1
    merits = {arm: direction * each.mean() for arm, each in values.items()}
    if np.isnan(list(merits.values())).any():  # An inverse has no value where its base is at its very best.
        merits = {arm: order.sign * each.mean() for arm, each in values_of(order.base.label).items()}
    best = np.fmax.reduce(list(merits.values()))
    return {
        arm: _Cell(
            value=plain(each.mean()),
            sd=plain(each.std(ddof=1)) if len(each) > 1 else None,
            seeds=len(each),
            is_best=bool(merits[arm] == best),
            higher_is_better=order.higher_is_better,
        )
        for arm, each in values.items()
    }


def _p_values(
    run: RunDir, test_set: TestSet, chosen: Chosen, arms: Arms, question: Question, first: str
) -> dict[tuple[str, str], float]:
    """By label and arm, less the baseline."""
    sums = sums_by_slice(run, test_set, chosen, first, question)[None]
    lone = [arm for arm, members in arms.items() if len(members) == 1 and arm not in members]
    if lone:
        log.warning("One seed shows no variation, so the other arm's is assumed, if it has any: %s.", some_names(lone))
    found = {}
    for order, systems, drawn in resampled_scores(sums, chosen):
        places = {system: place for place, system in enumerate(systems)}
        tested = {}
        for arm, members in arms.items():
            own = drawn[[places[system] for system in members if system in places]]
            if len(own) and can_be_tested(own).all():
                tested[arm] = Arm(own[:, 0], own[:, 1:], is_seeded=arm not in members)
        if question.baseline in tested:
            p = arm_p_values(list(tested.values()), list(tested).index(question.baseline))
            for arm, value in zip(tested, p.tolist(), strict=True):
                if arm != question.baseline:
                    found[order.shown.label, arm] = value if sums.has_evidence else 1.0
    return found
