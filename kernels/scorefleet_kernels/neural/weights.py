"""A checkpoint's tensors, taken strictly: none may be missing, misshapen or left over."""

import re
from collections.abc import Mapping

import torch

from scorefleet_kernels.neural.packed import Linear


class WeightsError(Exception):
    """The message names the tensor."""


def _modern(name: str) -> str:
    """Checkpoints from TensorFlow's time have other names for a norm's two tensors."""
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")


class Weights:
    def __init__(self, tensors: Mapping[str, torch.Tensor], device: torch.device) -> None:
        self.device = device
        self.left = {_modern(name): tensor for name, tensor in tensors.items()}

    def take(self, name: str, *shape: int | None) -> torch.Tensor:
        """None in `shape` is a size that the file decides."""
        tensor = self.left.pop(name, None)
        if not isinstance(tensor, torch.Tensor):
            raise WeightsError(f"it lacks the tensor {name}")
        sizes_fit = all(size in (None, has) for size, has in zip(shape, tensor.shape, strict=False))
        if tensor.dim() != len(shape) or not sizes_fit:
            raise WeightsError(f"its tensor {name} has the shape {tuple(tensor.shape)}, where {shape} is needed")
        return tensor.detach().to(self.device).float().contiguous()

    def linear(self, name: str, outputs: int | None, inputs: int) -> Linear:
        weight = self.take(f"{name}.weight", outputs, inputs)
        return Linear(weight, self.take(f"{name}.bias", len(weight)))

    def stack(self, names: str, inputs: int) -> list[Linear]:
        """As many linear layers as the file has, named by `names` with 0, 1 and so on."""
        layers = [self.linear(f"{names}.0", None, inputs)]
        while f"{names}.{len(layers)}.weight" in self.left:
            layers.append(self.linear(f"{names}.{len(layers)}", None, len(layers[-1].weight)))
        return layers

    def finish(self, unused: str) -> None:
        """`unused` is a pattern for the tensors that are known to play no part in a score."""
        for name in self.left:
            if not re.search(f"{unused}|position_ids$", name):
                raise WeightsError(f"it has a tensor that is not understood, {name}")
