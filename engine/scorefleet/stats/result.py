"""What scoring returns. Tables and intervals are made when first asked for, so that one number comes quickly."""

from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.describe import describe
from scorefleet.metrics.base import Scores
from scorefleet.metrics.job import Job
from scorefleet.stats import bootstrap
from scorefleet.stats.rows import Statistics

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
_BLOCK_ROWS = 1 << 18

Record = dict[str, Any]
T = TypeVar("T")


def _kept(method: Callable[..., T]) -> Callable[..., T]:
    """As functools.cache, but the values end with the result and do not keep it alive."""

    @wraps(method)
    def remembering(result: "Result", *arguments: Any) -> T:
        if (key := (method, *arguments)) not in result._kept:
            result._kept[key] = method(result, *arguments)
        return result._kept[key]

    return remembering


class Result:
    def __init__(self, corpus: Corpus, jobs: list[Job], statistics: Statistics, cleaning: tuple[str, ...]) -> None:
        """`corpus` is as it was read, and `cleaning` what was done to it before scoring."""
        self.corpus, self.jobs, self.statistics, self.cleaning = corpus, jobs, statistics, cleaning
        self.systems = list(corpus.systems)
        self._kept: dict[tuple[Any, ...], Any] = {}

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
        shown = (job.shown(self.totals(n, self.systems[0])) for n, job in enumerate(self.jobs))
        return [score.label for scores in shown for score in scores if score.headline]

    @cached_property
    def records(self) -> list[Record]:
        """The rows of `summary`."""
        return [record for s in self.systems for job in range(len(self.jobs)) for record in self.records_of(job, s)]

    @cached_property
    def summary(self) -> pa.Table:
        """A record for each system and score, with its 95% interval and its signature."""
        return pa.Table.from_pylist(self.records, SUMMARY)

    @_kept
    def records_of(self, number: int, system: str) -> list[Record]:
        job, weights = self.jobs[number], bootstrap.resamples(len(self.bucket_rows))
        drawn = job.labelled(job.metric.scores(weights @ self.bucket_sums(number, system), self._drawn_rows))
        ends, rows = bootstrap.interval(np.array(list(drawn.values()))).T.tolist(), len(self.corpus)
        values = ((system, s, self[system, s], *pair, rows, job.signature) for s, pair in zip(drawn, ends, strict=True))
        return [dict(zip(SUMMARY.names, record, strict=True)) for record in values]

    @cached_property
    def rows(self) -> pa.Table:
        """`system`, `id` and a column a score: each system's rows in the references' order."""
        blocks = ((system, block) for system in self.systems for block in self.row_blocks(system))
        return pa.concat_tables(block.add_column(0, "system", pa.repeat(s, len(block))) for s, block in blocks)

    def row_blocks(self, system: str) -> Iterator[pa.Table]:
        """Where no input had ids, a row's id is its number, from 1."""
        for start in range(0, len(self.corpus), _BLOCK_ROWS):
            rows = slice(start, min(start + _BLOCK_ROWS, len(self.corpus)))
            ids = pa.array(np.arange(start, rows.stop) + 1) if self.corpus.ids is None else self.corpus.ids[rows]
            columns = {"id": pa.concat_arrays([ids]).cast(pa.string())}
            for number, job in enumerate(self.jobs):
                columns |= job.labelled(job.metric.row_columns(self.statistics.of(number, system)[rows]))
            yield pa.table(columns)

    @_kept
    def counts(self, system: str) -> dict[str, float]:
        """What can make a system's scores misleading, such as empty, truncated or repeated predictions."""
        counts = describe(self.corpus, system)
        for number, job in enumerate(self.jobs):
            found = job.metric.counts(self._sum(number, system))
            counts |= {f"{what} by {job.metric.name}{job.suffix}": count for what, count in found.items()}
        return counts

    @cached_property
    def bucket_rows(self) -> np.ndarray:
        return np.bincount(self._buckets).astype(np.float64)

    @_kept
    def bucket_sums(self, job: int, system: str) -> np.ndarray:
        return bootstrap.sum_by(self._buckets, self.statistics.of(job, system))

    def totals(self, job: int, system: str) -> Scores:
        return self.jobs[job].metric.scores(self._sum(job, system)[None], np.array([float(len(self.corpus))]))

    @cached_property
    def _drawn_rows(self) -> np.ndarray:
        return bootstrap.resamples(len(self.bucket_rows)) @ self.bucket_rows

    @cached_property
    def _buckets(self) -> np.ndarray:
        return bootstrap.assign(len(self.corpus), self.corpus.ids)

    @_kept
    def _sum(self, job: int, system: str) -> np.ndarray:
        return self.statistics.of(job, system).sum(axis=0)

    @cached_property
    def _values(self) -> dict[str, dict[str, float]]:
        return {
            system: {
                label: float(value[0])
                for number, job in enumerate(self.jobs)
                for label, value in job.labelled(self.totals(number, system)).items()
            }
            for system in self.systems
        }
