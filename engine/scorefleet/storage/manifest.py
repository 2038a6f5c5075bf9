"""The records of manifest.json: what was scored, from which files, and with what result. They hold no report text."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from scorefleet.errors import InputError
from scorefleet.hashing import digest
from scorefleet.inputs.corpus import IDS, SOURCES, Corpus
from scorefleet.metrics.base import Metric
from scorefleet.metrics.job import Shown
from scorefleet.metrics.registry import metric_class
from scorefleet.stats.result import Parts, Record, Scored
from scorefleet.storage.folder import free_path

FORMAT = 2


class Swept(NamedTuple):
    """What a sweep knew of a checkpoint when it read it. While that holds, it is not read again."""

    settings: str
    """A hash of the metrics, the options and the state of the references."""
    state: list[list[int]]
    address: str


def _without_notes(signature: str) -> str:
    """Less what decides no number, and what an earlier release did not say of the same model."""
    return "|".join(part for part in signature.split("|") if not part.startswith("published="))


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
    scores: dict[str, list[float | None]]
    """By label: the value, and the two ends of its interval."""
    shards: str | None = None
    """The key, in the store, of the list of its shards' keys. Format 1 kept none."""

    def __post_init__(self) -> None:
        self.shown = [Shown(*each) for each in self.shown]
        self.columns = [Shown(*each) for each in self.columns]

    @classmethod
    def of(cls, scored: Scored, number: int, system: str, shards: str) -> "MetricEntry":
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
            shards=shards,
        )

    @property
    def definition(self) -> str:
        """Scores can be compared where this is equal."""
        return _without_notes(self.signature)

    def value(self, label: str) -> float | None:
        value, _, _ = self.scores[label]
        return value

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
    swept: Swept | None = None
    folder: str = ""
    """Where its rows/ and buckets/ are: that of its test set, unless format 1 wrote them."""
    parts: Parts | None = None
    """Where workers wrote its rows, which are then a folder."""
    hashed_whole: bool = False
    """As its corpus was."""

    def __post_init__(self) -> None:
        self.metrics = [MetricEntry(**each) if isinstance(each, dict) else each for each in self.metrics]
        self.swept = Swept(*self.swept) if self.swept else None
        self.parts = Parts(*self.parts) if self.parts else None

    @property
    def texts(self) -> str:
        return self.predictions + self.references

    @property
    def path(self) -> str | None:
        return path_of(self.inputs)

    @property
    def input_paths(self) -> list[str]:
        """Of all the files that it was scored with."""
        records = [self.inputs.get("predictions"), self.inputs.get("sources"), *self.inputs.get("references", [])]
        paths = [record["path"] for record in records if record]
        return [*paths, *filter(None, [self.inputs.get("options", {}).get("metadata")])]


def path_of(origin: dict[str, Any]) -> str | None:
    """That of a system's predictions, unless they came from memory."""
    return (origin.get("predictions") or {}).get("path")


def references_digest(corpus: Corpus) -> str:
    others = (corpus.hash_of(name) if name in corpus.columns else "" for name in (IDS, SOURCES))
    return digest(corpus.references_digest, *others)


@dataclass
class TestSet:
    """The systems that were scored against the same references."""

    folder: str = ""
    """What the paths of its tables start with. The first test set's start with nothing."""
    systems: dict[str, SystemEntry] = field(default_factory=dict)
    current: list[str] = field(default_factory=list)
    """If a sweep wrote last, the signatures that it scored with. A deleted checkpoint may have older ones."""

    def __post_init__(self) -> None:
        self.systems = {
            name: SystemEntry(**entry) if isinstance(entry, dict) else entry for name, entry in self.systems.items()
        }

    def is_current(self, system: str) -> bool:
        return {metric.definition for metric in self.systems[system].metrics} >= set(map(_without_notes, self.current))

    def default_baseline(self) -> str:
        return max(self.systems, key=self.is_current)

    def headlines(self) -> list[str]:
        metrics = (metric for entry in self.systems.values() for metric in entry.metrics)
        return list(dict.fromkeys(shown.label for metric in metrics for shown in metric.shown if shown.headline))


@dataclass
class Broken:
    """A checkpoint that a sweep could not read. Having no rows, it belongs to no test set."""

    name: str
    error: str
    swept: Swept
    sweep: str = ""
    """Tells apart the sweeps of several test sets, which each clear their own marks."""

    def __post_init__(self) -> None:
        self.swept = Swept(*self.swept)


@dataclass
class Manifest:
    scorefleet_format: int = FORMAT
    test_sets: dict[str, TestSet] = field(default_factory=dict)
    broken: list[Broken] = field(default_factory=list)
    format_1_results: str | None = None
    """The key of the list of all results that format 1 left. Any may be in use while a metric lacks its `shards`."""

    def __post_init__(self) -> None:
        self.test_sets = {
            name: TestSet(**each) if isinstance(each, dict) else each for name, each in self.test_sets.items()
        }
        self.broken = [Broken(**mark) if isinstance(mark, dict) else mark for mark in self.broken]

    def add_test_set(self, name: str) -> TestSet:
        """Unless it is there."""
        if name not in self.test_sets:
            taken = {test_set.folder.casefold() for test_set in self.test_sets.values()}
            folder = free_path("test-sets/{}/", name.replace("/", "-"), taken, name) if self.test_sets else ""
            self.test_sets[name] = TestSet(folder)
        return self.test_sets[name]

    def chosen(self, name: str | None) -> dict[str, TestSet]:
        """The test set of this name, or else all."""
        if name is None:
            return self.test_sets
        if name not in self.test_sets:
            raise InputError(f"There is no test set {name!r}. Give --test-set one of {', '.join(self.test_sets)}.")
        return {name: self.test_sets[name]}

    def entries(self) -> list[SystemEntry]:
        return [entry for test_set in self.test_sets.values() for entry in test_set.systems.values()]

    def records(self) -> list[Record]:
        return [
            {"system": system, "score": label, "value": value, "low": low, "high": high}
            | {"rows": entry.rows, "signature": metric.signature, "test_set": name}
            for name, test_set in self.test_sets.items()
            for system, entry in test_set.systems.items()
            for metric in entry.metrics
            for label, (value, low, high) in metric.scores.items()
        ]
