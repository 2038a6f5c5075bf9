"""A fit's map as tasks. Its merge stays on the driver, which takes the slices' counts in order."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from scorefleet.inputs.arrays import spans
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.in_step import FilesInStep
from scorefleet.metrics import fitting
from scorefleet.metrics.base import Metric
from scorefleet.metrics.fitting import Counted, FittedBySlices
from scorefleet.metrics.job import Fit
from scorefleet.runtime.streams.ranges import RangePass, RangeTask, Stream, quiet_steps
from scorefleet.runtime.worker import Advance, Work, Worker
from scorefleet.text.cleaning import Cleaning

_SLICES_A_TASK = 4
_TASKS_AT_ONCE = 4
"""The driver holds their counts, which for CIDEr are up to 20 MB a slice. More workers would only wait for it."""


def fit_by_ranges(stream: Stream, text_bytes: int, metric: Metric, corpus: Corpus) -> Fit:
    if not (isinstance(metric, FittedBySlices) and metric.is_fitted):
        return Fit({}, corpus.references_digest)
    counted = Counted(partial(_slices, stream, metric, corpus.cleaning), len(corpus), text_bytes)
    return Fit(metric.merge_counts(counted), corpus.references_digest)


def _slices(stream: Stream, metric: Metric, cleaning: Cleaning) -> Iterator[Any]:
    stream.expect(metric.needs, [f"fitting {metric.name}"])
    rows = range(stream.files.rows)
    ranges = [rows[span] for span in spans(len(rows), _SLICES_A_TASK * fitting.SLICE_ROWS)]
    for span in spans(len(ranges), _TASKS_AT_ONCE):
        yield from _Counting(stream, metric, cleaning).run(ranges[span])


class _Counting(RangePass):
    def __init__(self, stream: Stream, metric: Metric, cleaning: Cleaning) -> None:
        super().__init__(stream, metric.needs, _count_range, [(metric, {})])
        self._cleaning = cleaning
        self._counts: dict[int, list[Any]] = {}

    def run(self, ranges: list[range]) -> Iterator[Any]:
        self.run_ranges(ranges)
        for number in range(len(ranges)):
            yield from self._counts.pop(number)

    def options_of(self, task: RangeTask) -> dict[str, Any]:
        return {"cleaning": self._cleaning}

    def collect(self, task: RangeTask, outcome: list[Any]) -> None:
        self._counts[task.number] = outcome


def _count_range(
    worker: Worker, work: Work, table: pa.Table, advance: Advance, files: FilesInStep, rows: range, cleaning: Cleaning
) -> list[Any]:
    ((metric, _),) = work
    assert isinstance(metric, FittedBySlices)

    def slices() -> Iterator[pa.LargeListArray]:
        for step, views in quiet_steps(files, rows, [cleaning], fitting.SLICE_ROWS):
            yield views[cleaning].references
            advance(len(step.rows) / len(rows))

    return list(metric.count_slices(slices()))
