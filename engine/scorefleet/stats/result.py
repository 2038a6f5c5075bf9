"""What scoring returns. Tables and intervals are made when first asked for, so that one number comes quickly."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of
from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Metric, Scores, inverse
from scorefleet.metrics.job import FittedJob, Job, Shown
from scorefleet.stats import bootstrap
from scorefleet.stats.tally import Tally

SUMMARY = pa.schema(
    [
        ("system", pa.string()),
        ("score", pa.string()),
        ("value", pa.float64()),
        ("low", pa.float64()),
        ("high", pa.float64()),
        ("rows", pa.int64()),
        ("signature", pa.string()),
        ("test_set", pa.string()),
    ]
)
_BLOCK_ROWS = 1 << 18

Record = dict[str, Any]


class Result(Mapping[Any, float]):
    """Scores by name, or with several systems by system and name. It holds ids and numbers, and no text."""

    def __init__(
        self, jobs: list[Job], tally: Tally, counts: dict[str, dict[str, float]], row_numbers: np.ndarray | None = None
    ) -> None:
        """`counts` has those of each system's texts."""
        self.jobs = jobs
        self.tally = tally
        self.systems = list(counts)
        self.size = tally.size
        """The rows of each system."""
        self.test_set: str | None = None
        """Its name. It is set before any record is asked for."""
        self._row_numbers = row_numbers
        self._text_counts = counts
        self._records: dict[tuple[int, str], list[Record]] = {}

    def __getitem__(self, key: str | tuple[str, str]) -> float:
        """`result[score]`, or with several systems `result[system, score]`."""
        if isinstance(key, tuple):
            system, score = key
        elif len(self.systems) == 1:
            system, score = self.systems[0], key
        else:
            raise KeyError(f"There are several systems: ask for result[{self.systems[0]!r}, {key!r}].")
        if score not in self._values.get(system, {}):
            raise KeyError(f"No {key!r}. The systems are {self.systems} and the scores {self.scores}.")
        return self._values[system][score]

    def __contains__(self, key: object) -> bool:
        """A score's name is in a result of several systems too."""
        return super().__contains__(key) if isinstance(key, tuple) else key in self.scores

    def __iter__(self) -> Iterator[Any]:
        if len(self.systems) == 1:
            return iter(self.scores)
        return ((system, score) for system in self.systems for score in self.scores)

    def __len__(self) -> int:
        return len(self.systems) * len(self.scores)

    def __repr__(self) -> str:
        shown = {system: {score: self[system, score] for score in self.headlines} for system in self.systems}
        return f"Result({shown})"

    @property
    def scores(self) -> list[str]:
        return list(self._values[self.systems[0]])

    @cached_property
    def headlines(self) -> list[str]:
        """The scores that the table shows."""
        shown = (job.shown(self.values_of(number, self.systems[0])) for number, job in enumerate(self.jobs))
        return [score.label for scores in shown for score in scores if score.headline]

    @cached_property
    def records(self) -> list[Record]:
        """The rows of `summary`."""
        jobs = range(len(self.jobs))
        records = (record for system in self.systems for job in jobs for record in self.records_of(job, system))
        return [record | {"test_set": self.test_set} for record in records]

    @cached_property
    def summary(self) -> pa.Table:
        """A record for each system and score, with its 95% interval and its signature."""
        return pa.Table.from_pylist(self.records, SUMMARY)

    @cached_property
    def rows(self) -> pa.Table:
        """`system`, `id` and a column a score: each system's rows in the references' order."""
        return pa.concat_tables(
            block.add_column(0, "system", pa.repeat(system, len(block)))
            for system in self.systems
            for block in self.row_blocks(system)
        )

    def counts(self, system: str) -> dict[str, float]:
        """What can make a system's scores misleading, such as empty, truncated or repeated predictions."""
        counts = dict(self._text_counts[system])
        for number, job in enumerate(self.jobs):
            (total,) = self.tally.totals[number, system].overall()
            for what, count in job.metric.counts(total).items():
                counts[f"{what} by {job.metric.name}{job.suffix}"] = count
        return counts

    # By a job's number, for a run directory.

    def rename(self, names: dict[str, str]) -> None:
        """Gives each system the name that it got in the directory."""
        self.systems = [names[system] for system in self.systems]
        self.tally.rename(names)
        self._text_counts = {names[system]: counts for system, counts in self._text_counts.items()}
        self._records = {
            (job, names[system]): [record | {"system": names[system]} for record in records]
            for (job, system), records in self._records.items()
        }
        for cached in ("_values", "records", "summary", "rows"):
            vars(self).pop(cached, None)

    def values_of(self, job: int, system: str) -> Scores:
        """Under the metric's own names, each an array of one."""
        return self.jobs[job].metric.scores(self.tally.totals[job, system].overall(), np.array([float(self.size)]))

    def records_of(self, job: int, system: str) -> list[Record]:
        if (job, system) not in self._records:
            self._records[job, system] = self._make_records(job, system)
        return self._records[job, system]

    def columns_of(self, job: int) -> list[Shown]:
        """Those of the per-row output."""
        return self.jobs[job].shown(self.jobs[job].metric.row_columns(self.tally.any_row[job]))

    def row_blocks(self, system: str) -> Iterator[pa.Table]:
        for start in range(0, self.size, _BLOCK_ROWS):
            rows = slice(start, min(start + _BLOCK_ROWS, self.size))
            columns = {"id": self._ids(rows).cast(pa.string())}
            for number, job in enumerate(self.jobs):
                columns |= job.labelled(job.metric.row_columns(self._statistics(number, system)[rows]))
            yield pa.table(columns)

    @cached_property
    def bucket_rows(self) -> np.ndarray:
        return self.tally.totals[0, self.systems[0]].rows_by_bucket()

    def bucket_sums(self, job: int, system: str) -> np.ndarray:
        return self.tally.totals[job, system].by_bucket()

    def _statistics(self, job: int, system: str) -> np.ndarray:
        if self.tally.rows is None:
            raise InputError("This result has no rows. Score without keep_rows=False, or read the run directory's.")
        return self.tally.rows[job, system]

    def _ids(self, rows: slice) -> pa.Array:
        """Where no input had ids, a row's id is its number in its file, from 1."""
        if self.tally.ids is not None:
            return pa.concat_arrays([self.tally.ids[rows]])
        if self._row_numbers is not None:
            return arrow_of(self._row_numbers[rows])
        return arrow_of(np.arange(rows.start, rows.stop) + self.tally.first_row + 1)

    def _make_records(self, number: int, system: str) -> list[Record]:
        job = self.jobs[number]
        weights = bootstrap.resamples(len(self.bucket_rows))
        resampled = job.metric.scores(weights @ self.bucket_sums(number, system), self._resampled_rows)
        return [
            {
                "system": system,
                "score": label,
                "value": _or_none(self[system, label]),
                "low": _or_none(float(low)),
                "high": _or_none(float(high)),
                "rows": self.size,
                "signature": job.signature,
            }
            for label, (low, high) in job.labelled(intervals(job.metric, resampled)).items()
        ]

    @cached_property
    def _resampled_rows(self) -> np.ndarray:
        return bootstrap.resamples(len(self.bucket_rows)) @ self.bucket_rows

    @cached_property
    def _values(self) -> dict[str, dict[str, float]]:
        return {
            system: {
                label: float(value[0])
                for number, job in enumerate(self.jobs)
                for label, value in job.labelled(self.values_of(number, system)).items()
            }
            for system in self.systems
        }


class Parts(NamedTuple):
    """The files of a system's per-row output that workers wrote."""

    token: str
    """Is in their names, and in no other command's or system's."""
    files: int

    @property
    def names(self) -> list[str]:
        return [part_name(self.token, number) for number in range(self.files)]


def part_name(token: str, number: int) -> str:
    return f"{token}-{number:07}.parquet"


class Scored(NamedTuple):
    """A result with what it was made from, for a run directory to record."""

    corpus: Corpus
    """As it was read."""
    work: list[FittedJob]
    """One for each of the result's jobs."""
    result: Result
    parts: dict[str, Parts] | None = None
    """By system, where the result has no rows since workers wrote them."""


def intervals(metric: Metric, resampled: Scores) -> Scores:
    """The two ends of each score's interval. An inverse's are the inverses of its base's ends."""
    ends = dict(zip(resampled, bootstrap.interval(np.array(list(resampled.values()))).T, strict=True))
    for name, base in metric.inverses.items():
        ends[name] = inverse(ends[base][::-1])
    return ends


def _or_none(value: float) -> float | None:
    """JSON has no NaN."""
    return None if math.isnan(value) else value
