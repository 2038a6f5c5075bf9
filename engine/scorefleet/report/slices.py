"""The sums that a comparison resamples: those that a run stores, or new ones by group and within slices."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of
from scorefleet.report.question import Chosen, Question
from scorefleet.report.row_labels import RowLabels
from scorefleet.stats import bootstrap
from scorefleet.storage.manifest import MetricEntry, TestSet
from scorefleet.storage.rereading import stored_statistics
from scorefleet.storage.run_dir import RunDir


class Sums(NamedTuple):
    """The rows in each bucket, and by the metric's definition and the system the sums of their statistics."""

    rows: np.ndarray
    statistics: dict[tuple[str, str], np.ndarray]

    @property
    def has_evidence(self) -> bool:
        """With one bucket, every resample is the same."""
        return bool(np.count_nonzero(self.rows) > 1)


def sums_by_slice(
    run: RunDir, test_set: TestSet, chosen: Chosen, baseline: str, question: Question
) -> dict[str | None, Sums]:
    """The slice None is all the rows."""
    needed: dict[str, dict[str, MetricEntry]] = defaultdict(dict)
    for metrics in chosen.values():
        for system, metric in metrics.items():
            needed[system][metric.definition] = metric
    if not (question.group or question.by):
        return {None: _stored_sums(run, test_set, needed)}

    labels = RowLabels(run, test_set, baseline, question.metadata)
    groups = labels.groups(question.group) if question.group else None
    members: dict[str | None, np.ndarray] = {} if groups is None else {None: np.arange(len(groups))}
    if question.by:
        members |= labels.slices(question.by)
    assigned = {name: _buckets(rows, labels.ids, groups) for name, rows in members.items()}
    slices = {name: Sums(np.bincount(numbers).astype(np.float64), {}) for name, numbers in assigned.items()}
    for system, by_definition in needed.items():
        for definition, metric in by_definition.items():
            statistics = stored_statistics(run, system, test_set.systems[system], metric)
            for name, rows in members.items():
                slices[name].statistics[definition, system] = bootstrap.sum_by(assigned[name], statistics[rows])
    return slices if groups is not None else {None: _stored_sums(run, test_set, needed), **slices}


def _stored_sums(run: RunDir, test_set: TestSet, needed: dict[str, dict[str, MetricEntry]]) -> Sums:
    statistics: dict[tuple[str, str], np.ndarray] = {}
    for system, metrics in needed.items():
        rows, sums = run.tables.bucket_sums(test_set.systems[system], list(metrics.values()))
        statistics |= {(definition, system): each for definition, each in zip(metrics, sums, strict=True)}
    return Sums(rows, statistics)


def _buckets(rows: np.ndarray, ids: pa.Array, groups: pa.Array | None) -> np.ndarray:
    if groups is not None:
        return bootstrap.assign_groups(groups.take(arrow_of(rows)))
    return bootstrap.assign(len(rows), ids.take(arrow_of(rows)))
