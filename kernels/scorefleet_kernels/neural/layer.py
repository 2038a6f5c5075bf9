"""One layer of the packed encoder, and its rounding to fp16."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from scorefleet_kernels.neural import torch_ops as ops
from scorefleet_kernels.neural.packed import Linear, Packed


class Output(NamedTuple):
    """How each half of a layer ends: a product that is added to the residual, and a norm."""

    linear: Linear
    norm: Linear
    first_bias: torch.Tensor | None = None
    """A further bias for each text's first token."""


class Layer(NamedTuple):
    qkv: Linear
    out: Output
    up: Linear
    down: Output


def prepared_layer(layer: Layer) -> Layer:
    out, down = (output._replace(linear=ops.prepared(output.linear)) for output in (layer.out, layer.down))
    return Layer(ops.prepared(layer.qkv), out, ops.prepared(layer.up), down)


def rounded(
    layer: Layer, dtype: torch.dtype, x: torch.Tensor, sample: Packed, heads: int, eps: float
) -> tuple[Layer, torch.Tensor]:
    """The layer with its products' weights in `dtype`, and its exact output for `x`, the sample's input to it.

    A weight is rounded the same way for every text, so its error does not average out over a corpus. Most of that
    error is a constant shift. It is measured on the sample and added back through the biases, which stay in fp32
    (bias correction, Nagel et al., 2019).
    """

    def attend(x: torch.Tensor, qkv: Linear) -> torch.Tensor:
        return ops.attention(ops.linear(x, qkv), sample, heads)

    def rounded_half(
        x: torch.Tensor, inner: Callable[[torch.Tensor, Linear], torch.Tensor], entry: Linear, output: Output
    ) -> tuple[Linear, Output, torch.Tensor]:
        low_entry = Linear(entry.weight.to(dtype), entry.bias.to(dtype))
        low_weight = output.linear.weight.to(dtype)
        exact = inner(x, entry) @ output.linear.weight.T
        inexact = inner(x, Linear(low_entry.weight.float(), low_entry.bias.float())) @ low_weight.float().T
        errors = exact - inexact
        shift = errors.mean(0)
        first_shift = errors[sample.offsets[:-1]].mean(0) - shift
        low_output = Output(Linear(low_weight, output.linear.bias + shift), output.norm, first_shift.to(dtype))
        return low_entry, low_output, ops.norm(x + exact, output.linear.bias, output.norm, eps)

    qkv, out, x = rounded_half(x, attend, layer.qkv, layer.out)
    up, down, x = rounded_half(x, ops.linear_gelu, layer.up, layer.down)
    return Layer(qkv, out, up, down), x
