"""The sums that a comparison resamples: those that a run stores, or new ones by group and within slices."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of
from scorefleet.report.question import Chosen, Question
from scorefleet.report.row_labels import RowLabels
from scorefleet.runtime.cores import cores
from scorefleet.stats import bootstrap
from scorefleet.storage.manifest import MetricEntry, TestSet
from scorefleet.storage.rereading import stored_statistics
from scorefleet.storage.run_dir import RunDir
from scorefleet.storage.store import Store

_FEW_BUCKETS = 30
_MOST_THREADS = 4

Needed = dict[str, dict[str, MetricEntry]]
"""By system and definition."""

log = logging.getLogger(__name__)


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
    needed: Needed = defaultdict(dict)
    for metrics in chosen.values():
        for system, metric in metrics.items():
            needed[system][metric.definition] = metric
    slices: dict[str | None, Sums] = {}
    if not question.group:
        slices[None] = _stored_sums(run, test_set, needed)
    if question.group or question.by:
        labels = RowLabels(run, test_set, baseline, question.metadata)
        slices |= _new_sums(run, test_set, needed, _partitions(labels, question))
    few = [sums for sums in slices.values() if np.count_nonzero(sums.rows) < _FEW_BUCKETS]
    if few:
        where = f"{len(few)} of the slices have" if question.by else "There are"
        log.warning("%s fewer than %d rows or groups, so intervals and tests there are rough.", where, _FEW_BUCKETS)
    return slices


def _partitions(labels: RowLabels, question: Question) -> list["_Partition"]:
    groups = labels.groups(question.group) if question.group else None
    partitions = []
    if groups is not None:
        partitions.append(_Partition({None: np.arange(len(groups))}, labels.ids, groups))
    if question.by:
        partitions.append(_Partition(labels.slices(question.by), labels.ids, groups))
    return partitions


def _new_sums(run: RunDir, test_set: TestSet, needed: Needed, partitions: list["_Partition"]) -> dict[str | None, Sums]:
    slices = {name: Sums(rows, {}) for partition in partitions for name, rows in partition.bucket_rows.items()}

    def add_sums(systems: list[str]) -> None:
        own_run = copy(run)
        own_run.store = Store(run.folder)  # A store serves one thread.
        for system in systems:
            for definition, metric in needed[system].items():
                shards = stored_statistics(own_run, system, test_set.systems[system], metric)
                for name, sums in _summed(shards, partitions).items():
                    slices[name].statistics[definition, system] = sums

    reads_texts = not all(metric.shards for metrics in needed.values() for metric in metrics.values())
    count = 1 if reads_texts else min(_MOST_THREADS, cores())
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(add_sums, (list(needed)[start::count] for start in range(count))))
    return slices


def _stored_sums(run: RunDir, test_set: TestSet, needed: Needed) -> Sums:
    def read(system: str) -> tuple[np.ndarray, list[np.ndarray]]:
        return run.tables.bucket_sums(test_set.systems[system], list(needed[system].values()))

    with ThreadPoolExecutor(_MOST_THREADS) as threads:
        tables = dict(zip(needed, threads.map(read, needed), strict=True))
    statistics: dict[tuple[str, str], np.ndarray] = {}
    for system, (rows, sums) in tables.items():  # noqa: B007 (All have the same rows.)
        statistics |= {(definition, system): each for definition, each in zip(needed[system], sums, strict=True)}
    return Sums(rows, statistics)


class _Partition:
    """Slices that have each row once. Their buckets are numbered end to end, so that one pass sums them all."""

    def __init__(self, members: Mapping[str | None, np.ndarray], ids: pa.Array, groups: pa.Array | None) -> None:
        self.bucket_of_row = np.empty(len(ids), np.int64)
        self.bucket_rows: dict[str | None, np.ndarray] = {}
        self.spans: dict[str | None, slice] = {}
        self.buckets = 0
        for name, rows in members.items():
            own = _buckets(rows, ids, groups)
            self.bucket_of_row[rows] = self.buckets + own
            self.bucket_rows[name] = np.bincount(own).astype(np.float64)
            self.spans[name] = slice(self.buckets, self.buckets + len(self.bucket_rows[name]))
            self.buckets = self.spans[name].stop


def _summed(shards: Iterator[np.ndarray], partitions: list[_Partition]) -> dict[str | None, np.ndarray]:
    """[buckets, statistics] by slice. Rows are added in their own order, so sums do not depend on who scored them."""
    first = next(shards)
    width = first.shape[1]
    totals = {partition: np.zeros((partition.buckets, width)) for partition in partitions}
    done = 0
    for shard in chain([first], shards):
        for partition, sums in totals.items():
            buckets = partition.bucket_of_row[done : done + len(shard)]
            cells = np.add.outer(buckets * width, np.arange(width))
            np.add.at(sums.ravel(), cells.ravel(), shard.ravel())  # It is quick only in one dimension.
        done += len(shard)
    return {name: sums[span] for partition, sums in totals.items() for name, span in partition.spans.items()}


def _buckets(rows: np.ndarray, ids: pa.Array, groups: pa.Array | None) -> np.ndarray:
    if groups is not None:
        return bootstrap.assign_groups(groups.take(arrow_of(rows)))
    return bootstrap.assign(len(rows), ids.take(arrow_of(rows)))
