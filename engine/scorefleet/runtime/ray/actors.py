"""Workers as Ray actors: one a core for lexical metrics, and one a GPU for neural ones."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from scorefleet.errors import ScorefleetError
from scorefleet.metrics.base import Needs
from scorefleet.metrics.job import definition
from scorefleet.models.files import ModelFiles
from scorefleet.options import RunOptions
from scorefleet.runtime.executor import Call, Executor, Task, WorkerLost
from scorefleet.runtime.ray.remote_worker import Greeting, MissingFiles, RemoteWorker, build
from scorefleet.runtime.ray.session import ray_session
from scorefleet.runtime.worker import GPU_THREADS, Advance, Work

log = logging.getLogger(__name__)

_SURVEY_SECONDS = 1.0
_PATIENCE_SECONDS = 15.0
_BLOCK_BYTES = 64 << 20
_WAITED_FOR = {Needs.CORE: "a free CPU", Needs.DEVICE: "a GPU or a node for the models"}


@dataclass(eq=False)
class _Actor:
    handle: Any
    depth: int
    """How many tasks it holds at once: those that it runs, and one more so that it never waits for the driver."""
    greeting: Future[Greeting] | None = None
    """None until it is asked, and again once it has been lost."""
    running: dict[Future[Any], Task] = field(default_factory=dict)
    receiving: threading.Lock = field(default_factory=threading.Lock)

    def greeted(self) -> Greeting | None:
        if (greeting := self.greeting) is None:
            # Ray's retries run out before it notices a dead node. So only this call has any, and without limit.
            greeting = self.greeting = self.handle.greet.options(max_task_retries=-1).remote().future()
        if not greeting.done():
            return None
        if error := greeting.exception():
            raise ScorefleetError(f"A Ray worker could not start: {str(error).strip().splitlines()[-1]}")
        if (answer := greeting.result()).build != build():
            versions = f"{answer.host} has scorefleet {answer.build}, and the driver {build()}"
            raise ScorefleetError(f"{versions}. Install the same one on every node.")
        return answer

    def has_room(self, task: Task) -> bool:
        self.running = {future: held for future, held in self.running.items() if not future.done()}
        # A task that has lost a worker runs alone: if it loses another, it alone is to blame.
        alone = task.losses or any(held.losses for held in self.running.values())
        return len(self.running) < (1 if alone else self.depth)


@dataclass
class _Pool:
    actors: list[_Actor] = field(default_factory=list)
    surveyed: float = 0.0
    waiting_since: float | None = None
    announced: bool = False


class _Capacity(NamedTuple):
    room: int
    """How many actors fit in the cluster now."""
    limit: int | None
    """How many the user allows."""
    device: str | None
    resources: dict[str, Any]
    """What each takes."""


class Actors(Executor):
    worker_class = RemoteWorker

    def __init__(self, address: str, options: RunOptions, remember: bool) -> None:
        self._options = options
        self._remember = remember
        self.is_remote = address != "local"
        self._stack = ExitStack()
        self._stack.enter_context(ray_session(address))
        import ray  # Only now: the session's settings must come first.

        self._ray = ray
        self._remote = ray.remote(self.worker_class)
        self._pools = {needs: _Pool() for needs in Needs}
        self._stack.callback(self._dismiss, lambda actor: True)

    def _capacity(self, needs: Needs) -> _Capacity:
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        cores = [int(node.get("CPU", 0)) for node in nodes]
        gpus = sum(int(node.get("GPU", 0)) for node in nodes)
        device = self._options.device.partition(":")[0]
        if needs is Needs.CORE:
            return _Capacity(sum(cores), self._options.workers, None, {"num_cpus": 1})
        # Actors with models claim no core, or the lexical ones could leave them none.
        if device == "cuda" or (device == "auto" and gpus):
            one_a_gpu = {"num_cpus": 0, "num_gpus": 1, "max_concurrency": GPU_THREADS}
            return _Capacity(gpus, self._options.gpus, device, one_a_gpu)
        machines = sum(map(bool, cores))
        one_a_machine = {"num_cpus": 0, "scheduling_strategy": "SPREAD"}
        return _Capacity(machines, machines or 1, "cpu" if device == "auto" else device, one_a_machine)

    def _ready(self, needs: Needs, backlog: int) -> list[_Actor]:
        """The actors that can take work, after growing the pool for `backlog` tasks."""
        pool = self._pools[needs]
        now = time.monotonic()
        if now - pool.surveyed > _SURVEY_SECONDS:
            pool.surveyed = now
            self._grow(pool, self._capacity(needs), backlog)
        ready = [actor for actor in pool.actors if actor.greeted()]
        if ready:
            pool.waiting_since = None
        else:
            pool.waiting_since = pool.waiting_since or now
            self._keep_waiting(pool, _WAITED_FOR[needs], now - pool.waiting_since)
        return ready

    def _grow(self, pool: _Pool, capacity: _Capacity, backlog: int) -> None:
        wanted = capacity.room
        if self.is_remote:
            # Actors past the cluster's room stay pending. An autoscaler sees that, and a new node gets them at once.
            wanted = max(wanted, min(2 * capacity.room, backlog // 4))
        busy = sum(bool(actor.running) for actor in pool.actors)
        wanted = max(1, min(wanted, capacity.limit or wanted, backlog + busy))
        while len(pool.actors) < wanted:
            handle = self._remote.options(max_restarts=-1, **capacity.resources).remote(capacity.device, self._remember)
            pool.actors.append(_Actor(handle, capacity.resources.get("max_concurrency", 1) + 1))

    def _keep_waiting(self, pool: _Pool, what: str, waited: float) -> None:
        if waited > self._options.wait:
            raise ScorefleetError(f"Ray did not offer {what} in {self._options.wait:g} s. Free one, or raise --wait.")
        if waited > _PATIENCE_SECONDS and not pool.announced:
            pool.announced = True
            log.warning("Waiting for Ray to offer %s, for up to %g s.", what, self._options.wait)

    def workers(self, needs: Needs) -> int:
        capacity = self._capacity(needs)
        return max(1, min(capacity.room, capacity.limit or capacity.room))

    def wait_for_workers(self, seconds: float) -> None:
        time.sleep(seconds)

    def device_type(self) -> str:
        while True:
            for greeting in filter(None, (actor.greeted() for actor in self._ready(Needs.DEVICE, 1))):
                self._pools[Needs.DEVICE].surveyed = 0.0  # The pool grows as soon as there are tasks.
                return greeting.device_type
            time.sleep(0.05)

    def share(self, work: Work) -> Any:
        return self._ray.put([(metric, fitted, definition(metric)) for metric, fitted in work])

    def offer(self, task: Task, backlog: int, make_call: Callable[[], Call], advance: Advance) -> Future[Any] | None:
        free = [actor for actor in self._ready(task.needs, backlog) if actor.has_room(task)]
        if not free:
            return None
        actor = min(free, key=lambda actor: len(actor.running))
        outcome: Future[Any] = Future()
        outcome.set_running_or_notify_cancel()
        actor.running[outcome] = task
        call = make_call()
        # A slice can drag its whole column along, other patients' rows included.
        copied = pa.table({name: pa.concat_arrays(call.table[name].chunks) for name in call.table.column_names})
        self._call(actor, outcome, call._replace(table=copied))
        return outcome

    def _call(self, actor: _Actor, outcome: Future[Any], call: Call) -> None:
        def fail(error: BaseException) -> None:
            if isinstance(error, self._ray.exceptions.RayTaskError):
                error = error.cause
            elif isinstance(error, self._ray.exceptions.RayError):
                actor.greeting = None
                error = WorkerLost()
            outcome.set_exception(error)

        def send_and_retry(files: ModelFiles) -> None:
            try:
                self._send(actor, files)
                self._call(actor, outcome, call)
            except Exception as error:
                fail(error)

        def finish(answer: Future[Any]) -> None:
            """Runs on Ray's own thread, which must not wait."""
            if not (error := answer.exception()):
                outcome.set_result(answer.result())
            elif isinstance(cause := getattr(error, "cause", None), MissingFiles):
                threading.Thread(target=send_and_retry, args=cause.args, daemon=True).start()
            else:
                fail(error)

        actor.handle.call.remote(call.function, call.work, call.table, **call.options).future().add_done_callback(
            finish
        )

    def _send(self, actor: _Actor, files: ModelFiles) -> None:
        get = self._ray.get
        handle = actor.handle
        sender = secrets.token_hex(8)
        with actor.receiving:
            if not get(handle.lacks.remote(files)):
                return
            for name in files.names:
                with (files.folder / name).open("rb") as file:
                    block = None
                    while block is None or len(block) == _BLOCK_BYTES:
                        block = file.read(_BLOCK_BYTES)
                        get(handle.receive.remote(files, sender, name, block))
            get(handle.keep.remote(files, sender))

    def rest(self) -> None:
        self._dismiss(lambda actor: not (actor.greeting and actor.greeting.done()))

    def _dismiss(self, chosen: Callable[[_Actor], bool]) -> None:
        for pool in self._pools.values():
            for actor in list(filter(chosen, pool.actors)) if self._ray.is_initialized() else []:
                self._ray.kill(actor.handle)
                pool.actors.remove(actor)
            pool.surveyed = 0.0
            pool.waiting_since = None

    def close(self) -> None:
        self._stack.close()
