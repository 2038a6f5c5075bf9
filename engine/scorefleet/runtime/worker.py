"""The worker. The same class runs in threads of the calling process and as a Ray actor."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.metrics import plugins
from scorefleet.metrics.base import Fitted, Metric
from scorefleet.metrics.batch import Batch
from scorefleet.runtime.cores import cores

if TYPE_CHECKING:
    from scorefleet.models.annotation_cache import Annotations
    from scorefleet.models.device import Device

# While the GPU runs one thread's task, a second tokenises the next and a third finishes the last.
GPU_THREADS = 3

# Freeing one large block makes glibc keep smaller ones for reuse. Otherwise it hands a batch's scratch arrays back to
# the system each time, and faulting them in again costs up to a fifth of a lexical metric's time.
np.empty(31 << 20, np.uint8)

Work = list[tuple[Metric, Fitted]]
Advance = Callable[[float], None]


class Kept(NamedTuple):
    """What the driver has of one annotator's annotations of a task's references, and which it would like."""

    annotations: "Annotations | None"
    wanted: list[bytes]


class Outcome(NamedTuple):
    statistics: list[np.ndarray]
    """One a metric, with the rows of one system after those of another."""
    times: list[tuple[float, float]]
    """When each metric began and ended."""
    annotations: dict[str, "Annotations"]
    """Those that were wanted, by their annotator's identity."""


def ignore_progress(share: float) -> None:
    """On Ray, the driver hears of a task only when it is done."""


class Worker:
    def __init__(self, device: str | None = None, remember: bool = False) -> None:
        """Without a device it serves lexical metrics, and never imports torch."""
        self.device: Device | None = None
        if device:
            import torch

            from scorefleet.models import device as devices

            self.device = devices.Device(device, remember)
            if torch.get_num_threads() > cores():  # torch does not know a container's quota.
                torch.set_num_threads(cores())

    def device_type(self) -> str:
        return self.device.type if self.device else "cpu"

    def run(
        self, work: Work, table: pa.Table, advance: Advance = ignore_progress, kept: dict[str, Kept] | None = None
    ) -> Outcome:
        """`table` has `reference`, `source` if it is needed, and then a column for each system."""
        began = time.time()
        columns = {name: column.chunk(0) for name, column in zip(table.column_names, table.columns, strict=True)}
        references = columns.pop("reference")
        sources = columns.pop("source", None)
        batch = self._placed(Batch.of(references, list(columns.values()), sources), work, advance)
        outcome = Outcome([], [], {})
        self._learn(kept or {})
        for metric, fitted in work:
            outcome.statistics.append(plugins.statistics_of(metric, batch, fitted))
            ended = time.time()
            outcome.times.append((began, ended))
            began = ended
        for identity, (_, wanted) in (kept or {}).items():
            if self.device and (found := self.device.annotations.get(identity, wanted)):
                outcome.annotations[identity] = found
        return outcome

    def label(self, work: Work, table: pa.Table, advance: Advance = ignore_progress) -> list[pa.Table]:
        """Each metric's labels of the distinct texts in the column `text`."""
        batch = self._placed(Batch.of_texts(table["text"].chunk(0)), work, advance)
        tables = []
        for metric, _ in work:
            with plugins.redacted(metric):
                tables.append(metric.labels(batch))
        return tables

    def _placed(self, batch: Batch, work: Work, advance: Advance) -> Batch:
        batch.device = self.device
        batch.advance = lambda share: advance(share / len(work))
        return batch

    def _learn(self, kept: dict[str, Kept]) -> None:
        for identity, (annotations, _) in kept.items():
            if self.device and annotations:
                self.device.annotations.put(identity, annotations)
