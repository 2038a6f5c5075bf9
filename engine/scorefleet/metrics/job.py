"""A metric made ready for one corpus: settled, signed, fitted, and with a name for each of its scores."""

import os
import pickle
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scorefleet.errors import InputError
from scorefleet.hashing import digest, file_digest
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, Metric, Scores
from scorefleet.metrics.plugins import discreetly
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
    metric: Metric
    corpus: Corpus
    fitted: Fitted
    labels: tuple[Shown, ...]
    by_name: bool
    """Whether it was asked for outside a preset, so that its scores are shown under their own names."""
    suffix: str
    """Tells this metric's scores from those of the same metric with other options."""

    @cached_property
    def signature(self) -> str:
        """The metric's definition, and what the predictions were measured against."""
        corpus = self.corpus
        cleaning = [f"clean={'+'.join(corpus.cleaning)}"] if corpus.cleaning else []
        sources = [f"sources={digest(corpus.sources)[:16]}"] if self.metric.reads_sources else []
        return "|".join([definition(self.metric), *cleaning, f"references={corpus.references_digest[:16]}", *sources])

    @cached_property
    def key(self) -> str:
        """All that a stored result depends on, besides its texts."""
        fitted = (part for name in sorted(self.fitted) for part in (name, _as_numbers(self.fitted[name])))
        return digest(definition(self.metric), *fitted)

    def shown(self, names: Iterable[str]) -> list[Shown]:
        names = list(names)
        taken = set() if self.by_name else {label.score for label in self.labels}
        own = [
            Shown(n + self.suffix, n, 1.0, self.by_name and self.metric.is_headline(n)) for n in names if n not in taken
        ]
        return [label for label in self.labels if label.score in names] + own

    def labelled(self, scores: Scores) -> Scores:
        return labelled(self.shown(scores), scores)


def definition(metric: Metric) -> str:
    """The metric, its version, its options and its model."""
    settings = [
        f"{key}={written(value)}{_content(value) if metric.code else ''}"
        for key, value in metric.identity().items()
        if value is not None
    ]
    return "|".join([metric.name, f"v{metric.revision}", *settings])


def _content(option: object) -> str:
    """A hash of the file that an option names, if it names one."""
    is_file = isinstance(option, str) and os.path.isfile(option)  # noqa: PTH113 (It never raises.)
    return f"@{file_digest(Path(str(option)))[:16]}" if is_file else ""


def _as_numbers(fitted: object) -> np.ndarray:
    plain = isinstance(fitted, np.ndarray) and fitted.dtype.kind in "biuf"
    return np.asarray(fitted) if plain else np.frombuffer(pickle.dumps(fitted), np.uint8)


def _suffix(metric: Metric) -> str:
    chosen = [option.name for option in metric.option_fields() if getattr(metric, option.name) != option.default]
    return ":" + ",".join(f"{name}={written(getattr(metric, name))}" for name in chosen) if chosen else ""


def settled(metric: Metric, corpus: Corpus, context: Context) -> Metric:
    with discreetly(metric):
        metric.check(corpus)
        metric = metric.resolve(context)
    if metric.reads_sources and corpus.sources is None:
        raise InputError(f"{metric.name} needs sources. Add a source column, or give --source FILE.")
    return metric


def make_jobs(requests: list[Request], ready: list[Metric], corpus: Corpus) -> list[Job]:
    """`ready` holds the requests' metrics with their defaults filled in. Those that come out equal make one job."""
    alike: dict[str, tuple[Metric, list[Request]]] = {}
    for request, metric in zip(requests, ready, strict=True):
        alike.setdefault(definition(metric), (metric, []))[1].append(request)
    names, jobs = Counter(metric.name for metric, _ in alike.values()), []
    for metric, asked in alike.values():
        named, by_name = sum((request.labels for request in asked), ()), not all(r.labels for r in asked)
        suffix = (_suffix(asked[0].metric) or ("" if by_name else ":preset")) if names[metric.name] > 1 else ""
        with discreetly(metric):
            jobs.append(Job(metric, corpus, dict(metric.fit(corpus)), named, by_name, suffix))
    if any(job.labels or job.metric.code for job in jobs):
        labels = Counter(shown.label for job in jobs for shown in job.shown(job.metric.score_names))
        if repeated := [label for label, count in labels.items() if count > 1]:
            raise InputError(f"Two scores are called {repeated[0]}. Give one of them another name or label.")
    return jobs
