"""Texts end to end in one matrix, so that no arithmetic is spent on padding."""

from typing import NamedTuple

import numpy as np
import torch

from scorefleet_kernels.ragged import bounds_from


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copies without waiting for the work that the device has queued."""
    tensor = torch.from_numpy(np.require(array, requirements="CW"))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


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


class Embedded(NamedTuple):
    """Token vectors as BERTScore matches them."""

    packed: Packed
    vectors: torch.Tensor
    inverse_norms: torch.Tensor
    weights: torch.Tensor
