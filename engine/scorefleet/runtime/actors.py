"""Workers as Ray actors: one a core for lexical metrics, and one a GPU for neural ones."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from scorefleet.errors import ScorefleetError
from scorefleet.options import RunOptions
from scorefleet.runtime.executor import Executor, Work, WorkerLost
from scorefleet.runtime.ray_session import ray_session
from scorefleet.runtime.tasks import Task
from scorefleet.runtime.worker import GPU_THREADS, Outcome, Worker

log = logging.getLogger(__name__)

_SURVEY_SECONDS = 1.0
_PATIENCE_SECONDS = 15.0


@dataclass
class _Actor:
    handle: Any
    depth: int
    """How many tasks it holds at once: those that it runs, and one more so that it never waits for the driver."""
    ready: Future[str] = field(init=False)
    running: dict[Future[Outcome], Task] = field(default_factory=dict)

    def ping(self) -> None:
        """Ray's own retries run out before it notices a dead node, so only this call has any, and without limit."""
        self.ready = self.handle.device_type.options(max_task_retries=-1).remote().future()

    def has_room(self, task: Task) -> bool:
        self.running = {future: held for future, held in self.running.items() if not future.done()}
        # A task that has lost a worker runs alone: if it loses another, it alone is to blame.
        alone = task.losses or any(held.losses for held in self.running.values())
        return self.ready.done() and len(self.running) < (1 if alone else self.depth)


class Actors(Executor):
    def __init__(self, address: str, options: RunOptions, remember: bool) -> None:
        self._options, self._remember, self._stack = options, remember, ExitStack()
        self._stack.enter_context(ray_session(address))
        import ray  # Only now: the session's settings must come first.

        self._ray = ray
        self._actors: dict[bool, list[_Actor]] = {False: [], True: []}
        self._surveyed = {False: 0.0, True: 0.0}
        self._waiting_since: dict[bool, float] = {}
        self._announced = False
        self._free: list[_Actor] = []
        self._stack.callback(self._kill)

    def _wanted(self, neural: bool) -> tuple[int, dict[str, Any], int]:
        """How many actors the cluster has room for now, what each takes, and how many tasks it runs at once."""
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        cores, gpus = ([int(node.get(name, 0)) for node in nodes] for name in ("CPU", "GPU"))
        if not neural:
            return min(sum(cores), self._options.workers or sum(cores)), {"num_cpus": 1}, 1
        # Neural actors claim no core, or the lexical ones could leave them none.
        if self._options.device.startswith("cuda") or (self._options.device == "auto" and any(gpus)):
            return min(sum(gpus), self._options.gpus or sum(gpus)), {"num_cpus": 0, "num_gpus": 1}, GPU_THREADS
        return sum(map(bool, cores)), {"num_cpus": 0, "scheduling_strategy": "SPREAD"}, 1

    def _survey(self, neural: bool) -> list[_Actor]:
        """Grows the pool with the cluster, and returns the actors that can take work."""
        actors, now = self._actors[neural], time.monotonic()
        if now - self._surveyed[neural] > _SURVEY_SECONDS:
            self._surveyed[neural] = now
            count, resources, threads = self._wanted(neural)
            device = self._options.device if neural else None
            if neural and "num_gpus" not in resources and device == "auto":
                device = "cpu"  # Ray does not hide other actors' GPUs from one that has none.
            while len(actors) < max(count, 1):
                kind = self._ray.remote(Worker).options(max_restarts=-1, max_concurrency=threads, **resources)
                actors.append(_Actor(kind.remote(device, self._remember), threads + 1))
                actors[-1].ping()
        ready = [actor for actor in actors if actor.ready.done()]
        for actor in ready:
            if error := actor.ready.exception():
                raise ScorefleetError(f"A Ray worker could not start: {str(error).strip().splitlines()[-1]}")
        if ready:
            self._waiting_since.pop(neural, None)
        else:
            self._keep_waiting("a GPU or a node for the models" if neural else "a free CPU", neural, now)
        return ready

    def _keep_waiting(self, what: str, neural: bool, now: float) -> None:
        waited = now - self._waiting_since.setdefault(neural, now)
        if waited > self._options.wait:
            raise ScorefleetError(f"Ray did not offer {what} in {self._options.wait:g} s. Free one, or raise --wait.")
        if waited > _PATIENCE_SECONDS and not self._announced:
            self._announced = True
            log.warning("Waiting for Ray to offer %s, for up to %g s.", what, self._options.wait)

    def device_type(self) -> str:
        while not (ready := self._survey(neural=True)):
            time.sleep(0.05)
        return ready[0].ready.result()

    def has_room(self, task: Task) -> bool:
        self._free = [actor for actor in self._survey(task.neural) if actor.has_room(task)]
        return bool(self._free)

    def submit(self, task: Task, work: Any, table: pa.Table, advance: Callable[[float], None]) -> Future[Outcome]:
        actor = min(self._free, key=lambda actor: len(actor.running))
        # A slice can drag its whole column along, other patients' rows included.
        table = pa.table({name: pa.concat_arrays(table[name].chunks) for name in table.column_names})
        outcome: Future[Outcome] = Future()
        outcome.set_running_or_notify_cancel()
        actor.running[outcome] = task

        def finish(call: Future[Outcome]) -> None:
            if not (error := call.exception()):
                outcome.set_result(call.result())
            elif isinstance(error, self._ray.exceptions.RayTaskError):
                outcome.set_exception(error.cause)
            else:
                if self._ray.is_initialized():
                    actor.ping()
                outcome.set_exception(WorkerLost())

        actor.handle.run.remote(work, table).future().add_done_callback(finish)
        return outcome

    def share(self, work: Work) -> Any:
        return self._ray.put(work)

    def _kill(self) -> None:
        if self._ray.is_initialized():
            for actor in (*self._actors[False], *self._actors[True]):
                self._ray.kill(actor.handle)

    def close(self) -> None:
        self._stack.close()
