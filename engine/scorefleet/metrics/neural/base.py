"""What every neural metric does besides its own arithmetic."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, Metric, Needs, Tolerance
from scorefleet.metrics.batch import Batch
from scorefleet.models.files import ModelFiles
from scorefleet.models.published import published_name

if TYPE_CHECKING:
    from scorefleet.models.device import Device

Precision = Literal["fp16", "bf16", "fp32"]

TRUNCATED = -1
"""Unless a metric counts otherwise, its last statistic is 1 for a row with a text that was cut to fit the model."""


@dataclass(frozen=True)
class NeuralMetric(Metric):
    """A subclass's `resolve` fills in `files`, and then `precision`."""

    needs = Needs.DEVICE

    precision: Precision | None = None
    files: tuple[ModelFiles, ...] = field(default=(), repr=False, metadata={"internal": True})
    part_of: str = field(default="", repr=False, metadata={"internal": True})
    """The name of the metric that the user asked for, where this is one of its parts."""

    @abstractmethod
    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        """The statistics. Where the model overflowed, a row must have one that is not finite."""

    def precision_in(self, context: Context) -> Precision:
        if self.precision:
            return self.precision
        return "fp16" if context.device_type() == "cuda" else "fp32"

    def option(self, name: Literal["model", "encoder"]) -> str:
        """As the user would write it, for a message."""
        if not self.part_of:
            return f"{self.name}:{name}"
        return f"{self.part_of}:{self.name}" + ("_encoder" if name == "encoder" else "")

    def with_files(self, moved: dict[ModelFiles, ModelFiles]) -> Self:
        """For a worker that has the same files in another place."""
        return replace(self, files=tuple(moved[files] for files in self.files))

    def identity(self) -> dict[str, object]:
        settings = {name: value for name, value in self.options.items() if name not in ("model", "encoder")}
        return {"model": "+".join(files.signed for files in dict.fromkeys(self.files)), **settings}

    def signature_notes(self) -> list[str]:
        """Which of its files have a known published hash. That decides no number, so it is in no store key."""
        names = list(filter(None, (published_name(files.path) for files in self.files)))
        return [f"published={'+'.join(names)}"] if names else []

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        statistics = device_of(batch).run(lambda: self.compute(batch, fitted))
        if self.precision == "fp16":
            overflowed = np.flatnonzero(~np.isfinite(statistics).all(1))
            if len(overflowed):
                statistics[overflowed] = replace(self, precision="fp32").statistics(batch.take(overflowed), fitted)
        return statistics

    def counts(self, total: np.ndarray) -> dict[str, int]:
        return {"truncated": round(total[TRUNCATED])}

    def rounding_limit(self, in_fp16: float, in_fp32: float) -> float:
        """bf16 has three bits fewer than fp16, and so eight times its limit."""
        return {"fp16": in_fp16, "bf16": 8 * in_fp16}.get(str(self.precision), in_fp32)

    def decision_tolerance(self, in_fp32: float = 1e-12) -> Tolerance:
        """For labels and graphs. Below fp32 one can tip where two scores all but tie, so the mean is judged."""
        return Tolerance(self.rounding_limit(1e-3, in_fp32), of_mean=self.precision in ("fp16", "bf16"))

    def cosine_tolerance(self) -> Tolerance:
        return Tolerance(self.rounding_limit(5e-4, 1e-5))


def device_of(batch: Batch) -> "Device":
    assert batch.device, "neural metrics run on workers that have a device"
    return batch.device


def require_one_reference(metric: Metric, corpus: Corpus) -> None:
    if len(corpus.references.flatten()) > len(corpus):
        raise InputError(f"{metric.name} is defined for one reference a row, and some rows have several. Give one.")


def official_has_gpu(options: dict[str, Any]) -> bool:
    """Whether an official package is to run on a GPU. Tests and benchmarks may add `device` to its options."""
    import torch

    return options.get("device") != "cpu" and torch.cuda.is_available()
