"""A small seeded case for each Triton kernel, to compare it with its torch twin on the GPU at hand."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from scorefleet_kernels.neural.packed import Embedded, Firsts, Linear, Packed
from scorefleet_kernels.neural.relative import Relative

Op = Callable[..., torch.Tensor]

# Either side of the kernels' blocks of 16 and 64 tokens.
_LENGTHS = [1, 2, 17, 63, 64, 65, 130]
_COPIES_ON_A_GPU = 7  # Enough rows that a program of a persistent product takes more than one tile.
# By the type of the result. A few roundings apart is right, and a kernel that is wrong is far further.
_TOLERANCES = {torch.float16: 5e-3, torch.float32: 2e-4}


class Sample:
    """Two samples give the same numbers, whatever their types. torch's own generator is left as it is."""

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        self._dtype = dtype
        self._generator = torch.Generator(device).manual_seed(0)
        lengths = np.repeat(_LENGTHS, _COPIES_ON_A_GPU if device.type == "cuda" else 1)
        self.tokens = int(lengths.sum())
        self.packed = Packed.of(np.zeros(self.tokens, np.int32), lengths, device)

    def fp32(self, *shape: int, spread: float = 1) -> torch.Tensor:
        """Numbers that fp16 holds exactly."""
        values = torch.randn(shape, generator=self._generator, device=self.device, dtype=torch.float32)
        return (values * spread).half().float()

    def typed(self, *shape: int, spread: float = 1) -> torch.Tensor:
        return self.fp32(*shape, spread=spread).to(self._dtype)


class Trial(NamedTuple):
    variant_of: Callable[..., tuple[Any, ...]]
    """From a call's arguments, what the kernel is compiled for: their type, and then its other constants."""
    run: Callable[..., list[torch.Tensor]]
    """From an op, a sample and those other constants, all that the op writes."""

    def agrees(self, kernel: Op, twin: Op, device: torch.device, dtype: torch.dtype, *constants: Any) -> bool:
        """The twin works in fp32, so that only the kernel's rounding counts."""
        found = self.run(kernel, Sample(device, dtype), *constants)
        expected = self.run(twin, Sample(device, torch.float32), *constants)
        return all(map(_is_close, found, expected))


def _is_close(found: torch.Tensor, expected: torch.Tensor) -> bool:
    tolerance = _TOLERANCES[found.dtype]
    return found.shape == expected.shape and torch.allclose(found.float(), expected, rtol=tolerance, atol=tolerance)


def _norm(op: Op, sample: Sample, width: int, has_firsts: bool) -> list[torch.Tensor]:
    x = sample.typed(sample.tokens, width)
    bias = sample.fp32(width)
    layer = Linear(sample.fp32(width), sample.fp32(width))
    if not has_firsts:
        return [op(x, bias, layer, 1e-5)]
    firsts = Firsts.of(sample.fp32(sample.tokens, width), sample.packed)
    return [op(x, bias, layer, 1e-5, firsts), firsts.vectors]


def _linear_gelu(op: Op, sample: Sample, outputs: int, inputs: int) -> list[torch.Tensor]:
    layer = Linear(sample.typed(outputs, inputs, spread=inputs**-0.5), sample.typed(outputs))
    return [op(sample.typed(sample.tokens, inputs), layer)]


def _attention(op: Op, sample: Sample, width: int, heads: int) -> list[torch.Tensor]:
    return [op(sample.typed(sample.tokens, width), sample.packed, heads)]


def _relative_attention(
    op: Op, sample: Sample, width: int, heads: int, reach: int, is_bias: bool
) -> list[torch.Tensor]:
    table = heads, 2 * reach + 1, width // 3 // heads
    relative = Relative(sample.fp32(*table[:2])) if is_bias else Relative(None, *sample.typed(2, *table, spread=0.5))
    return [op(sample.typed(sample.tokens, width), sample.packed, heads, relative)]


def _relative_variant(qkv: torch.Tensor, packed: Packed, heads: int, relative: Relative) -> tuple[Any, ...]:
    return qkv.dtype, qkv.shape[1], heads, relative.reach, relative.bias is not None


def _text_sums(op: Op, sample: Sample, width: int) -> list[torch.Tensor]:
    return [op(sample.typed(sample.tokens, width), sample.packed)]


def _greedy_match(op: Op, sample: Sample, width: int) -> list[torch.Tensor]:
    def embedded() -> Embedded:
        vectors = sample.typed(sample.tokens, width)
        inverse_norms = torch.linalg.vector_norm(vectors, dim=1, dtype=torch.float32).reciprocal_()
        return Embedded(sample.packed, vectors, inverse_norms, sample.fp32(sample.tokens).abs())

    one_of_each_length = np.unique(sample.packed.lengths, return_index=True)[1]
    return [op(embedded(), embedded(), one_of_each_length, np.roll(one_of_each_length, 1))]


TRIALS = {
    "norm": Trial(lambda x, bias, layer, eps, firsts=None: (x.dtype, x.shape[1], firsts is not None), _norm),
    "linear_gelu": Trial(lambda x, layer: (x.dtype, *layer.weight.shape), _linear_gelu),
    "attention": Trial(lambda qkv, packed, heads: (qkv.dtype, qkv.shape[1], heads), _attention),
    "relative_attention": Trial(_relative_variant, _relative_attention),
    "text_sums": Trial(lambda x, packed: (x.dtype, x.shape[1]), _text_sums),
    "greedy_match": Trial(lambda ours, *others: (ours.vectors.dtype, ours.vectors.shape[1]), _greedy_match),
}
