"""The steps of a `Scorer` one by one, for callers that want rows' statistics and no result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scorefleet.api.scoring import Metrics, Scorer
from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics import plugins
from scorefleet.metrics.base import Metric
from scorefleet.metrics.job import Fit, FittedJob, Resolved
from scorefleet.stats.tally import Tally

SYSTEM = "predictions"
NO_FIT = Fit({}, "")


class RowScorer(Scorer):
    """Its corpora have the one system `SYSTEM`."""

    def __init__(self, metrics: Metrics, **options: Any) -> None:
        super().__init__(metrics, **options)
        self._is_checked = False

    @property
    def fit_digests(self) -> list[str]:
        return [corpus.references_digest for corpus in self.fit_on or ()]

    def lacks_fit(self, metric: Metric) -> bool:
        return metric.is_fitted and not self.fit_on

    def require_fits(self, otherwise: str) -> None:
        for request in self.requests:
            if self.lacks_fit(request.metric):
                raise InputError(
                    f"{request.metric.name} weighs words by how many references hold them, and {otherwise}. "
                    "Give fit_on= (--fit-on FILE for a command) the training references."
                )

    def resolved(self, cleaned: Corpus) -> list[Resolved]:
        """Each request, ready for these texts. One that lacks a fit has `NO_FIT`.

        Whether the defaults suit the references' script is judged on the first texts alone. Otherwise one small batch
        in another script would stop a long run.
        """
        corpora = self.corpora(cleaned)
        if not self._is_checked:
            _check([request.metric for request in self.requests], corpora)
        with self.workers.lock:
            resolved = self.resolve_for(corpora)
        _check([each.metric for each in resolved], corpora)
        self._is_checked = True
        return [each if each.fit else each._replace(fit=NO_FIT) for each in resolved]

    def statistics(self, jobs: list[FittedJob]) -> list[np.ndarray]:
        """[rows, statistics] for each job."""
        if not jobs:
            return []
        corpus = jobs[0].corpus
        tally = Tally(len(corpus), corpus.ids, keep_rows=True)
        with self.workers.lock:
            self.run_jobs(jobs, tally)
        assert tally.rows is not None
        return [tally.rows[number, SYSTEM] for number in range(len(jobs))]


def _check(metrics: Sequence[Metric], corpora: list[Corpus]) -> None:
    for metric, corpus in zip(metrics, corpora, strict=True):
        with plugins.redacted(metric):
            metric.check(corpus)
