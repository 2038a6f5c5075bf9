"""The worker. The same class runs in threads of the calling process and as a Ray actor."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import matrix_column
from scorefleet.metrics.base import Fitted, Metric
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.plugins import statistics_of

if TYPE_CHECKING:
    from scorefleet.models.device import Device

# While the GPU runs one thread's task, a second tokenises the next and a third finishes the last.
GPU_THREADS = 3

# Freeing one large block makes glibc keep smaller ones for reuse. Otherwise it hands a batch's scratch arrays back to
# the system each time, and faulting them in again costs up to a fifth of a lexical metric's time.
np.empty(31 << 20, np.uint8)


Work = list[tuple[Metric, Fitted]]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Outcome(NamedTuple):
    statistics: list[pa.Table]
    """One a metric, with the rows of one system after those of another."""
    times: list[tuple[float, float]]
    """When each metric began and ended."""


class Worker:
    def __init__(self, device: str | None = None, remember: bool = False) -> None:
        """Without a device it serves lexical metrics, and never imports torch."""
        self._device: Device | None = None
        if device:
            from scorefleet.models import device as devices

            self._device = devices.Device(device, remember)

    def device_type(self) -> str:
        return self._device.type if self._device else "cpu"

    def run(self, work: Work, table: pa.Table, advance: Callable[[float], None] = lambda share: None) -> Outcome:
        columns = {name: table[name].chunk(0) for name in table.column_names}
        references, sources = columns.pop("reference"), columns.pop("source", None)
        began = time.time()
        batch = Batch.of(references, list(columns.values()), sources)
        batch.device, batch.advance = self._device, lambda share: advance(share / len(work))
        outcome = Outcome([], [])
        for metric, fitted in work:
            outcome.statistics.append(pa.table({"statistics": matrix_column(statistics_of(metric, batch, fitted))}))
            outcome.times.append((began, began := time.time()))
        return outcome
