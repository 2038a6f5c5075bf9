"""What scoring returns. Tables and intervals are made when first asked for, so that one number comes quickly."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.describe import describe
from scorefleet.metrics.base import Scores
from scorefleet.metrics.job import Job
from scorefleet.results import buckets
from scorefleet.results.statistics import Statistics

SUMMARY = pa.schema(
    [
        ("system", pa.string()),
        ("score", pa.string()),
        ("value", pa.float64()),
        ("low", pa.float64()),
        ("high", pa.float64()),
        ("rows", pa.int64()),
        ("signature", pa.string()),
    ]
)


def labelled(job: Job, scores: Scores) -> Scores:
    """A metric's scores under the names and on the scales that they are shown with."""
    shown = job.shown(list(scores))
    return {label: scores[score] if scale == 1 else scores[score] * scale for label, score, scale, _ in shown}


class Result:
    def __init__(self, corpus: Corpus, jobs: list[Job], statistics: Statistics) -> None:
        self.corpus, self.jobs, self.statistics = corpus, jobs, statistics
        self.systems = list(corpus.systems)

    def __getitem__(self, key: str | tuple[str, str]) -> float:
        """`result[score]`, or with several systems `result[system, score]`."""
        if isinstance(key, str):
            if len(self.systems) > 1:
                raise KeyError(f"There are several systems: ask for result[{self.systems[0]!r}, {key!r}].")
            key = self.systems[0], key
        if key[1] not in self._values.get(key[0], {}):
            raise KeyError(f"No {key}. The systems are {self.systems} and the scores {self.scores}.")
        return self._values[key[0]][key[1]]

    def __repr__(self) -> str:
        shown = {system: {score: self[system, score] for score in self.headlines} for system in self.systems}
        return f"Result({shown})"

    @property
    def scores(self) -> list[str]:
        return list(self._values[self.systems[0]])

    @cached_property
    def headlines(self) -> list[str]:
        """The scores that the table shows."""
        shown = (job.shown(list(self.totals(n, self.systems[0]))) for n, job in enumerate(self.jobs))
        return [score.label for scores in shown for score in scores if score.headline]

    @cached_property
    def summary(self) -> pa.Table:
        """A record for each system and score, with its 95% interval and its signature."""
        records, weights = [], buckets.resamples(len(self.bucket_rows))
        drawn_rows = weights @ self.bucket_rows
        for system in self.systems:
            for number, job in enumerate(self.jobs):
                drawn = labelled(job, job.metric.scores(weights @ self.bucket_sums(number, system), drawn_rows))
                for score, ends in zip(drawn, np.quantile(list(drawn.values()), [0.025, 0.975], axis=1).T, strict=True):
                    record = system, score, self[system, score], *ends, len(self.corpus), job.signature
                    records.append(dict(zip(SUMMARY.names, record, strict=True)))
        return pa.Table.from_pylist(records, SUMMARY)

    @cached_property
    def rows(self) -> pa.Table:
        """`system`, `id` and a column a score: each system's rows in the references' order."""
        return pa.concat_tables(
            self.rows_of(system).add_column(0, "system", pa.repeat(system, len(self.corpus))) for system in self.systems
        )

    def rows_of(self, system: str) -> pa.Table:
        columns = {"id": self._ids}
        for number, job in enumerate(self.jobs):
            columns |= labelled(job, job.metric.row_columns(self.statistics.of(number, system)))
        return pa.table(columns)

    def counts(self, system: str) -> dict[str, float]:
        """What can make a system's scores misleading, such as empty or truncated predictions."""
        counts = dict(describe(self.corpus, system))
        for number, job in enumerate(self.jobs):
            found = job.metric.counts(self._sum(number, system))
            counts |= {f"{what} by {job.metric.name}{job.suffix}": count for what, count in found.items()}
        return counts

    @cached_property
    def bucket_rows(self) -> np.ndarray:
        return np.bincount(self._buckets).astype(np.float64)

    def bucket_sums(self, job: int, system: str) -> np.ndarray:
        return buckets.sum_by(self._buckets, self.statistics.of(job, system))

    @cached_property
    def _buckets(self) -> np.ndarray:
        return buckets.assign(len(self.corpus), self.corpus.ids)

    @cached_property
    def _ids(self) -> pa.Array:
        """Where no input had ids, the row numbers from 1."""
        ids = self.corpus.ids
        return (pa.array(np.arange(1, len(self.corpus) + 1)) if ids is None else ids).cast(pa.string())

    def _sum(self, job: int, system: str) -> np.ndarray:
        return self.statistics.of(job, system).sum(axis=0)

    def totals(self, job: int, system: str) -> Scores:
        return self.jobs[job].metric.scores(self._sum(job, system)[None], np.array([float(len(self.corpus))]))

    @cached_property
    def _values(self) -> dict[str, dict[str, float]]:
        return {
            system: {
                label: float(value[0])
                for number, job in enumerate(self.jobs)
                for label, value in labelled(job, self.totals(number, system)).items()
            }
            for system in self.systems
        }
