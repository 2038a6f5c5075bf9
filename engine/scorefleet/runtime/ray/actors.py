"""Workers as Ray actors: one a core for lexical metrics, and one a GPU for neural ones."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from scorefleet.errors import ScorefleetError
from scorefleet.metrics.job import definition
from scorefleet.models.files import ModelFiles
from scorefleet.options import RunOptions
from scorefleet.runtime.executor import Executor, WorkerLost
from scorefleet.runtime.ray.remote_worker import Greeting, MissingFiles, RemoteWorker, build
from scorefleet.runtime.ray.session import ray_session
from scorefleet.runtime.tasks import Task
from scorefleet.runtime.worker import GPU_THREADS, Outcome, Work

log = logging.getLogger(__name__)

_SURVEY_SECONDS = 1.0
_PATIENCE_SECONDS = 15.0
_BLOCK_BYTES = 64 << 20


@dataclass(eq=False)
class _Actor:
    handle: Any
    depth: int
    """How many tasks it holds at once: those that it runs, and one more so that it never waits for the driver."""
    greeting: Future[Greeting] | None = None
    """None until it is asked, and again once it has been lost."""
    running: dict[Future[Outcome], Task] = field(default_factory=dict)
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


class Actors(Executor):
    worker_class = RemoteWorker

    def __init__(self, address: str, options: RunOptions, remember: bool) -> None:
        self._options, self._remember, self._can_grow = options, remember, address != "local"
        self._stack = ExitStack()
        self._stack.enter_context(ray_session(address))
        import ray  # Only now: the session's settings must come first.

        self._ray, self._remote = ray, ray.remote(self.worker_class)
        self._pools = {False: _Pool(), True: _Pool()}
        self._stack.callback(self._dismiss, lambda actor: True)

    def _capacity(self, neural: bool) -> tuple[int, int | None, str | None, dict[str, Any]]:
        """How many actors fit in the cluster now and how many the user allows, their device, and what each takes."""
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        cores, gpus = ([int(node.get(name, 0)) for node in nodes] for name in ("CPU", "GPU"))
        device = self._options.device.partition(":")[0]
        if not neural:
            return sum(cores), self._options.workers, None, {"num_cpus": 1}
        # Neural actors claim no core, or the lexical ones could leave them none.
        if device == "cuda" or (device == "auto" and any(gpus)):
            return sum(gpus), self._options.gpus, device, {"num_cpus": 0, "num_gpus": 1, "max_concurrency": GPU_THREADS}
        count, one_a_node = sum(map(bool, cores)), {"num_cpus": 0, "scheduling_strategy": "SPREAD"}
        return count, count or 1, "cpu" if device == "auto" else device, one_a_node

    def _ready(self, neural: bool, backlog: int) -> list[_Actor]:
        """The actors that can take work, after growing the pool for `backlog` tasks."""
        pool, now = self._pools[neural], time.monotonic()
        if now - pool.surveyed > _SURVEY_SECONDS:
            pool.surveyed = now
            room, limit, device, resources = self._capacity(neural)
            # Actors past the cluster's room stay pending. An autoscaler sees that, and a new node gets them at once.
            wanted = max(room, min(2 * room, backlog // 4) * self._can_grow)
            busy = sum(bool(actor.running) for actor in pool.actors)
            while len(pool.actors) < max(1, min(wanted, limit or wanted, backlog + busy)):
                handle = self._remote.options(max_restarts=-1, **resources).remote(device, self._remember)
                pool.actors.append(_Actor(handle, resources.get("max_concurrency", 1) + 1))
        ready = [actor for actor in pool.actors if actor.greeted()]
        pool.waiting_since = None if ready else pool.waiting_since or now
        if pool.waiting_since:
            self._keep_waiting(
                pool, "a GPU or a node for the models" if neural else "a free CPU", now - pool.waiting_since
            )
        return ready

    def _keep_waiting(self, pool: _Pool, what: str, waited: float) -> None:
        if waited > self._options.wait:
            raise ScorefleetError(f"Ray did not offer {what} in {self._options.wait:g} s. Free one, or raise --wait.")
        if waited > _PATIENCE_SECONDS and not pool.announced:
            pool.announced = True
            log.warning("Waiting for Ray to offer %s, for up to %g s.", what, self._options.wait)

    def device_type(self) -> str:
        while not (greetings := [answer for actor in self._ready(True, 1) if (answer := actor.greeted())]):
            time.sleep(0.05)
        self._pools[True].surveyed = 0.0
        return greetings[0].device_type

    def share(self, work: Work) -> Any:
        return self._ray.put([(metric, fitted, definition(metric)) for metric, fitted in work])

    def offer(
        self, task: Task, backlog: int, work: Any, table: Callable[[], pa.Table], advance: Callable[[float], None]
    ) -> Future[Outcome] | None:
        if not (free := [actor for actor in self._ready(task.neural, backlog) if actor.has_room(task)]):
            return None
        actor, sliced = min(free, key=lambda actor: len(actor.running)), table()
        outcome: Future[Outcome] = Future()
        outcome.set_running_or_notify_cancel()
        actor.running[outcome] = task
        # A slice can drag its whole column along, other patients' rows included.
        self._call(actor, outcome, work, pa.table({n: pa.concat_arrays(sliced[n].chunks) for n in sliced.column_names}))
        return outcome

    def _call(self, actor: _Actor, outcome: Future[Outcome], *arguments: Any) -> None:
        def fail(error: BaseException) -> None:
            if isinstance(error, self._ray.exceptions.RayTaskError):
                error = error.cause
            elif isinstance(error, self._ray.exceptions.RayError):
                actor.greeting, error = None, WorkerLost()
            outcome.set_exception(error)

        def send_and_retry(files: ModelFiles) -> None:
            try:
                self._send(actor, files)
                self._call(actor, outcome, *arguments)
            except Exception as error:
                fail(error)

        def finish(call: Future[Outcome]) -> None:
            """Runs on Ray's own thread, which must not wait."""
            if not (error := call.exception()):
                outcome.set_result(call.result())
            elif isinstance(cause := getattr(error, "cause", None), MissingFiles):
                threading.Thread(target=send_and_retry, args=cause.args, daemon=True).start()
            else:
                fail(error)

        actor.handle.score.remote(*arguments).future().add_done_callback(finish)

    def _send(self, actor: _Actor, files: ModelFiles) -> None:
        get, handle, sender = self._ray.get, actor.handle, secrets.token_hex(8)
        with actor.receiving:
            if not get(handle.lacks.remote(files)):
                return
            for name in files.names:
                with (files.folder / name).open("rb") as file:
                    block = None
                    while block is None or len(block) == _BLOCK_BYTES:
                        get(handle.receive.remote(files, sender, name, block := file.read(_BLOCK_BYTES)))
            get(handle.keep.remote(files, sender))

    def rest(self) -> None:
        self._dismiss(lambda actor: not (actor.greeting and actor.greeting.done()))

    def _dismiss(self, chosen: Callable[[_Actor], bool]) -> None:
        for pool in self._pools.values():
            for actor in list(filter(chosen, pool.actors)) if self._ray.is_initialized() else []:
                self._ray.kill(actor.handle)
                pool.actors.remove(actor)
            pool.surveyed, pool.waiting_since = 0.0, None

    def close(self) -> None:
        self._stack.close()
