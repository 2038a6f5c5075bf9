"""Which actor holds which tasks, which has room, and which is late. It makes no call to Ray.

What happens for each task takes the same time however many actors there are.
"""

import statistics
import threading
import time
from collections import OrderedDict, defaultdict, deque
from collections.abc import Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scorefleet.metrics.base import Needs
from scorefleet.runtime.executor import Call, Task
from scorefleet.runtime.ray.remote_worker import Greeting

_LATE_FACTOR = 3
_LEAST_LATE_SECONDS = 3.0
_MOST_HOLDERS = 3
_PACES_KEPT = 31


class Patience(NamedTuple):
    """Seconds of an actor's silence."""

    untimed: float
    """Until it is late, while no task like its own has been timed."""
    hung: float
    """Until it is replaced, once nobody waits for its answers."""


# An actor's first task includes compiling the kernels, or receiving and loading the models.
PATIENCE = {Needs.CORE: Patience(untimed=5, hung=60), Needs.DEVICE: Patience(untimed=120, hung=1200)}


@dataclass(eq=False)
class Assignment:
    """A task that has been sent out. The first answer from any of its holders is its outcome."""

    task: Task
    call: Call
    outcome: Future[Any] = field(default_factory=Future)
    holders: list["Actor"] = field(default_factory=list)
    was_copied: bool = False

    @property
    def kind(self) -> Hashable:
        """Tasks of one kind take a time that is in proportion to their size."""
        return self.call.function, id(self.call.work)


@dataclass(eq=False)
class Actor:
    handle: Any
    threads: int
    """How many tasks it runs at once. It may hold one more, so that it never waits for the driver."""
    node: str | None = None
    """The one that it is bound to, if any."""
    is_unschedulable: bool = False
    """Whether Ray has given up on starting it there."""
    greeting: Greeting | None = None
    """None until it has started, and again once it has been lost."""
    held: list[Assignment] = field(default_factory=list)
    silent_since: float = 0.0
    """Its last answer, or the end of its last idle time."""
    receiving: threading.Lock = field(default_factory=threading.Lock)

    def has_room(self) -> bool:
        # A task that has lost a worker runs alone: if it loses another, it alone is to blame.
        # Nor is a task put behind one that was late, which may never end.
        is_taken = any(each.task.losses or each.was_copied for each in self.held)
        return bool(self.greeting) and not is_taken and len(self.held) <= self.threads


class Pool:
    """The actors of one kind. Ray's thread reports their answers, and the driver's does the rest."""

    def __init__(self, patience: Patience) -> None:
        self.actors: dict[Actor, None] = {}
        """Oldest first."""
        self.ready: set[Actor] = set()
        self.ungreeted: deque[Actor] = deque()
        """Those that are new or were lost, and have yet to be asked for a greeting."""
        self.unfit: dict[Actor, str] = {}
        """Why each of these can be given no work."""
        self._patience = patience
        self._with_room: dict[int, OrderedDict[Actor, None]] = defaultdict(OrderedDict)
        """By how many tasks they hold."""
        self._paces: dict[Hashable, deque[float]] = defaultdict(lambda: deque(maxlen=_PACES_KEPT))
        """The latest seconds for a unit of size, by kind of task."""
        self._lock = threading.Lock()

    def add(self, actor: Actor) -> None:
        self.actors[actor] = None
        self.ungreeted.append(actor)

    def remove(self, actor: Actor) -> None:
        with self._lock:
            del self.actors[actor]
            actor.greeting = None
            self._file(actor)

    def greeted(self, actor: Actor, greeting: Greeting) -> None:
        with self._lock:
            if actor in self.actors:
                actor.greeting = greeting
                self._file(actor)

    def device_type(self) -> str | None:
        with self._lock:
            return next((actor.greeting.device_type for actor in self.ready if actor.greeting), None)

    def actor_for(self, task: Task, backlog: int) -> Actor | None:
        """The one that holds least, if it has room for the first of `backlog` tasks."""
        with self._lock:
            loads = [load for load, actors in self._with_room.items() if actors]
            if not loads:
                return None
            actor = next(iter(self._with_room[min(loads)]))
            if task.losses and actor.held:
                return None
            # The last tasks go to whichever actors finish first, and wait behind no other task.
            if len(actor.held) == actor.threads and backlog < len(self.ready):
                return None
            return actor

    def actor_for_copy(self, assignment: Assignment) -> Actor | None:
        """An idle one. Those on a late actor's host, and those that have long been idle, may be cut off too."""
        with self._lock:
            late_hosts = {holder.greeting.host for holder in assignment.holders if holder.greeting}
            idle = list(reversed(self._with_room[0]))
            elsewhere = [actor for actor in idle if actor.greeting and actor.greeting.host not in late_hosts]
            return next(iter(elsewhere or idle), None)

    def give(self, actor: Actor, assignment: Assignment) -> None:
        with self._lock:
            if not actor.held:
                actor.silent_since = time.monotonic()
            if assignment.holders:
                assignment.was_copied = True
            actor.held.append(assignment)
            assignment.holders.append(actor)
            for holder in assignment.holders:
                self._file(holder)

    def answered(self, actor: Actor, assignment: Assignment) -> None:
        with self._lock:
            now = time.monotonic()
            if not assignment.outcome.done():
                self._paces[assignment.kind].append((now - actor.silent_since) / max(assignment.task.size, 1))
            actor.silent_since = now
            self._release(actor, assignment)

    def lost(self, actor: Actor, assignment: Assignment) -> None:
        with self._lock:
            if actor.greeting:
                actor.greeting = None
                self.ungreeted.append(actor)
            self._release(actor, assignment)

    def late(self) -> list[Assignment]:
        """The tasks that are worth giving to one more actor."""
        with self._lock:
            now = time.monotonic()
            paces = {kind: statistics.median(latest) for kind, latest in self._paces.items()}
            busy = (actor for actor in self.actors if actor.held)
            late = {actor: None for actor in busy if now - actor.silent_since > self._allowed(actor, paces)}
            awaited = {each: None for actor in late for each in actor.held if not each.outcome.done()}
            return [each for each in awaited if len(each.holders) < _MOST_HOLDERS and set(each.holders) <= late.keys()]

    def hung(self) -> list[Actor]:
        """Those that have long been silent, and hold only tasks that others have finished."""
        with self._lock:
            long_ago = time.monotonic() - self._patience.hung
            silent = (actor for actor in self.actors if actor.held and actor.silent_since < long_ago)
            return [actor for actor in silent if all(each.outcome.done() for each in actor.held)]

    def forget_paces(self) -> None:
        with self._lock:
            self._paces.clear()

    def _allowed(self, actor: Actor, paces: dict[Hashable, float]) -> float:
        """The seconds of silence after which it is late."""
        running = actor.held[: actor.threads]
        if any(each.kind not in paces for each in running):
            return self._patience.untimed
        expected = sum(paces[each.kind] * each.task.size for each in running)
        return max(_LEAST_LATE_SECONDS, _LATE_FACTOR * expected)

    def _release(self, actor: Actor, assignment: Assignment) -> None:
        actor.held.remove(assignment)
        assignment.holders.remove(actor)
        self._file(actor)

    def _file(self, actor: Actor) -> None:
        """Brings `ready` and `_with_room` up to date with a change to the actor."""
        for actors in self._with_room.values():
            actors.pop(actor, None)
        if actor.has_room():
            self._with_room[len(actor.held)][actor] = None
        if actor.greeting:
            self.ready.add(actor)
        else:
            self.ready.discard(actor)
