"""The sums that a comparison resamples: those that a run stores, or new ones by group and within slices."""

from collections import defaultdict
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
from scorefleet.storage.manifest import Manifest, MetricEntry
from scorefleet.storage.rereading import row_statistics
from scorefleet.storage.run_dir import RunDir

_MOST_SLICES, _LONGEST_SLICE_NAME = 100, 40


class Sums(NamedTuple):
    """The rows in each bucket, and by metric and system the sums of their statistics."""

    rows: np.ndarray
    statistics: dict[tuple[str, str], np.ndarray]


def stored_sums(run: RunDir, manifest: Manifest, needed: dict[tuple[str, str], MetricEntry]) -> Sums:
    found = {key: run.tables.bucket_sums(manifest.systems[key[1]], metric) for key, metric in needed.items()}
    return Sums(next(iter(found.values()))[0], {key: sums for key, (_, sums) in found.items()})


def sums_from_rows(
    run: RunDir,
    manifest: Manifest,
    needed: dict[tuple[str, str], MetricEntry],
    baseline: str,
    group: str | None,
    by: str | None,
) -> dict[str | None, Sums]:
    entry = manifest.systems[baseline]
    texts = [entry.inputs.get("options", {}).get(f"{role}_column") for role in ("reference", "prediction", "source")]
    if by and (kind_of(by) not in (None, "id", "split", "source") or any(matching([by], name) for name in texts)):
        raise InputError(f"{by} holds the texts themselves, and --by shows its values. Name a column such as the site.")
    groups, ids = reference_column(entry.inputs, group) if group else None, reload(baseline, entry.inputs).ids
    if groups is not None and (unknown := blank(groups)).any():
        raise InputError(f"Row {unknown.argmax() + 1} of the references has no {group}. Give every row one.")
    members = {None: np.arange(entry.rows)} | (_slices(reference_column(entry.inputs, by), by) if by else {})
    assigned = {
        name: bootstrap.assign_groups(groups.take(rows))
        if groups
        else bootstrap.assign(len(rows), ids and ids.take(rows))
        for name, rows in members.items()
    }
    slices = {name: Sums(np.bincount(numbers).astype(np.float64), {}) for name, numbers in assigned.items()}
    by_system = defaultdict(list)
    for (_, system), metric in needed.items():
        by_system[system].append(metric)
    for system, metrics in by_system.items():
        corpus = reload(system, manifest.systems[system].inputs)
        for metric in metrics:
            statistics = row_statistics(run, corpus, metric)
            for name, rows in members.items():
                slices[name].statistics[metric.signature, system] = bootstrap.sum_by(assigned[name], statistics[rows])
    return slices


def _slices(column: pa.Array, name: str) -> dict[str | None, np.ndarray]:
    values = column.unique()
    # The values are shown, so a column of reports must not pass for one of sites.
    if len(values) > _MOST_SLICES or pc.max(pc.utf8_length(values)).as_py() > _LONGEST_SLICE_NAME:
        limits = f"at most {_MOST_SLICES} values of up to {_LONGEST_SLICE_NAME} characters"
        raise InputError(f"--by takes a column of {limits}, and {name} is not one. Add a coarser column.")
    return {value: np.flatnonzero(mask_of(pc.equal(column, value))) for value in sorted(values.to_pylist())}
