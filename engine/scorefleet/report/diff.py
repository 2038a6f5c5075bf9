"""Two systems row by row: where the second lost and gained, and which findings each missed and invented."""

import logging
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.errors import InputError
from scorefleet.metrics.clinical.chexbert import FINDINGS
from scorefleet.report import findings
from scorefleet.report.formats import some_names
from scorefleet.report.question import headlines
from scorefleet.report.ranking import order_of, primary_score
from scorefleet.stats.result import Record
from scorefleet.storage.manifest import Manifest, MetricEntry, SystemEntry
from scorefleet.storage.run_dir import RunDir

log = logging.getLogger(__name__)

_TIE = 1e-9


class Pair(NamedTuple):
    """The systems A and B of one test set."""

    test_set: str
    names: tuple[str, str]
    entries: tuple[SystemEntry, SystemEntry]

    def shared(self, *kinds: str) -> list[tuple[MetricEntry, MetricEntry]]:
        """The metrics that both have with the same definition: all, or those of these names."""
        first, second = (entry.metrics for entry in self.entries)
        alike = [(ours, theirs) for ours in first for theirs in second if ours.definition == theirs.definition]
        return [metrics for metrics in alike if not kinds or metrics[0].name in kinds]


class Diff(NamedTuple):
    pair: Pair
    metric: MetricEntry
    label: str
    higher_is_better: bool
    values: list[float | None]
    """A's and B's, over all the rows."""
    counts: dict[str, int]
    """The rows on which B is worse, better and the same, and those without a score."""
    rows: np.ndarray
    """The places of the rows that are shown."""
    records: list[Record]
    """One for each of those, B's largest loss first."""
    by_finding: list[Record]
    """Empty without CheXbert."""


def find_pair(manifest: Manifest, first: str, second: str, test_set: str | None) -> Pair:
    test_sets = manifest.chosen(test_set)
    systems = dict.fromkeys(system for each in test_sets.values() for system in each.systems)
    for system in (first, second):
        if system not in systems:
            raise InputError(f"There is no system {system!r}. Name two of {some_names(systems)}.")
    having = [name for name, each in test_sets.items() if {first, second} <= each.systems.keys()]
    if not having:
        raise InputError(f"No test set has both {first} and {second}. Score them against the same references.")
    name, *others = having
    if others:
        log.info("This is the test set %s. --test-set chooses another: %s.", name, some_names(others))
    entries = test_sets[name].systems[first], test_sets[name].systems[second]
    if entries[0].references != entries[1].references:
        raise InputError(f"{first} and {second} were scored on other rows. Score them together.")
    return Pair(name, (first, second), entries)


def diff(run: RunDir, manifest: Manifest, pair: Pair, label: str | None, top: int) -> Diff:
    if label is None:
        label = _usual_score(manifest, pair)
    metrics = _metrics_with(pair, label)
    _, base, sign = order_of(metrics[0], label)
    if base.label != label:
        log.info("A row has no %s, so these are %s.", label, base.label)
        label = base.label
    if not any(column.label == label for column in metrics[0].columns):
        by_row = [column.label for column in metrics[0].columns if column.label in metrics[0].scores]
        raise InputError(f"{label} has no value for a row. Give --score one of {', '.join(by_row)}.")
    a, b = (_row_scores(run, entry, metric, label) for entry, metric in zip(pair.entries, metrics, strict=True))
    gains = sign * (b - a)
    worse = np.flatnonzero(gains < -_TIE)
    better = np.flatnonzero(gains > _TIE)
    counts = {"worse": len(worse), "better": len(better), "the same": int(np.count_nonzero(np.abs(gains) <= _TIE))}
    counts["without a score"] = len(gains) - sum(counts.values())
    losses = worse[np.argsort(gains[worse], kind="stable")[:top]]
    wins = better[np.argsort(-gains[better], kind="stable")[:top]]
    rows = np.concatenate([losses, wins[::-1]])

    ids = run.tables.ids(pair.entries[0])
    records: list[Record] = [
        {"id": ids[row].as_py(), "a": a[row].item(), "b": b[row].item(), "difference": (b[row] - a[row]).item()}
        | {"score": label, "change": "better" if gains[row] > 0 else "worse"}
        for row in rows.tolist()
    ]
    by_finding = _explain(run, pair, metrics[0], rows, records)
    values = [metric.value(label) for metric in metrics]
    return Diff(pair, metrics[0], label, sign > 0, values, counts, rows, records, by_finding)


def _usual_score(manifest: Manifest, pair: Pair) -> str:
    in_both = {label for ours, theirs in pair.shared() for label in ours.scores.keys() & theirs.scores.keys()}
    labels = [label for label in headlines(manifest.test_sets[pair.test_set], pair.names[0]) if label in in_both]
    if not labels:
        raise InputError(f"{' and '.join(pair.names)} have no main score with the same settings. Score them alike.")
    return primary_score(pair.entries[0], labels)


def _metrics_with(pair: Pair, label: str) -> tuple[MetricEntry, MetricEntry]:
    for name, entry in zip(pair.names, pair.entries, strict=True):
        if not any(label in metric.scores for metric in entry.metrics):
            main = [shown.label for metric in entry.metrics for shown in metric.shown if shown.headline]
            raise InputError(f"{name} has no score {label}. Its main ones are {', '.join(main)}.")
    for metrics in pair.shared():
        if all(label in metric.scores for metric in metrics):
            return metrics
    raise InputError(f"{' and '.join(pair.names)} have {label} with other settings. Score them alike.")


def _row_scores(run: RunDir, entry: SystemEntry, metric: MetricEntry, label: str) -> np.ndarray:
    return np.from_dlpack(run.tables.row_columns(entry, metric, [label])[label].cast(pa.float64()).combine_chunks())


def _explain(run: RunDir, pair: Pair, scored: MetricEntry, rows: np.ndarray, records: list[Record]) -> list[Record]:
    """Adds each row's findings to its record, and returns the counts over all rows."""
    shared = pair.shared("chexbert")
    if not shared:
        return []
    metrics = max(shared, key=lambda each: each[0].definition == scored.definition)
    expected = findings.present(run, pair.entries[0], metrics[0], "reference")
    errors = {}
    for side, entry, metric in zip("ab", pair.entries, metrics, strict=True):
        predicted = findings.present(run, entry, metric, "prediction")
        errors[f"{side}_missed"] = expected & ~predicted
        errors[f"{side}_invented"] = predicted & ~expected
    for row, record in zip(rows, records, strict=True):
        record.update({kind: [FINDINGS[place] for place in np.flatnonzero(each[row])] for kind, each in errors.items()})
    counts = {kind: each.sum(axis=0).tolist() for kind, each in ({"references": expected} | errors).items()}
    by_finding = [
        {"finding": finding} | {kind: each[place] for kind, each in counts.items()}
        for place, finding in enumerate(FINDINGS)
    ]
    return sorted(by_finding, key=_fewer_errors)


def _fewer_errors(counts: Record) -> int:
    """How many fewer B has than A."""
    return counts["a_missed"] + counts["a_invented"] - counts["b_missed"] - counts["b_invented"]
