"""Texts end to end in one matrix, so that no arithmetic is spent on padding."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from scorefleet_kernels.ragged import bounds_from


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copies without waiting for the work that the device has queued."""
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def download(tensor: torch.Tensor) -> Callable[[], np.ndarray]:
    """Queues a copy to the host. The function returned waits for that copy, and for nothing queued after it."""
    if tensor.device.type != "cuda":
        return tensor.cpu().numpy
    copy = tensor.to("cpu", non_blocking=True)
    copied = torch.cuda.Event(blocking=True)
    copied.record()

    def wait() -> np.ndarray:
        copied.synchronize()
        return copy.numpy()

    return wait


class Packed(NamedTuple):
    """Text i is the rows from `bounds[i]` up to `bounds[i + 1]`. `offsets` is `bounds` on the device."""

    ids: np.ndarray
    bounds: np.ndarray
    offsets: torch.Tensor
    segments: np.ndarray | None = None
    """BERT's token types, where they are not all 0."""

    @classmethod
    def of(
        cls, ids: np.ndarray, lengths: np.ndarray, device: torch.device, segments: np.ndarray | None = None
    ) -> "Packed":
        bounds = bounds_from(lengths)
        return cls(ids, bounds, upload(bounds, device), segments)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    @property
    def texts(self) -> int:
        return len(self.bounds) - 1


class Linear(NamedTuple):
    """A linear layer, or the gain and shift of a layer norm."""

    weight: torch.Tensor
    bias: torch.Tensor


class Centred(NamedTuple):
    """A linear layer in bf16 that is given each input's difference from a usual one.

    Much of an input is the same for every token. That part's product is in the bias, exactly, and is never rounded.
    """

    weight: torch.Tensor
    bias: torch.Tensor
    centre: torch.Tensor

    @classmethod
    def of(cls, layer: Linear, inputs: torch.Tensor) -> "Centred":
        centre = inputs.mean(0)
        return cls(layer.weight.bfloat16(), layer.bias + layer.weight @ centre, centre)


class Firsts(NamedTuple):
    """The residual of each text's first token, kept in fp32.

    A head that reads only that token sees mostly its own rounding errors, layer upon layer, and it is one row in fifty.
    """

    vectors: torch.Tensor
    """[texts, width]"""
    rows: torch.Tensor
    """The row of each text's first token."""
    texts: torch.Tensor
    """For each row, the text that it is the first token of, or -1."""

    @classmethod
    def of(cls, x: torch.Tensor, packed: Packed) -> "Firsts":
        """A copy of those rows of `x`, which is [tokens, width]."""
        rows = packed.offsets[:-1]
        texts = np.full(len(x), -1)
        texts[packed.bounds[:-1]] = np.arange(packed.texts)
        return cls(x[rows], rows, upload(texts, x.device))


class Embedded(NamedTuple):
    """Token vectors as BERTScore matches them."""

    packed: Packed
    vectors: torch.Tensor
    inverse_norms: torch.Tensor
    weights: torch.Tensor
