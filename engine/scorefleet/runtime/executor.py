"""What the driver asks of a place that runs tasks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import pyarrow as pa

from scorefleet.runtime.tasks import Task
from scorefleet.runtime.worker import Outcome, Work


class WorkerLost(Exception):
    """The worker died. Its task may be sound."""


class Executor(ABC):
    @abstractmethod
    def device_type(self) -> str:
        """The kind of device that models run on."""

    def share(self, work: Work) -> Any:
        """`work` as `offer` takes it. Fitted state can be large, so it is handed over once and not with each task."""
        return work

    @abstractmethod
    def offer(
        self, task: Task, backlog: int, work: Any, table: Callable[[], pa.Table], advance: Callable[[float], None]
    ) -> Future[Outcome] | None:
        """Starts the task, the first of `backlog`, if there is room. Where it can, it tells `advance` its progress."""

    def rest(self) -> None:  # noqa: B027
        """There is no work for now."""

    @abstractmethod
    def close(self) -> None: ...
