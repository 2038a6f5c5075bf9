"""A metric made ready for one corpus: settled, signed, fitted, and with a name for each of its scores."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from scorefleet.columns import digest
from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Fitted, Metric, Scores
from scorefleet.metrics.registry import written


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
        return digest(definition(self.metric), *(part for item in sorted(self.fitted.items()) for part in item))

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
    settings = [f"{key}={written(value)}" for key, value in metric.identity().items() if value is not None]
    return "|".join([metric.name, f"v{metric.version}", *settings])


def _suffix(metric: Metric) -> str:
    chosen = [option.name for option in metric.option_fields() if getattr(metric, option.name) != option.default]
    return ":" + ",".join(f"{name}={written(getattr(metric, name))}" for name in chosen) if chosen else ""


def make_jobs(requests: list[Request], ready: list[Metric], corpus: Corpus) -> list[Job]:
    """`ready` holds the requests' metrics with their defaults filled in. Those that come out equal make one job."""
    alike: dict[str, tuple[Metric, list[Request]]] = {}
    for request, metric in zip(requests, ready, strict=True):
        alike.setdefault(definition(metric), (metric, []))[1].append(request)
    names, jobs = Counter(metric.name for metric, _ in alike.values()), []
    for metric, asked in alike.values():
        named, by_name = sum((request.labels for request in asked), ()), not all(r.labels for r in asked)
        suffix = (_suffix(asked[0].metric) or ("" if by_name else ":preset")) if names[metric.name] > 1 else ""
        jobs.append(Job(metric, corpus, metric.fit(corpus), named, by_name, suffix))
    if any(job.labels for job in jobs):
        labels = Counter(shown.label for job in jobs for shown in job.shown(job.metric.score_names))
        if repeated := [label for label, count in labels.items() if count > 1]:
            raise InputError(
                f"The preset's label {repeated[0]} is also the name of another score. Choose another label."
            )
    return jobs
