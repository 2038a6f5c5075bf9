"""Workers as threads of the calling process."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any

import pyarrow as pa

from scorefleet.options import RunOptions
from scorefleet.runtime.executor import Executor
from scorefleet.runtime.tasks import Task
from scorefleet.runtime.worker import GPU_THREADS, Outcome, Worker, cores

_INLINE_PAIRS = 1024  # Fewer are scored sooner than a thread is woken.


class Threads(Executor):
    """Lexical kernels and torch both release the GIL, so threads keep every core and the GPU busy at once."""

    def __init__(self, options: RunOptions, remember: bool) -> None:
        self._options, self._remember = options, remember
        self._cores = min(cores(), options.workers or cores())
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
