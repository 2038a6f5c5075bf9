"""A metric made ready for one corpus: signed, fitted, and with a name for each of its scores."""

import os
import pickle
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scorefleet.errors import InputError
from scorefleet.hashing import digest, file_digest
from scorefleet.inputs.corpus import SOURCES, Corpus
from scorefleet.metrics import plugins
from scorefleet.metrics.base import Fitted, Metric, Scores
from scorefleet.metrics.spec import written


class Shown(NamedTuple):
    """One of a metric's scores, or per-row columns, as the results name it."""

    label: str
    score: str
    scale: float = 1.0
    headline: bool = True


class Request(NamedTuple):
    """A metric as it was asked for: by name, or by a preset, which has labels for its scores."""

    metric: Metric
    labels: tuple[Shown, ...] = ()

    @property
    def score_names(self) -> list[str]:
        labels = {label.score: label.label for label in self.labels}
        return [labels.get(name, name) for name in self.metric.score_names]


def labelled(shown: Iterable[Shown], scores: Scores) -> Scores:
    return {label: scores[score] if scale == 1 else scores[score] * scale for label, score, scale, _ in shown}


@dataclass(frozen=True)
class Job:
    """What a result says of a metric. It holds no text."""

    metric: Metric
    cleaning: tuple[str, ...]
    signature: str
    """The metric's definition, and what the predictions were measured against."""
    labels: tuple[Shown, ...]
    by_name: bool
    """Whether it was asked for outside a preset, so that its scores are shown under their own names."""
    suffix: str
    """Tells this metric's scores from those of the same metric with other options."""

    def shown(self, names: Iterable[str]) -> list[Shown]:
        names = list(names)
        relabelled = set() if self.by_name else {label.score for label in self.labels}
        own = [
            Shown(name + self.suffix, name, headline=self.by_name and self.metric.is_headline(name))
            for name in names
            if name not in relabelled
        ]
        return [label for label in self.labels if label.score in names] + own

    def labelled(self, scores: Scores) -> Scores:
        return labelled(self.shown(scores), scores)


@dataclass(frozen=True)
class FittedJob:
    """A job with the texts that it reads, cleaned, and what it has learnt from them."""

    job: Job
    corpus: Corpus
    fitted: Fitted
    known_key: str | None = None
    """A worker is told it, since a fit can be large."""

    @property
    def metric(self) -> Metric:
        return self.job.metric

    @cached_property
    def key(self) -> str:
        """All that a stored result depends on, besides its texts."""
        if self.known_key:
            return self.known_key
        # What a fit derives from the rest of itself, such as an index, adds nothing.
        names = sorted(name for name in self.fitted if not name.startswith("derived:"))
        fitted = (part for name in names for part in (name, _as_numbers(self.fitted[name])))
        return digest(definition(self.metric), *fitted)


class Resolved(NamedTuple):
    """A request, its metric with the defaults filled in, and the texts as that metric is to see them."""

    request: Request
    metric: Metric
    corpus: Corpus
    fit: "Fit | None" = None
    """Without one, it is fitted on the corpus."""


class Fit(NamedTuple):
    """What a metric has learnt from other references than those that it scores against."""

    fitted: Fitted
    references_digest: str

    @classmethod
    def of(cls, metric: Metric, corpus: Corpus) -> "Fit":
        with plugins.redacted(metric):
            return cls(dict(metric.fit(corpus)), corpus.references_digest)


def definition(metric: Metric) -> str:
    """The metric, its version, its options and its model."""
    settings = [
        f"{key}={written(value)}{_content(value) if metric.code else ''}"
        for key, value in metric.identity().items()
        if value is not None
    ]
    return "|".join([metric.name, f"v{metric.revision}", *settings])


def make_jobs(resolved: Iterable[Resolved], fit_of: Callable[[Metric, Corpus], Fit] = Fit.of) -> list[FittedJob]:
    """Requests that come out equal make one job."""
    by_signature: dict[str, list[Resolved]] = {}
    for each in resolved:
        by_signature.setdefault(_signature(each), []).append(each)
    names = [first.metric.name for first, *_ in by_signature.values()]
    jobs = []
    for signature, alike in by_signature.items():
        request, metric, corpus, fit = alike[0]
        labels = tuple(label for each in alike for label in each.request.labels)
        by_name = not all(each.request.labels for each in alike)
        suffix = _suffix(request.metric, by_name) if names.count(metric.name) > 1 else ""
        fitted, _ = fit or fit_of(metric, corpus)
        jobs.append(FittedJob(Job(metric, corpus.cleaning, signature, labels, by_name, suffix), corpus, fitted))
    _check_labels([fitted.job for fitted in jobs])
    return jobs


def _signature(resolved: Resolved) -> str:
    _, metric, corpus, fit = resolved
    parts = [definition(metric), *metric.signature_notes()]
    if corpus.cleaning:
        parts.append(f"clean={'+'.join(corpus.cleaning)}")
    if fit and fit.fitted:
        parts.append(f"fit={fit.references_digest[:16]}")
    parts.append(f"references={corpus.references_digest[:16]}")
    if metric.reads_sources:
        parts.append(f"sources={digest(corpus.hash_of(SOURCES))[:16]}")
    return "|".join(parts)


def _content(option: object) -> str:
    """A hash of the file that an option names, if it names one."""
    is_file = isinstance(option, str) and os.path.isfile(option)  # noqa: PTH113 (It never raises.)
    return f"@{file_digest(Path(str(option)))[:16]}" if is_file else ""


def _as_numbers(fitted: object) -> np.ndarray:
    plain = isinstance(fitted, np.ndarray) and fitted.dtype.kind in "biuf"
    return np.asarray(fitted) if plain else np.frombuffer(pickle.dumps(fitted), np.uint8)


def _suffix(metric: Metric, by_name: bool) -> str:
    """The options that the user set."""
    chosen = [option.name for option in metric.option_fields() if getattr(metric, option.name) != option.default]
    if chosen:
        return ":" + ",".join(f"{name}={written(getattr(metric, name))}" for name in chosen)
    return "" if by_name else ":preset"


def _check_labels(jobs: list[Job]) -> None:
    if any(job.labels or job.metric.code for job in jobs):  # Our own metrics' names never clash.
        labels = Counter(shown.label for job in jobs for shown in job.shown(job.metric.score_names))
        if repeated := [label for label, count in labels.items() if count > 1]:
            raise InputError(f"Two scores are called {repeated[0]}. Give one of them another name or label.")
