"""An embedded judge's pairs as tasks, and what a worker does with one."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import pyarrow as pa

from scorefleet.columns import TEXT
from scorefleet.metrics.base import Needs
from scorefleet.metrics.judges.asking import Pair, ask_embedded
from scorefleet.metrics.judges.base import Judge
from scorefleet.models.llm.answers import Answer
from scorefleet.runtime.dispatch import Dispatch
from scorefleet.runtime.executor import Call, Executor, Task
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.threads import Threads
from scorefleet.runtime.worker import Advance, Work, Worker

# In this process each verdict is kept as it comes, so a task can be long. On Ray it is what a kill loses, and a GPU's
# three tasks at once must fill it.
_THREAD_TASK_PAIRS = 512
_RAY_GPU_TASK_PAIRS = 128
_RAY_LEAST_TASK_PAIRS = 16
_RAY_LEAST_TASKS = 32

Placed = tuple[int, Answer]
"""An answer, after the place of its pair."""


@dataclass(frozen=True, eq=False)
class JudgeTask(Task):
    places: range


class Asking(Dispatch[JudgeTask]):
    """`receive` is called in the driver's thread with each answer, and often with None."""

    def __init__(
        self,
        judge: Judge,
        pairs: list[Pair],
        executor: Executor,
        progress: Progress,
        receive: Callable[[Placed | None], None],
        to_the_end: bool,
    ) -> None:
        super().__init__(executor, progress)
        self._work = executor.share([(judge, {})])
        self._pairs = pairs
        self._receive = receive
        self._arrived: SimpleQueue[Placed] = SimpleQueue()
        self._options: dict[str, Any] = {"to_the_end": to_the_end}
        if isinstance(executor, Threads):
            self._options["deliver"] = self._arrived.put
            size = _THREAD_TASK_PAIRS
        elif executor.device_type() == "cuda":
            size = min(max(len(pairs) // _RAY_LEAST_TASKS, _RAY_LEAST_TASK_PAIRS), _RAY_GPU_TASK_PAIRS)
        else:
            size = _RAY_LEAST_TASK_PAIRS
        self.queues[Needs.DEVICE].extend(_tasks(range(len(pairs)), size))

    def run(self) -> list[JudgeTask]:
        """Returns the tasks that killed too many workers."""
        try:
            return self.run_tasks()
        finally:
            self.refill()

    def refill(self) -> None:
        while not self._arrived.empty():
            self._receive(self._arrived.get())
        self._receive(None)

    def call_of(self, task: JudgeTask) -> Call:
        columns = zip(*self._pairs[task.places.start : task.places.stop], strict=True)
        table = pa.table([pa.array(column, TEXT) for column in columns], list(Pair._fields))
        return Call(answer_pairs, self._work, table, self._options | {"first": task.places.start})

    def collect(self, task: JudgeTask, outcome: list[Placed]) -> None:
        for placed in outcome:
            self._arrived.put(placed)

    def split(self, task: JudgeTask) -> list[JudgeTask]:
        return _tasks(task.places, math.ceil(task.size / 2))


def _tasks(places: range, size: int) -> list[JudgeTask]:
    parts = (places[start : start + size] for start in range(0, len(places), size))
    return [JudgeTask(Needs.DEVICE, len(part), 0, part) for part in parts]


def answer_pairs(
    worker: Worker,
    work: Work,
    table: pa.Table,
    advance: Advance,
    first: int,
    to_the_end: bool,
    deliver: Callable[[Placed], None] | None = None,
) -> list[Placed]:
    """On a worker. The answers are returned, unless it can `deliver` each at once."""
    ((judge, _),) = work
    assert isinstance(judge, Judge) and worker.device
    pairs = [Pair(**row) for row in table.to_pylist()]
    kept: list[Placed] = []
    with closing(ask_embedded(judge, pairs, worker.device, to_the_end)) as answers:
        for placed in answers:
            if placed:
                place, answer = placed
                (deliver or kept.append)((first + place, answer))
            advance(1 / len(pairs) if placed else 0)  # It raises once the run has been stopped.
    return kept
