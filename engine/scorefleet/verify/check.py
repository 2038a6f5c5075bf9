"""Compares a sample of a run's stored rows with what the official packages give."""

import contextlib
import logging
import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.errors import InputError
from scorefleet.inputs.reload import reload
from scorefleet.metrics.base import Context, Tolerance, defines
from scorefleet.metrics.job import definition
from scorefleet.metrics.registry import all_metrics, metric_class
from scorefleet.storage.manifest import Manifest, MetricEntry, SystemEntry
from scorefleet.storage.rereading import rereadable_systems, scored_texts
from scorefleet.storage.run_dir import RunDir
from scorefleet.verify.asking import Case, NoAnswer, official_columns

log = logging.getLogger(__name__)


class Check(NamedTuple):
    metric: str
    rows: int
    gap: float = 0.0
    tolerance: float = 0.0
    where: str = ""
    problem: str = ""

    @property
    def verdict(self) -> str:
        if self.problem:
            return "not checked"
        return "agrees" if self.gap <= self.tolerance else "DIFFERS"


class _Sample(NamedTuple):
    """Some rows of one system, for one metric."""

    system: str
    entry: SystemEntry
    metric: MetricEntry
    rows: np.ndarray
    texts: Case


def check_run(run: RunDir, rows: int, python: str, seed: int, test_set: str | None = None) -> list[Check]:
    """One check for each metric and test set, over all the systems that have it."""

    def check_state(manifest: Manifest) -> list[Check]:
        return _check_systems(run, rereadable_systems(manifest, test_set), rows, python, seed)

    return run.read(check_state)


def _check_systems(run: RunDir, systems: dict[str, SystemEntry], rows: int, python: str, seed: int) -> list[Check]:
    samples: dict[str, list[_Sample]] = defaultdict(list)
    fitted_on: dict[str, pa.Array] = {}
    names = {metric.name for entry in systems.values() for metric in entry.metrics}
    unchecked = sorted(name for name in names if not _has_official_package(name))
    if len(unchecked) == len(names):
        raise InputError(f"There is no official package for {', '.join(unchecked)}, so nothing can be checked.")
    if unchecked:
        log.warning("Not checked, for having no official package: %s.", ", ".join(unchecked))

    for system, entry in systems.items():
        corpus = reload(system, entry.inputs)
        chosen = np.sort(np.random.default_rng(seed).choice(entry.rows, min(rows, entry.rows), replace=False))
        for metric in (metric for metric in entry.metrics if metric.name not in unchecked):
            texts = scored_texts(corpus, metric)
            case = Case(
                texts.systems[system].take(chosen).to_pylist(),
                texts.references.take(chosen).to_pylist(),
                None if texts.sources is None else texts.sources.take(chosen).to_pylist(),
            )
            samples[metric.signature].append(_Sample(system, entry, metric, chosen, case))
            if metric.metric().is_fitted:
                fitted_on[metric.signature] = texts.references
    return [_check(run, samples[signature], fitted_on.get(signature), python) for signature in samples]


def _has_official_package(name: str) -> bool:
    return name in all_metrics() and defines(metric_class(name), "official")


def _check(run: RunDir, samples: list[_Sample], fitted_on: pa.Array | None, python: str) -> Check:
    stored = samples[0].metric
    check = Check(stored.name, sum(len(sample.rows) for sample in samples))
    if "|fit=" in stored.signature:
        return check._replace(problem="it was fitted on other references, which the official package cannot be.")
    with contextlib.chdir(stored.directory if Path(stored.directory).is_dir() else "."):
        metric = stored.metric().resolve(Context())
    if not stored.signature.startswith(definition(metric) + "|"):
        return check._replace(problem="its model or its definition has changed since. Score it again.")
    all_references = [] if fitted_on is None else fitted_on.to_pylist()
    try:
        answers = official_columns(metric, [sample.texts for sample in samples], all_references, python)
    except NoAnswer as error:
        return check._replace(problem=str(error))

    checks = []
    for sample, official in zip(samples, answers, strict=True):
        ours = run.tables.rows(sample.entry, sample.metric).take(sample.rows)
        for column in sample.metric.columns:
            if all(value is None for value in official.get(column.score, [])):
                continue
            values = ours[column.label].to_pylist()
            gap, limit = _gap(values, official[column.score], column.scale, metric.tolerance(column.score))
            checks.append(check._replace(gap=gap, tolerance=limit, where=f"{sample.system}: {column.label}"))
    if not checks:
        return check._replace(problem="the official package gave none of its scores for these rows.")
    return max(checks, key=_share_of_tolerance)


def _share_of_tolerance(check: Check) -> float:
    if not check.tolerance:
        return math.inf if check.gap else 0
    return check.gap / check.tolerance


def _gap(stored: list[Any], official: list[Any], scale: float, tolerance: Tolerance) -> tuple[float, float]:
    """The gap, on the metric's own scale, and its limit. A row for which the package has no value has no gap."""
    if isinstance(official[0], str):
        gaps = np.not_equal(stored, official).astype(np.float64)
    else:
        expected = np.array(official, np.float64)
        gaps = np.array(stored, np.float64) / scale - expected
        if tolerance.relative:
            gaps /= np.fmax(np.abs(expected), 1e-300)
        gaps[np.isnan(gaps)] = np.inf
        gaps[[value is None for value in official]] = 0
    if tolerance.of_mean:
        return abs(gaps.mean()), max(tolerance.limit, 2 / len(gaps))
    return np.abs(gaps).max(), tolerance.limit
