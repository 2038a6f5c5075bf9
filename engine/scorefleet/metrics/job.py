"""A metric made ready for one corpus: settled, signed, fitted, and with a name for each of its scores."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from scorefleet.columns import digest
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Fitted, Metric
from scorefleet.metrics.registry import written


class Shown(NamedTuple):
    """One of a metric's scores, or per-row columns, as the results name it."""

    label: str
    score: str
    scale: float = 1.0
    headline: bool = True


@dataclass(frozen=True)
class Job:
    metric: Metric
    definition: str
    """The metric, its version, its options and its model."""
    signature: str
    """The definition, and a hash of the texts that predictions are measured against."""
    fitted: Fitted
    suffix: str
    """Tells this metric's scores from those of the same metric with other options."""

    @cached_property
    def key(self) -> str:
        """All that a stored result depends on, besides its texts."""
        return digest(self.definition, *(part for item in sorted(self.fitted.items()) for part in item))

    def shown(self, names: list[str]) -> list[Shown]:
        return [Shown(name + self.suffix, name, headline=self.metric.is_headline(name)) for name in names]


def _suffix(metric: Metric) -> str:
    chosen = [option.name for option in metric.option_fields() if getattr(metric, option.name) != option.default]
    return ":" + ",".join(f"{name}={written(getattr(metric, name))}" for name in chosen) if chosen else ""


def make_jobs(asked: list[Metric], settled: list[Metric], corpus: Corpus) -> list[Job]:
    """`settled` holds the `asked` metrics with their defaults filled in. Those that come out equal make one job."""
    distinct = dict(zip(settled[::-1], asked[::-1], strict=True))
    names, jobs = Counter(metric.name for metric in distinct), []
    for metric in dict.fromkeys(settled):
        settings = [f"{key}={written(value)}" for key, value in metric.identity().items() if value is not None]
        definition = "|".join([metric.name, f"v{metric.version}", *settings])
        signature = f"{definition}|references={corpus.references_digest[:16]}"
        if metric.reads_sources:
            signature += f"|sources={digest(corpus.sources)[:16]}"
        suffix = _suffix(distinct[metric]) if names[metric.name] > 1 else ""
        jobs.append(Job(metric, definition, signature, metric.fit(corpus), suffix))
    return jobs
