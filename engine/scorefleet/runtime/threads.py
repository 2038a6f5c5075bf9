"""Workers as threads of the calling process."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

from scorefleet.metrics.base import Needs
from scorefleet.options import RunOptions
from scorefleet.runtime.cores import cores
from scorefleet.runtime.executor import Call, Executor, Task
from scorefleet.runtime.worker import GPU_THREADS, Advance, Worker

_INLINE_PAIRS = 1024  # Fewer are scored sooner than a thread is woken.


class Threads(Executor):
    """Lexical kernels and torch both release the GIL, so threads keep every core and the GPU busy at once."""

    def __init__(self, options: RunOptions, remember: bool) -> None:
        self._options = options
        self._remember = remember
        self._pools: dict[Needs, ThreadPoolExecutor] = {}
        self._running: dict[Needs, list[Future[Any]]] = defaultdict(list)

    @cached_property
    def _device_worker(self) -> Worker:
        return Worker(self._options.device, self._remember)

    @cached_property
    def _cores(self) -> int:
        return min(cores(), self._options.workers or cores())

    def workers(self, needs: Needs) -> int:
        return self._cores if needs is Needs.CORE else 1

    def device_type(self) -> str:
        return self._device_worker.device_type()

    def offer(self, task: Task, backlog: int, make_call: Callable[[], Call], advance: Advance) -> Future[Any] | None:
        if backlog == 1 and task.needs is Needs.CORE and task.size <= _INLINE_PAIRS:
            finished: Future[Any] = Future()
            finished.set_result(self._bound(task, make_call(), advance)())
            return finished
        threads = self._threads(task.needs)
        running = self._running[task.needs]
        running[:] = [future for future in running if not future.done()]
        if len(running) >= 2 * threads:
            return None
        if task.needs not in self._pools:
            self._pools[task.needs] = ThreadPoolExecutor(threads, "scorefleet")
        running.append(self._pools[task.needs].submit(self._bound(task, make_call(), advance)))
        return running[-1]

    def _threads(self, needs: Needs) -> int:
        if needs is Needs.CORE:
            return self._cores
        return 1 if self.device_type() == "cpu" else GPU_THREADS

    def _bound(self, task: Task, call: Call, advance: Advance) -> Callable[[], Any]:
        worker = Worker() if task.needs is Needs.CORE else self._device_worker
        return partial(call.function, worker, call.work, call.table, advance, **call.options)

    def rest(self) -> None:
        self._running.clear()

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)
        self._pools.clear()
