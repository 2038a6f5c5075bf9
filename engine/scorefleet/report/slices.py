"""The sums that a comparison resamples: those that a run stores, or new ones by group and within slices."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import mask_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import blank
from scorefleet.inputs.names import kind_of, matching
from scorefleet.inputs.reload import reference_column, reload
from scorefleet.stats import bootstrap
from scorefleet.storage.manifest import MetricEntry, TestSet
from scorefleet.storage.rereading import row_statistics
from scorefleet.storage.run_dir import RunDir

_MOST_SLICES = 100
_LONGEST_SLICE_NAME = 40

Needed = dict[str, dict[str, MetricEntry]]
"""By system and the metric's definition."""


class Sums(NamedTuple):
    """The rows in each bucket, and by the metric's definition and the system the sums of their statistics."""

    rows: np.ndarray
    statistics: dict[tuple[str, str], np.ndarray]


def stored_sums(run: RunDir, test_set: TestSet, needed: Needed) -> Sums:
    statistics: dict[tuple[str, str], np.ndarray] = {}
    for system, metrics in needed.items():
        rows, sums = run.tables.bucket_sums(test_set.systems[system], list(metrics.values()))
        statistics |= {(definition, system): each for definition, each in zip(metrics, sums, strict=True)}
    return Sums(rows, statistics)


def sums_from_rows(
    run: RunDir, test_set: TestSet, needed: Needed, baseline: str, group: str | None, by: str | None
) -> dict[str | None, Sums]:
    entry = test_set.systems[baseline]
    texts = [entry.inputs.get("options", {}).get(f"{role}_column") for role in ("reference", "prediction", "source")]
    if by and (kind_of(by) not in (None, "id", "split", "source") or any(matching([by], name) for name in texts)):
        raise InputError(f"{by} holds the texts themselves, and --by shows its values. Name a column such as the site.")
    groups = _groups(reference_column(entry.inputs, group), group) if group else None
    ids = reload(baseline, entry.inputs).ids
    members: dict[str | None, np.ndarray] = {None: np.arange(entry.rows)}
    if by:
        members |= _slices(reference_column(entry.inputs, by), by)
    assigned = {name: _buckets(rows, ids, groups) for name, rows in members.items()}
    slices = {name: Sums(np.bincount(numbers).astype(np.float64), {}) for name, numbers in assigned.items()}
    for system, metrics in needed.items():
        corpus = reload(system, test_set.systems[system].inputs)
        for definition, metric in metrics.items():
            statistics = row_statistics(run, corpus, metric)
            for name, rows in members.items():
                slices[name].statistics[definition, system] = bootstrap.sum_by(assigned[name], statistics[rows])
    return slices


def _buckets(rows: np.ndarray, ids: pa.Array | None, groups: pa.Array | None) -> np.ndarray:
    if groups is not None:
        return bootstrap.assign_groups(groups.take(rows))
    return bootstrap.assign(len(rows), None if ids is None else ids.take(rows))


def _groups(column: pa.Array, name: str) -> pa.Array:
    unknown = blank(column)
    if unknown.any():
        raise InputError(f"Row {unknown.argmax() + 1} of the references has no {name}. Give every row one.")
    return column


def _slices(column: pa.Array, name: str) -> dict[str | None, np.ndarray]:
    values = column.unique()
    # The values are shown, so a column of reports must not pass for one of sites.
    if len(values) > _MOST_SLICES or pc.max(pc.utf8_length(values)).as_py() > _LONGEST_SLICE_NAME:
        limits = f"at most {_MOST_SLICES} values of up to {_LONGEST_SLICE_NAME} characters"
        raise InputError(f"--by takes a column of {limits}, and {name} is not one. Add a coarser column.")
    return {value: np.flatnonzero(mask_of(pc.equal(column, value))) for value in sorted(values.to_pylist())}
