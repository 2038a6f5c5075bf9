"""Metrics that misbehave, for the tests of Ray. They are in a module of their own so that workers can import them."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scorefleet.metrics.base import MeanMetric
from scorefleet.metrics.neural.base import NeuralMetric
from scorefleet.runtime.ray.remote_worker import RemoteWorker


@dataclass(frozen=True)
class Length(MeanMetric):
    """A prediction's length. Each call leaves a file in `log` with its node, its GPU and its times."""

    name = "length"

    log: str = ""
    seconds: float = 0.0
    fatal: str = "never"
    nodes: int = 0
    """Calls wait until this many nodes have made one, counting a node once for each metric."""

    def identity(self):
        return {}

    def statistics(self, batch, fitted):
        import ray

        began, texts = time.time(), batch.texts.take(batch.predictions).to_pylist()
        if "poison" in texts and self.fatal != "never" and not Path(self.log, "survived").exists():
            if self.fatal == "once":
                Path(self.log, "survived").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        place = f"{ray.get_runtime_context().get_node_id()} {self.name} {len(ray.get_gpu_ids())}"
        Path(self.log, f"node {place}").touch()
        while len(list(Path(self.log).glob("node *"))) < self.nodes:
            time.sleep(0.05)
        time.sleep(self.seconds)
        Path(self.log, f"call {place} {began} {time.time()}").touch()
        return np.array([[len(text)] for text in texts], np.float64)


@dataclass(frozen=True)
class GpuLength(Length, NeuralMetric):
    name = "gpu-length"

    def compute(self, batch, fitted):
        return self.statistics(batch, fitted)

    def counts(self, total):
        return {}


class OtherBuild(RemoteWorker):
    def greet(self):
        return super().greet()._replace(build="0.0.1+other")


class WithoutTheDriversDisk(RemoteWorker):
    """Its machine has other files at the driver's paths."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        from scorefleet.models.files import ModelFiles

        is_here = ModelFiles.is_here
        ModelFiles.is_here = lambda files: files.folder.is_relative_to(os.environ["XDG_CACHE_HOME"]) and is_here(files)
