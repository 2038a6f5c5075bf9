"""One layer of the packed encoder, and its rounding to fp16 or bf16."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from scorefleet_kernels.neural import torch_ops as ops
from scorefleet_kernels.neural.packed import Centred, Linear, Packed, upload
from scorefleet_kernels.neural.relative import Relative
from scorefleet_kernels.ragged import owners


class Output(NamedTuple):
    """How each half of a layer ends: a product that is added to the residual, and a norm."""

    linear: Linear
    norm: Linear
    first_bias: torch.Tensor | None = None
    """A further bias for each text's first token."""


class Convolution(NamedTuple):
    """The larger DeBERTa-v2 models add this, of a layer's input, to its output, and norm the sum."""

    weights: torch.Tensor
    """[neighbours, width, width]"""
    bias: torch.Tensor
    activation: Callable[[torch.Tensor], torch.Tensor]
    norm: Linear

    def of(self, x: torch.Tensor, packed: Packed) -> torch.Tensor:
        reach = len(self.weights) // 2
        texts = np.pad(owners(packed.lengths), reach, constant_values=-1)
        padded = torch.nn.functional.pad(x, (0, 0, reach, reach))
        total = self.bias.to(x.dtype).repeat(len(x), 1)
        for shift, weight in enumerate(self.weights):
            neighbours = slice(shift, shift + len(x))
            in_same_text = upload(texts[neighbours] == texts[reach : reach + len(x)], x.device)
            total.addmm_(padded[neighbours].where(in_same_text[:, None], 0), weight.T)
        return self.activation(total)


class Layer(NamedTuple):
    qkv: Linear | Centred
    out: Output
    up: Linear | Centred
    down: Output
    relative: Relative | None = None
    convolution: Convolution | None = None


def attend(ops: Any, qkv: torch.Tensor, packed: Packed, heads: int, relative: Relative | None) -> torch.Tensor:
    if relative is None:
        return ops.attention(qkv, packed, heads)
    return ops.relative_attention(qkv, packed, heads, relative)


def activations_of(dtype: torch.dtype) -> torch.dtype:
    """The type of all but the products, for weights in `dtype`. bf16 has 8 bits, too few for the residual."""
    return torch.float32 if dtype == torch.bfloat16 else dtype


def prepared_layer(layer: Layer) -> Layer:
    out, down = (output._replace(linear=ops.prepared(output.linear)) for output in (layer.out, layer.down))
    return layer._replace(qkv=ops.prepared(layer.qkv), out=out, up=ops.prepared(layer.up), down=down)


def rounded(
    layer: Layer, dtype: torch.dtype, x: torch.Tensor, sample: Packed, heads: int, eps: float
) -> tuple[Layer, torch.Tensor]:
    """The layer with its products' weights in `dtype`, and its exact output for `x`, the sample's input to it.

    A weight is rounded the same way for every text, so its error does not average out over a corpus. Most of that
    error is a constant shift. It is measured on the sample and added back through the biases, which stay in fp32
    (bias correction, Nagel et al., 2019).
    """
    assert isinstance(layer.qkv, Linear) and isinstance(layer.up, Linear)
    activations = activations_of(dtype)

    def attention(x: torch.Tensor, qkv: Linear | Centred) -> torch.Tensor:
        return attend(ops, ops.linear(x, qkv), sample, heads, layer.relative)

    def rounded_half(
        x: torch.Tensor, inner: Callable[[torch.Tensor, Linear | Centred], torch.Tensor], entry: Linear, output: Output
    ) -> tuple[Linear | Centred, Output, torch.Tensor]:
        low_entry: Linear | Centred
        if dtype == torch.bfloat16:
            low_entry = Centred.of(entry, x)
            hidden = inner(x, low_entry).float()
        else:
            low_entry = Linear(entry.weight.to(dtype), entry.bias.to(dtype))
            hidden = inner(x, Linear(low_entry.weight.float(), low_entry.bias.float()))
        low_weight = output.linear.weight.to(dtype)
        exact = inner(x, entry) @ output.linear.weight.T
        errors = exact - hidden @ low_weight.float().T
        shift = errors.mean(0)
        first_shift = errors[sample.offsets[:-1]].mean(0) - shift
        low_output = Output(Linear(low_weight, output.linear.bias + shift), output.norm, first_shift.to(activations))
        return low_entry, low_output, ops.norm(x + exact, output.linear.bias, output.norm, eps)

    qkv, out, y = rounded_half(x, attention, layer.qkv, layer.out)
    up, down, y = rounded_half(y, ops.linear_gelu, layer.up, layer.down)
    convolution = layer.convolution
    if convolution:
        y = torch.nn.functional.layer_norm(y + convolution.of(x, sample), y.shape[1:], *convolution.norm, eps)
        convolution = convolution._replace(weights=convolution.weights.to(activations))
    return Layer(qkv, out, up, down, layer.relative.to(activations) if layer.relative else None, convolution), y
