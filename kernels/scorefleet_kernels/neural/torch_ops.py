"""Each operation in plain torch. These serve the CPU and MPS, and are the oracle for their twins in triton_ops."""

import platform
from itertools import groupby
from typing import TypeVar, cast

import numpy as np
import torch
import torch.nn.functional as F

from scorefleet_kernels.neural.packed import Centred, Embedded, Firsts, Linear, Packed, upload
from scorefleet_kernels.neural.relative import Relative
from scorefleet_kernels.ragged import owners

Product = TypeVar("Product", bound=Linear | Centred)


def norm(x: torch.Tensor, bias: torch.Tensor, layer: Linear, eps: float, firsts: Firsts | None = None) -> torch.Tensor:
    """LayerNorm(x + bias), in fp32. It may overwrite x. `firsts` are added to their rows, and get the result."""
    summed = x.float().add_(bias)
    if firsts:
        summed.index_add_(0, firsts.rows, firsts.vectors)
    normed = F.layer_norm(summed, x.shape[1:], *layer, eps)
    if firsts:
        firsts.vectors.copy_(normed[firsts.rows])
    return normed.to(x.dtype)


def _has_onednn() -> bool:
    return platform.machine() in ("x86_64", "AMD64") and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")


def has_bf16_products() -> bool:
    """Whether this CPU has instructions for them. Every one with AMX has these too."""
    return _has_onednn() and torch.cpu._is_avx512_bf16_supported()


def prepared(layer: Product) -> Product:
    """The layer as the three products below are quickest with. On x86, oneDNN's are up to twice as fast as BLAS's."""
    suits = has_bf16_products() if layer.weight.dtype == torch.bfloat16 else layer.weight.dtype == torch.float32
    if layer.weight.device.type == "cpu" and suits and _has_onednn():
        return cast(Product, layer._replace(weight=torch.ops.mkldnn._reorder_linear_weight(layer.weight, 1024)))
    return layer


def _onednn(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None, gelu: bool = False
) -> torch.Tensor:
    """The sums and the bias are in fp32, and the result has the weight's type."""
    activation: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")
    return torch.ops.mkldnn._linear_pointwise(x.to(weight.dtype), weight, bias, *activation)


def linear(x: torch.Tensor, layer: Linear | Centred) -> torch.Tensor:
    if isinstance(layer, Centred):
        return _onednn(x - layer.centre, layer.weight).float().add_(layer.bias)
    if layer.weight.is_mkldnn:
        return _onednn(x, *layer)
    return F.linear(x, *layer)


def linear_gelu(x: torch.Tensor, layer: Linear | Centred) -> torch.Tensor:
    """The erf form. The tanh form, which cuBLAS offers fused, shifts BERTScore in its fourth decimal."""
    if isinstance(layer, Centred):
        return _onednn(x - layer.centre, layer.weight, layer.bias, gelu=True)
    if layer.weight.is_mkldnn:
        return _onednn(x, *layer, gelu=True)
    return F.gelu(F.linear(x, *layer))


def add_product(residual: torch.Tensor, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Overwrites `residual`."""
    if weight.is_mkldnn:
        return residual.add_(_onednn(x, weight))
    return residual.addmm_(x, weight.T)


def attention(qkv: torch.Tensor, packed: Packed, heads: int) -> torch.Tensor:
    """Self-attention within each text."""
    return relative_attention(qkv, packed, heads, None)


def relative_attention(qkv: torch.Tensor, packed: Packed, heads: int, relative: Relative | None) -> torch.Tensor:
    """With terms for the tokens' distances. Neighbours of equal length go in one call, so sorted texts are quickest."""
    out = qkv.new_empty(len(qkv), qkv.shape[1] // 3)
    start = 0
    for length, run in groupby(packed.lengths.tolist()):
        texts = len(list(run))
        rows = slice(start, start + texts * length)
        start = rows.stop
        q, k, v = qkv[rows].view(texts, length, 3, heads, out.shape[1] // heads).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, relative.logits(q, k) if relative else None)
        out[rows].view_as(q.transpose(1, 2)).copy_(mixed.transpose(1, 2))
    return out


def text_sums(x: torch.Tensor, packed: Packed) -> torch.Tensor:
    """[2, texts, width] in fp32: the sums over each text's tokens of x, and of its squares."""
    text = upload(owners(packed.lengths), x.device)
    x = x.float()
    return torch.stack([x.new_zeros(packed.texts, x.shape[1]).index_add_(0, text, part) for part in (x, x * x)])


def greedy_match(ours: Embedded, theirs: Embedded, left: np.ndarray, right: np.ndarray) -> torch.Tensor:
    """[pairs, 2]: the weighted sum of each token's best cosine in the other text, for our text and for theirs."""
    out = ours.weights.new_empty(len(left), 2)
    our_sums, their_sums = out.unbind(1)
    for pair, (i, j) in enumerate(zip(left.tolist(), right.tolist(), strict=True)):
        a = slice(ours.packed.bounds[i], ours.packed.bounds[i + 1])
        b = slice(theirs.packed.bounds[j], theirs.packed.bounds[j + 1])
        cosines = ours.vectors[a].float() @ theirs.vectors[b].float().T
        cosines *= ours.inverse_norms[a, None] * theirs.inverse_norms[b]
        our_sums[pair] = cosines.amax(1) @ ours.weights[a]
        their_sums[pair] = cosines.amax(0) @ theirs.weights[b]
    return out
