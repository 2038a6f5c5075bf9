"""Where tasks run: the interface, the threads of this process, and the choice between them and Ray."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any

import pyarrow as pa

from scorefleet.errors import InputError
from scorefleet.options import RunOptions
from scorefleet.runtime.tasks import Task
from scorefleet.runtime.worker import GPU_THREADS, Outcome, Work, Worker

_INLINE_PAIRS = 1024  # Fewer are scored sooner than a thread is woken.


class WorkerLost(Exception):
    """The worker died. Its task may be sound."""


class Executor(ABC):
    @abstractmethod
    def device_type(self) -> str:
        """The kind of device that models run on."""

    def share(self, work: Work) -> Any:
        """`work` as `submit` takes it. Fitted state can be large, so it is handed over once and not with each task."""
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


class Threads(Executor):
    """Lexical kernels and torch both release the GIL, so threads keep every core and the GPU busy at once."""

    def __init__(self, options: RunOptions, remember: bool) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._options, self._cores = options, min(cores, options.workers or cores)
        self._remember = remember
        self._pools: dict[bool, ThreadPoolExecutor] = {}
        self._running: dict[bool, set[Future[Outcome]]] = {False: set(), True: set()}

    @cached_property
    def _neural_worker(self) -> Worker:
        return Worker(self._options.device, self._remember)

    def device_type(self) -> str:
        return self._neural_worker.device_type()

    def _threads(self, neural: bool) -> int:
        return (1 if self.device_type() == "cpu" else GPU_THREADS) if neural else self._cores

    def offer(
        self, task: Task, backlog: int, work: Any, table: Callable[[], pa.Table], advance: Callable[[float], None]
    ) -> Future[Outcome] | None:
        running = self._running[task.neural] = {future for future in self._running[task.neural] if not future.done()}
        if len(running) >= 2 * self._threads(task.neural):
            return None
        future: Future[Outcome] = Future()
        if backlog == 1 and not task.neural and task.pairs <= _INLINE_PAIRS:
            future.set_result(Worker().run(work, table(), advance))
            return future
        if task.neural not in self._pools:
            self._pools[task.neural] = ThreadPoolExecutor(self._threads(task.neural), "scorefleet")
        worker = self._neural_worker if task.neural else Worker()
        future = self._pools[task.neural].submit(worker.run, work, table(), advance)
        running.add(future)
        return future

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)
        self._pools.clear()


def check_options(options: RunOptions) -> None:
    if not re.fullmatch(r"auto|off|local|\S+:\d+", options.ray):
        raise InputError(f"--ray takes auto, off, local or an address such as head:6379, not {options.ray!r}.")
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", options.device):
        raise InputError(f"--device takes auto, cpu, cuda, cuda:N or mps, not {options.device!r}.")
    for name in ("workers", "gpus", "wait"):
        if (value := getattr(options, name)) is not None and value <= 0:
            raise InputError(f"--{name} must be above 0.")


def make_executor(options: RunOptions, neural: bool, remember: bool) -> Executor:
    address = options.ray
    if address == "auto":  # A Ray job's driver has RAY_ADDRESS too.
        address = os.environ.get("RAY_ADDRESS") or ("local" if neural and _has_several_gpus(options) else "off")
    if address == "off":
        return Threads(options, remember)
    from scorefleet.runtime.actors import Actors

    return Actors(address, options, remember)


def _has_several_gpus(options: RunOptions) -> bool:
    import torch

    return options.device in ("auto", "cuda") and options.gpus != 1 and torch.cuda.device_count() > 1
