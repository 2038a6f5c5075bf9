"""What the driver asks of a place that runs tasks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from scorefleet.metrics.base import Needs
from scorefleet.runtime.worker import Advance, Work


@dataclass(frozen=True, eq=False)
class Task:
    """What one worker does at once."""

    needs: Needs
    size: int
    """In pairs, or for labelling in texts."""
    losses: int
    """How many workers have died with it."""


class Call(NamedTuple):
    """A task as `function(worker, work, table, advance, **options)`."""

    function: Callable[..., Any]
    work: Any
    """As `Executor.share` gave it."""
    table: pa.Table
    options: dict[str, Any]


class WorkerLost(Exception):
    """The worker died. Its task may be sound."""


class Executor(ABC):
    is_remote = False
    """Whether its workers may be on other machines, which need not have the driver's files."""

    @abstractmethod
    def workers(self, needs: Needs) -> int:
        """How many workers of that kind there are or are expected, for sizing tasks. It is at least 1."""

    @abstractmethod
    def device_type(self) -> str:
        """The kind of device that models run on."""

    def share(self, work: Work) -> Any:
        """Fitted state can be large, so it is handed over once and not with each task."""
        return work

    @abstractmethod
    def offer(self, task: Task, backlog: int, make_call: Callable[[], Call], advance: Advance) -> Future[Any] | None:
        """Starts the task, the first of `backlog`, if there is room. Where it can, it tells `advance` its progress."""

    def wait_for_workers(self, seconds: float) -> None:  # noqa: B027
        """Nothing is running and no task was taken. Where workers take time to start, this waits for one."""

    def tend(self) -> None:  # noqa: B027
        """Called often, once every task that found room has started. An idle worker may then take a late one's task.

        So a task may run twice, and the slower run may end at any later time. Its future has the first result.
        """

    def rest(self) -> None:  # noqa: B027
        """There is no work for now."""

    @abstractmethod
    def close(self) -> None: ...
