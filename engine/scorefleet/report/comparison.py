"""Each system of a run against a baseline, overall and within slices, from sums by bucket."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from scorefleet.errors import InputError
from scorefleet.metrics.job import labelled
from scorefleet.metrics.registry import METRICS, all_metrics
from scorefleet.report.ranking import comparable, direction
from scorefleet.report.slices import Sums, stored_sums, sums_from_rows
from scorefleet.stats import bootstrap
from scorefleet.stats.result import Record
from scorefleet.stats.significance import could_be_best, p_values
from scorefleet.storage.manifest import Manifest, MetricEntry
from scorefleet.storage.rereading import without_deleted
from scorefleet.storage.run_dir import RunDir

ROUNDS = 10
_FEW_BUCKETS = 30

log = logging.getLogger(__name__)


def compare(
    run: RunDir,
    baseline: str | None = None,
    labels: Sequence[str] = (),
    group: str | None = None,
    by: str | None = None,
) -> list[Record]:
    """A record for each score, slice and system. Without `labels`, the headline scores that the baseline has."""
    manifest = without_deleted(run.scored()) if group or by else run.scored()
    baseline = baseline or max(manifest.systems, key=manifest.is_current)
    if baseline not in manifest.systems:
        raise InputError(f"There is no system {baseline!r}. Give --baseline one of {', '.join(manifest.systems)}.")
    own = [shown for metric in manifest.systems[baseline].metrics for shown in metric.shown]
    if unknown := [label for label in labels if label not in {shown.label for shown in own}]:
        raise InputError(f"{baseline} has no score {unknown[0]}. It has {', '.join(shown.label for shown in own)}.")
    chosen = {label: comparable(manifest, label, [baseline]) for label in labels or _headlines(manifest, baseline)}
    for name in manifest.systems:
        if lacking := [label for label, metrics in chosen.items() if name not in metrics]:
            log.warning(
                "%s is left out of %s: its settings or references are not %s's.", name, ", ".join(lacking), baseline
            )
    if len(manifest.systems) > 1 and all(len(metrics) == 1 for metrics in chosen.values()):
        raise InputError(
            f"No other system has {baseline}'s signatures and references. Score them alike, or name another --baseline."
        )
    needed = {(metric.signature, name): metric for metrics in chosen.values() for name, metric in metrics.items()}
    slices = (
        sums_from_rows(run, manifest, needed, baseline, group, by)
        if group or by
        else {None: stored_sums(run, manifest, needed)}
    )
    if few := [sums for sums in slices.values() if np.count_nonzero(sums.rows) < _FEW_BUCKETS]:
        where = f"{len(few)} of the slices have" if by else "There are"
        log.warning("%s fewer than %d rows or groups, so intervals and tests there are rough.", where, _FEW_BUCKETS)
    return [
        ({"slice": name} if by else {}) | record
        for name, sums in slices.items()
        for record in _compared(sums, chosen, baseline)
    ]


def _headlines(manifest: Manifest, system: str) -> list[str]:
    """Less those of a metric that is not installed, since resampling needs its formula."""
    metrics = manifest.systems[system].metrics
    absent = [metric.name for metric in metrics if metric.name not in METRICS and metric.name not in all_metrics()]
    if 0 < len(absent) < len(metrics):
        log.warning("Left out, since no installed package has these metrics: %s.", ", ".join(absent))
        metrics = [metric for metric in metrics if metric.name not in absent]
    return [shown.label for metric in metrics for shown in metric.shown if shown.headline]


def _compared(sums: Sums, chosen: dict[str, dict[str, MetricEntry]], baseline: str) -> list[Record]:
    """The first line of every matrix of scores is the rows themselves, and the rest are resamples."""
    metrics = {(m.signature, name): m for each in chosen.values() for name, m in each.items()}
    kinds = {key: metric.metric() for key, metric in metrics.items()}
    joined = np.column_stack([sums.rows, *sums.statistics.values()])
    cuts = np.cumsum([1, *(each.shape[1] for each in sums.statistics.values())])[:-1]
    drawn = defaultdict(list)
    for weights in chain([np.ones((1, len(joined)))], bootstrap.draw(len(joined), ROUNDS)):
        rows, *parts = np.split((joined.T @ weights.T).T, cuts, axis=1)
        for key, part in zip(sums.statistics, parts, strict=True):
            wanted = [shown for shown in metrics[key].shown if shown.label in chosen]
            for label, values in labelled(wanted, kinds[key].scores(part, rows[:, 0])).items():
                drawn[label, key].append(values)
    records = []
    for label, systems in chosen.items():
        matrix = np.array([np.concatenate(drawn[label, (m.signature, name)]) for name, m in systems.items()])
        values, resampled, base = matrix[:, 0], matrix[:, 1:], list(systems).index(baseline)
        sign, ends = direction(systems[baseline], label), bootstrap.interval(resampled[:, : bootstrap.RESAMPLES])
        paired = bootstrap.interval(resampled - resampled[base])
        columns = {
            "value": values,
            "low": ends[0],
            "high": ends[1],
            "difference": values - values[base],
            "difference_low": paired[0],
            "difference_high": paired[1],
            "p_value": p_values(values, resampled, base),
            "rank": 1 + np.count_nonzero(sign * values > sign * values[:, None], axis=1),
            "could_be_best": could_be_best(sign * values, sign * resampled),
        }
        if np.count_nonzero(sums.rows) < 2:  # Every resample is the same, which is no evidence.
            columns |= {"p_value": np.ones(len(values)), "could_be_best": np.ones(len(values), np.bool_)}
        records += [
            {"system": name, "score": label, "baseline": baseline}
            | {field: column[place].item() for field, column in columns.items()}
            | {"rows": int(sums.rows.sum()), "signature": metric.signature}
            for place, (name, metric) in enumerate(systems.items())
        ]
    return records
