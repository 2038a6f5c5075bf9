"""Workers as Ray actors: one a core for lexical metrics, and one a GPU for neural ones."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from scorefleet.errors import ScorefleetError
from scorefleet.metrics.base import Needs
from scorefleet.metrics.job import definition
from scorefleet.models.files import ModelFiles
from scorefleet.options import RunOptions
from scorefleet.runtime.executor import Call, Executor, Task, WorkerLost
from scorefleet.runtime.ray.pool import PATIENCE, Actor, Assignment, Pool
from scorefleet.runtime.ray.remote_worker import Greeting, MissingFiles, RemoteWorker, build
from scorefleet.runtime.ray.session import ray_session
from scorefleet.runtime.worker import GPU_THREADS, Advance, Work

log = logging.getLogger(__name__)

_SURVEY_SECONDS = 1.0
_TENDING_SECONDS = 0.2
_PATIENCE_SECONDS = 15.0
_BLOCK_BYTES = 64 << 20
_WAITED_FOR = {Needs.CORE: "a free CPU", Needs.DEVICE: "a GPU or a node for the models"}


@dataclass
class _Demand:
    """What has been asked of the cluster for one pool, since the last rest."""

    surveyed: float = 0.0
    room: int | None = None
    """How many actors fitted then."""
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
    nodes: tuple[str, ...] = ()
    """The nodes that get one each, where no resource says so."""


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
        self._pools = {needs: Pool(PATIENCE[needs]) for needs in Needs}
        self._demands = {needs: _Demand() for needs in Needs}
        self._greeted = threading.Event()
        self._build = build()
        self._tended = 0.0
        self._stack.callback(self._dismiss_all)

    def _capacity(self, needs: Needs) -> _Capacity:
        nodes = {node["NodeID"]: node["Resources"] for node in self._ray.nodes() if node["Alive"]}
        cores = {node: int(resources.get("CPU", 0)) for node, resources in nodes.items()}
        gpus = sum(int(resources.get("GPU", 0)) for resources in nodes.values())
        device = self._options.device.partition(":")[0]
        if needs is Needs.CORE:
            return _Capacity(sum(cores.values()), self._options.workers, None, {"num_cpus": 1})
        # Actors with models claim no core, or the lexical ones could leave them none.
        if device == "cuda" or (device == "auto" and gpus):
            one_a_gpu = {"num_cpus": 0, "num_gpus": 1, "max_concurrency": GPU_THREADS}
            return _Capacity(gpus, self._options.gpus, device, one_a_gpu)
        machines = tuple(node for node in nodes if cores[node])  # A head that offers no core is left to the driver.
        device = "cpu" if device == "auto" else device
        return _Capacity(len(machines), len(machines) or 1, device, {"num_cpus": 0}, machines)

    def _staff(self, needs: Needs, backlog: int) -> None:
        """Grows the pool for `backlog` tasks, and asks its new or lost actors to say when they are ready."""
        pool = self._pools[needs]
        demand = self._demands[needs]
        if time.monotonic() - demand.surveyed > _SURVEY_SECONDS:
            capacity = self._capacity(needs)
            self._grow(pool, capacity, backlog)
            demand.surveyed = time.monotonic()
            demand.room = capacity.room
        while pool.ungreeted:
            actor = pool.ungreeted.popleft()
            # Ray's retries run out before it notices a dead node. So only this call has any, and without limit.
            answer = actor.handle.greet.options(max_task_retries=-1).remote().future()
            answer.add_done_callback(partial(self._on_greeting, pool, actor))
        while pool.unfit:
            actor, reason = pool.unfit.popitem()
            if actor in pool.actors:  # The greeting of one that was dismissed fails too.
                self._dismiss(pool, actor)
                raise ScorefleetError(reason)
        if pool.ready:
            demand.waiting_since = None
        else:
            self._keep_waiting(demand, _WAITED_FOR[needs])

    def _grow(self, pool: Pool, capacity: _Capacity, backlog: int) -> None:
        for actor in list(pool.actors):
            if actor.node and (actor.is_unschedulable or actor.node not in capacity.nodes):
                self._dismiss(pool, actor)  # It can start on no other node.
        wanted = capacity.room
        if self.is_remote:
            # Actors past the cluster's room stay pending. An autoscaler sees that, and a new node gets them at once.
            wanted = max(wanted, min(2 * capacity.room, backlog // 4))
        busy = sum(bool(actor.held) for actor in pool.actors)
        wanted = max(1, min(wanted, capacity.limit or wanted, backlog + busy))
        taken = {actor.node for actor in pool.actors}
        free_nodes = (node for node in capacity.nodes if node not in taken)
        while len(pool.actors) < wanted:
            node = next(free_nodes, None)
            pool.add(Actor(self._start_actor(capacity, node), capacity.resources.get("max_concurrency", 1), node))

    def _start_actor(self, capacity: _Capacity, node: str | None) -> Any:
        options = capacity.resources | {"max_restarts": -1}
        if node:
            options["label_selector"] = {"ray.io/node-id": node}
        return self._remote.options(**options).remote(capacity.device, self._remember)

    def _on_greeting(self, pool: Pool, actor: Actor, answer: Future[Greeting]) -> None:
        """Runs on Ray's own thread, which must not wait."""
        error = answer.exception()
        if actor.node and isinstance(error, self._ray.exceptions.ActorUnschedulableError):
            actor.is_unschedulable = True
        elif error:
            pool.unfit[actor] = f"A Ray worker could not start: {str(error).strip().splitlines()[-1]}"
        elif (greeting := answer.result()).build != self._build:
            versions = f"{greeting.host} has scorefleet {greeting.build}, and the driver {self._build}"
            pool.unfit[actor] = f"{versions}. Install the same one on every node."
        else:
            pool.greeted(actor, greeting)
        self._greeted.set()

    def _keep_waiting(self, demand: _Demand, what: str) -> None:
        demand.waiting_since = demand.waiting_since or time.monotonic()
        waited = time.monotonic() - demand.waiting_since
        if waited > self._options.wait:
            raise ScorefleetError(f"Ray did not offer {what} in {self._options.wait:g} s. Free one, or raise --wait.")
        if waited > _PATIENCE_SECONDS and not demand.announced:
            demand.announced = True
            log.warning("Waiting for Ray to offer %s, for up to %g s.", what, self._options.wait)

    def workers(self, needs: Needs) -> int:
        capacity = self._capacity(needs)
        return max(1, min(capacity.room, capacity.limit or capacity.room))

    def wait_for_workers(self, seconds: float) -> None:
        self._greeted.wait(seconds)
        self._greeted.clear()

    def device_type(self) -> str:
        while not (device_type := self._pools[Needs.DEVICE].device_type()):
            self._staff(Needs.DEVICE, 1)
            self.wait_for_workers(_TENDING_SECONDS)
        self._demands[Needs.DEVICE].surveyed = 0.0  # The pool grows as soon as there are tasks.
        return device_type

    def share(self, work: Work) -> Any:
        return self._ray.put([(metric, fitted, definition(metric)) for metric, fitted in work])

    def offer(self, task: Task, backlog: int, make_call: Callable[[], Call], advance: Advance) -> Future[Any] | None:
        self._staff(task.needs, backlog)
        pool = self._pools[task.needs]
        if not (actor := pool.actor_for(task, backlog)):
            return None
        call = make_call()
        # A slice can drag its whole column along, other patients' rows included.
        copied = pa.table({name: pa.concat_arrays(call.table[name].chunks) for name in call.table.column_names})
        assignment = Assignment(task, call._replace(table=copied))
        self._start(actor, assignment)
        return assignment.outcome

    def tend(self) -> None:
        if time.monotonic() - self._tended < _TENDING_SECONDS:
            return
        self._tended = time.monotonic()
        for needs, pool in self._pools.items():
            for actor in pool.hung():
                self._dismiss(pool, actor)
            if late := pool.late():
                self._staff(needs, len(late))
            for assignment in late:
                if idle := pool.actor_for_copy(assignment):
                    self._start(idle, assignment)

    def _start(self, actor: Actor, assignment: Assignment) -> None:
        answer = self._call(actor, assignment.call)
        self._pools[assignment.task.needs].give(actor, assignment)
        answer.add_done_callback(partial(self._on_answer, actor, assignment))

    def _call(self, actor: Actor, call: Call) -> Future[Any]:
        return actor.handle.call.remote(call.function, call.work, call.table, **call.options).future()

    def _on_answer(self, actor: Actor, assignment: Assignment, answer: Future[Any]) -> None:
        """Runs on Ray's own thread, which must not wait."""
        if not (error := answer.exception()):
            self._pools[assignment.task.needs].answered(actor, assignment)
            with suppress(InvalidStateError):  # Another holder was first, or the run has stopped.
                assignment.outcome.set_result(answer.result())
        elif isinstance(cause := getattr(error, "cause", None), MissingFiles):
            threading.Thread(target=self._send_and_retry, args=(actor, assignment, *cause.args), daemon=True).start()
        else:
            self._fail(actor, assignment, error)

    def _fail(self, actor: Actor, assignment: Assignment, error: BaseException) -> None:
        pool = self._pools[assignment.task.needs]
        if isinstance(error, self._ray.exceptions.RayTaskError):
            error = error.cause
        elif isinstance(error, self._ray.exceptions.RayError):
            error = WorkerLost()
        if isinstance(error, WorkerLost):
            pool.lost(actor, assignment)
            if assignment.holders:
                return
        else:
            pool.answered(actor, assignment)
        with suppress(InvalidStateError):
            assignment.outcome.set_exception(error)

    def _send_and_retry(self, actor: Actor, assignment: Assignment, files: ModelFiles) -> None:
        try:
            self._send(actor, files)
            answer = self._call(actor, assignment.call)
        except Exception as error:
            self._fail(actor, assignment, error)
        else:
            answer.add_done_callback(partial(self._on_answer, actor, assignment))

    def _send(self, actor: Actor, files: ModelFiles) -> None:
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
        """Withdraws the actors that wait for more nodes. Those that are only starting will serve the next tasks."""
        for needs, pool in self._pools.items():
            room = self._demands[needs].room
            starting = [actor for actor in pool.actors if not actor.greeting]
            while starting and room is not None and len(pool.actors) > room:
                self._dismiss(pool, starting.pop())
            pool.forget_paces()
            self._demands[needs] = _Demand()

    def _dismiss(self, pool: Pool, actor: Actor) -> None:
        pool.remove(actor)
        if self._ray.is_initialized():
            self._ray.kill(actor.handle)

    def _dismiss_all(self) -> None:
        for pool in self._pools.values():
            for actor in list(pool.actors):
                self._dismiss(pool, actor)

    def close(self) -> None:
        self._stack.close()
