"""What every neural metric does besides its own arithmetic."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa

from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, Metric, Needs
from scorefleet.metrics.batch import Batch
from scorefleet.models.files import ModelFiles
from scorefleet_kernels.ragged import bounds_from

if TYPE_CHECKING:
    from scorefleet.models.device import Device
    from scorefleet_kernels.neural.batching import Feed


@dataclass(frozen=True)
class NeuralMetric(Metric):
    """Unless it counts otherwise, its last statistic is 1 for a row with a text that was cut to fit the model."""

    needs = Needs.DEVICE

    precision: Literal["fp16", "fp32"] | None = None
    files: tuple[ModelFiles, ...] = field(default=(), repr=False, metadata={"internal": True})

    @abstractmethod
    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        """The statistics. Where the model overflowed, a row must have one that is not finite."""

    def located(self) -> Self:
        return self

    def resolve(self, context: Context) -> Self:
        located = self.located()
        return replace(located, precision=self.precision or ("fp16" if context.device_type() == "cuda" else "fp32"))

    def with_files(self, moved: dict[ModelFiles, ModelFiles]) -> Self:
        """For a worker that has the same files in another place."""
        return replace(self, files=tuple(moved[files] for files in self.files))

    def identity(self) -> dict[str, object]:
        settings = {name: value for name, value in self.options.items() if name not in ("model", "encoder")}
        return {"model": "+".join(files.signed for files in dict.fromkeys(self.files)), **settings}

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        statistics = device_of(batch).run(lambda: self.compute(batch, fitted))
        if self.precision == "fp16" and len(rows := np.flatnonzero(~np.isfinite(statistics).all(1))):
            statistics[rows] = replace(self, precision="fp32").statistics(batch.take(rows), fitted)
        return statistics

    def counts(self, total: np.ndarray) -> dict[str, int]:
        return {"truncated": round(total[-1])}

    def model_on(self, batch: Batch, load: Callable[..., Any], *settings: Hashable) -> Any:
        """`load(*files, device, dtype, *settings)`, kept for the worker's life."""
        import torch

        device, dtype = device_of(batch), torch.float16 if self.precision == "fp16" else torch.float32
        return device.loaded(load, *self.files, device.torch, dtype, *settings)


def device_of(batch: Batch) -> "Device":
    assert batch.device, "neural metrics run on workers that have a device"
    return batch.device


def feed_for(batch: Batch, tokens: int) -> "Feed":
    """A feed whose progress is complete after this many tokens."""
    from scorefleet_kernels.neural.batching import Feed

    device = device_of(batch)
    return Feed(device.torch, device.budget, device.turn, lambda done: batch.advance(done / max(tokens, 1)))


def require_one_reference(metric: Metric, corpus: Corpus) -> None:
    if len(corpus.references.flatten()) > len(corpus):
        raise InputError(f"{metric.name} is defined for one reference a row, and some rows have several. Give one.")


class Encodings(NamedTuple):
    """Text i has `rows[bounds[i]:bounds[i + 1]]`, which is nothing if it was not wanted."""

    rows: np.ndarray
    bounds: np.ndarray

    def of(self, texts: np.ndarray) -> np.ndarray:
        """The first row of each."""
        return self.rows[self.bounds[texts]]


def encode_texts(
    batch: Batch, model: Hashable, lasting: np.ndarray, encode: Callable[[pa.Array], tuple[np.ndarray, np.ndarray]]
) -> Encodings:
    """Encodes the predictions and the `lasting` texts, which a worker with a memory keeps for its later batches.

    `encode` gives the rows of some texts, end to end, and how many each has.
    """
    memory, lasting = device_of(batch).memory, np.unique(lasting)
    wanted, counts = np.union1d(lasting, batch.predictions), np.zeros(len(batch.texts), np.int64)
    if memory is None:
        rows, counts[wanted] = encode(batch.texts.take(wanted))
        return Encodings(rows, bounds_from(counts))
    strings = dict(zip(lasting.tolist(), batch.texts.take(lasting).to_pylist(), strict=True))
    known = {text: kept for text, string in strings.items() if (kept := memory.get(model, string)) is not None}
    if fresh := [text for text in wanted.tolist() if text not in known]:
        rows, sizes = encode(batch.texts.take(fresh))
        bounds = bounds_from(sizes).tolist()
        for text, start, end in zip(fresh, bounds, bounds[1:], strict=False):
            known[text] = rows[start:end]
            if text in strings:
                memory.put(model, strings[text], known[text])
    parts = [known[text] for text in wanted.tolist()]
    counts[wanted] = list(map(len, parts))
    return Encodings(np.concatenate(parts), bounds_from(counts))
