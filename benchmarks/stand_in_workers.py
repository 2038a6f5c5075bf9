"""A metric that only sleeps, to time the driver and not the workers."""

import time
from dataclasses import dataclass

import numpy as np

from scorefleet.metrics.base import MeanMetric


@dataclass(frozen=True)
class Sleep(MeanMetric):
    name = "sleep"

    pairs_per_second: float = float("inf")

    def statistics(self, batch, fitted):
        time.sleep(len(batch) / self.pairs_per_second)
        return np.zeros((len(batch), 10))
