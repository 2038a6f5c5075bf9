"""A metric and workers that only sleep, to time the driver and not the workers."""

import threading
import time
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import pyarrow as pa

from scorefleet.metrics.base import MeanMetric, Needs
from scorefleet.options import RunOptions
from scorefleet.runtime.dispatch import Dispatch
from scorefleet.runtime.executor import Call, Task
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.ray.actors import Actors

_PROCESSES = 2
_TURNS = {}
"""In an actor's process, a lock for each worker that it stands for."""


@dataclass(frozen=True)
class Sleep(MeanMetric):
    name = "sleep"

    pairs_per_second: float = float("inf")

    def statistics(self, batch, fitted):
        time.sleep(len(batch) / self.pairs_per_second)
        return np.zeros((len(batch), 10))


class SimulatedActors(Actors):
    """More workers than this machine could start. Each call goes through Ray, but many share an actor's process."""

    def __init__(self, address, count):
        super().__init__(address, RunOptions(workers=count), remember=False)
        self._count = count
        shared = self._remote.options(num_cpus=1, max_concurrency=2 * count // _PROCESSES)
        self._handles = cycle([shared.remote(None, False) for _ in range(_PROCESSES)])

    def _capacity(self, needs):
        return super()._capacity(needs)._replace(room=self._count)

    def _start_actor(self, capacity, node):
        return next(self._handles)

    def _call(self, actor, call):
        return super()._call(actor, call._replace(options=call.options | {"simulated": id(actor)}))


class Sleeping(Dispatch):
    """Tasks with an empty table, as when workers read storage. Their size is their milliseconds."""

    def __init__(self, executor, seconds):
        super().__init__(executor, Progress())
        self._work = executor.share([(Sleep(), {})])
        self.queues[Needs.CORE].extend(Task(Needs.CORE, round(1000 * each), 0) for each in seconds)

    def call_of(self, task):
        return Call(sleep_in_turn, self._work, pa.table({}), {"seconds": task.size / 1000})

    def collect(self, task, outcome):
        assert len(outcome)


def sleep_in_turn(worker, work, table, advance, seconds, simulated):
    with _TURNS.setdefault(simulated, threading.Lock()):
        time.sleep(seconds)
    return np.zeros((100, 10), np.int64)
