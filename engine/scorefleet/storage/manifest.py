"""The records of manifest.json: what was scored, from which files, and with what result. They hold no report text."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scorefleet.hashing import digest
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Metric
from scorefleet.metrics.job import Shown
from scorefleet.metrics.registry import metric_class
from scorefleet.stats.result import Record, Scored

FORMAT = 1


@dataclass
class MetricEntry:
    name: str
    options: dict[str, Any]
    directory: str
    """What any relative path among the options is relative to."""
    cleaning: list[str]
    signature: str
    key: str
    pairs_per_second: float | None
    shown: list[Shown]
    columns: list[Shown]
    """Those of the per-row file."""
    scores: dict[str, list[float]]
    """By label: the value, and the two ends of its interval."""

    def __post_init__(self) -> None:
        self.shown, self.columns = ([Shown(*each) for each in listed] for listed in (self.shown, self.columns))

    @classmethod
    def of(cls, scored: Scored, number: int, system: str) -> "MetricEntry":
        result = scored.result
        job = result.jobs[number]
        return cls(
            name=job.metric.name,
            options=job.metric.options,
            directory=str(Path.cwd()),
            cleaning=list(job.cleaning),
            signature=job.signature,
            key=scored.work[number].key,
            pairs_per_second=result.tally.pairs_per_second(number),
            shown=job.shown(result.values_of(number, system)),
            columns=result.columns_of(number),
            scores={r["score"]: [r["value"], r["low"], r["high"]] for r in result.records_of(number, system)},
        )

    def metric(self) -> Metric:
        """Without its model, which turning sums into scores does not need."""
        return metric_class(self.name)(**self.options)


@dataclass
class SystemEntry:
    file: str
    """Its name under rows/ and buckets/."""
    rows: int
    inputs: dict[str, Any]
    predictions: str
    references: str
    """A hash of the references, with the ids and sources."""
    counts: dict[str, float]
    metrics: list[MetricEntry]
    swept: list[Any] | None = None
    """When a sweep read it: a hash of the settings, and the file's state and address."""

    def __post_init__(self) -> None:
        self.metrics = [MetricEntry(**each) if isinstance(each, dict) else each for each in self.metrics]

    @property
    def texts(self) -> str:
        return self.predictions + self.references

    @property
    def path(self) -> str | None:
        return (self.inputs.get("predictions") or {}).get("path")


def references_digest(corpus: Corpus) -> str:
    return digest(corpus.references_digest, *("" if side is None else side for side in (corpus.ids, corpus.sources)))


@dataclass
class Manifest:
    scorefleet_format: int = FORMAT
    systems: dict[str, SystemEntry] = field(default_factory=dict)
    broken: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The checkpoints that a sweep could not read: the `error`, and `swept` as for a system."""
    current: list[str] = field(default_factory=list)
    """If a sweep wrote last, the signatures that it scored with. A deleted checkpoint may have older ones."""

    def __post_init__(self) -> None:
        self.systems = {name: SystemEntry(**e) if isinstance(e, dict) else e for name, e in self.systems.items()}

    def records(self) -> list[Record]:
        return [
            {"system": system, "score": label, "value": value, "low": low, "high": high}
            | {"rows": entry.rows, "signature": metric.signature}
            for system, entry in self.systems.items()
            for metric in entry.metrics
            for label, (value, low, high) in metric.scores.items()
        ]

    def is_current(self, system: str) -> bool:
        return {metric.signature for metric in self.systems[system].metrics} >= set(self.current)

    def headlines(self) -> list[str]:
        metrics = (metric for entry in self.systems.values() for metric in entry.metrics)
        return list(dict.fromkeys(shown.label for metric in metrics for shown in metric.shown if shown.headline))
