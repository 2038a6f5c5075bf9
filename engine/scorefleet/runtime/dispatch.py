"""The driver's loop: send tasks out, hand each result back as it arrives, and try again when a worker dies."""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from scorefleet.metrics.base import Needs
from scorefleet.runtime.executor import Call, Executor, Task, WorkerLost
from scorefleet.runtime.progress import Progress

MOST_LOSSES = 3

AnyTask = TypeVar("AnyTask", bound=Task)


class Dispatch(ABC, Generic[AnyTask]):
    """A subclass says what its tasks are, and what becomes of their results."""

    poll_seconds = 0.05
    """How soon it sees a new worker or a late one. A result wakes it at once."""

    def __init__(self, executor: Executor, progress: Progress) -> None:
        self.executor = executor
        self.progress = progress
        self.queues: dict[Needs, deque[AnyTask]] = defaultdict(deque)
        self._running: dict[Future[Any], AnyTask] = {}
        self._done: SimpleQueue[Future[Any]] = SimpleQueue()
        self._given_up: list[AnyTask] = []
        self._stopped = False

    @abstractmethod
    def call_of(self, task: AnyTask) -> Call: ...

    @abstractmethod
    def collect(self, task: AnyTask, outcome: Any) -> None: ...

    def refill(self) -> None:
        """Adds tasks to the queues, where they are not all known at the start."""

    def split(self, task: AnyTask) -> list[AnyTask]:
        """The parts to try again after a loss, so that one that kills workers is found and the others are spared."""
        return [task]

    def run_tasks(self) -> list[AnyTask]:
        """Returns the tasks that killed too many workers."""
        try:
            self.refill()
            while self._running or any(self.queues.values()):
                for queue in self.queues.values():
                    self._start_from(queue)
                self.executor.tend()
                for future in self._finished():
                    self._collect(future)
                self.refill()
        finally:
            self._stopped = True
            self.executor.rest()
            for future in list(self._running):
                if not future.cancel() and future.done() and not future.exception():
                    self._collect(future)
        return self._given_up

    def _start_from(self, queue: deque[AnyTask]) -> None:
        while queue:
            task = queue[0]
            future = self.executor.offer(task, len(queue), partial(self.call_of, task), partial(self._advance, task))
            if future is None:
                return
            self._running[future] = queue.popleft()
            future.add_done_callback(self._done.put)

    def _finished(self) -> list[Future[Any]]:
        """It waits only while there are none."""
        if not self._running:
            self.executor.wait_for_workers(self.poll_seconds)
            return []
        finished = []
        with suppress(Empty):
            finished.append(self._done.get(timeout=self.poll_seconds))
        while not self._done.empty():
            finished.append(self._done.get())
        return finished

    def _advance(self, task: AnyTask, share: float) -> None:
        if self._stopped:
            raise CancelledError
        self.progress.advance(task, share)

    def _collect(self, future: Future[Any]) -> None:
        task = self._running.pop(future)
        try:
            outcome = future.result()
        except WorkerLost:
            losses = task.losses + 1
            if losses == MOST_LOSSES:
                self._given_up.append(task)
            else:
                self.queues[task.needs].extend(replace(part, losses=losses) for part in self.split(task))
            return
        self.collect(task, outcome)
        self.progress.finish(task)
