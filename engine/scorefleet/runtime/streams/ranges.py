"""Tasks that are ranges of the rows of files, and carry no text."""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from scorefleet.errors import ScorefleetError
from scorefleet.hashing import BLOCK_ROWS
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.in_step import FilesInStep, Step, rows_named
from scorefleet.metrics.base import Needs
from scorefleet.notes import holding_notes
from scorefleet.runtime.dispatch import MOST_LOSSES, Dispatch
from scorefleet.runtime.executor import Call, Executor, Task
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.worker import Work
from scorefleet.text.cleaning import Cleaning, cleaned_views

# The driver spends on a task what a core spends on about this many rows. Smaller tasks would leave workers waiting.
_LEAST_ROWS_FOR_EACH_WORKER = 512


class Stream(NamedTuple):
    """What each pass over the files needs."""

    files: FilesInStep
    executor: Executor
    progress: Progress

    def expect(self, needs: Needs, names: list[str]) -> None:
        self.progress.expect(needs, names, self.files.rows * len(self.files.systems))


@dataclass(frozen=True, eq=False)
class RangeTask(Task):
    number: int
    rows: range


class RangePass(Dispatch[RangeTask]):
    """Runs `function(worker, work, table, advance, files, rows, **options)` for each range. The table is empty."""

    poll_seconds = 0.25  # The tasks take seconds.

    def __init__(self, stream: Stream, needs: Needs, function: Callable[..., Any], work: Work) -> None:
        super().__init__(stream.executor, stream.progress)
        self.stream = stream
        self.files = stream.files
        self.needs = needs
        self._function = function
        self._work = self.executor.share(work)

    @abstractmethod
    def options_of(self, task: RangeTask) -> dict[str, Any]: ...

    def call_of(self, task: RangeTask) -> Call:
        options = {"files": self.files.part(task.rows), "rows": task.rows, **self.options_of(task)}
        return Call(self._function, self._work, pa.table({}), options)

    def run_ranges(self, ranges: Iterable[range]) -> None:
        for number, rows in enumerate(ranges):
            self.queues[self.needs].append(RangeTask(self.needs, len(rows) * len(self.files.systems), 0, number, rows))
        if given_up := self.run_tasks():
            named = "; ".join(rows_named(task.rows) for task in given_up[:10])
            raise ScorefleetError(f"No score: {len(given_up)} task(s) killed {MOST_LOSSES} workers each: {named}.")

    def shrinking_ranges(self, most_rows: int, tasks_a_partition: int = 1) -> list[range]:
        """A worker decodes a partition from its start, so each task within one pays for the rows before it."""
        partition_rows = max(span.rows for each in self.files.inputs for span in each.extent.partitions)
        workers = self.executor.workers(self.needs)
        least_rows = max(_LEAST_ROWS_FOR_EACH_WORKER * workers, partition_rows // tasks_a_partition)
        return shrinking_ranges(self.files.rows, workers, min(least_rows, most_rows), most_rows)


def quiet_steps(
    files: FilesInStep, rows: range, cleanings: Collection[Cleaning], size: int = BLOCK_ROWS
) -> Iterator[tuple[Step, dict[Cleaning, Corpus]]]:
    """Each step with its cleaned texts, after the survey has said what there is to note of them."""
    steps = files.steps(rows, size)
    while True:
        with holding_notes():
            step = next(steps, None)
            if step is None:
                return
            views = cleaned_views(step.corpus, cleanings)
        yield step, views


def shrinking_ranges(rows: int, workers: int, least_rows: int, most_rows: int) -> list[range]:
    """Whole blocks. The first ranges are large, to spare the driver, and the last small, so that all end together."""
    # The least size is cut to one that shares all the rows evenly.
    rounds = math.ceil(rows / (workers * least_rows))
    least_rows = math.ceil(rows / (workers * rounds * BLOCK_ROWS)) * BLOCK_ROWS
    ranges = []
    start = 0
    while start < rows:
        size = min(max((rows - start) // (2 * workers), least_rows), most_rows)
        size = max(size // BLOCK_ROWS, 1) * BLOCK_ROWS
        ranges.append(range(start, min(start + size, rows)))
        start += size
    return ranges
