"""One vector a text from a weighted mix of an encoder's layers, as COMET makes it."""

from typing import NamedTuple

import numpy as np
import torch

from scorefleet_kernels.neural.encoder import PackedEncoder, Reads
from scorefleet_kernels.neural.packed import Packed, upload
from scorefleet_kernels.ragged import owners


class Mix(NamedTuple):
    weights: list[float]
    """One for the embeddings, then one a layer."""
    normalise: bool
    """Whether each layer is first standardised by one mean and variance a text."""
    pool: str
    """avg, max or cls."""
    padding: int
    """A padding token inside a text is left out of avg's sum, though not its divisor, and out of max."""


def sparsemax(scores: np.ndarray) -> np.ndarray:
    """The nearest point on the simplex (Martins and Astudillo, 2016)."""
    thresholds = (np.cumsum(np.sort(scores)[::-1]) - 1) / np.arange(1, len(scores) + 1)
    return np.maximum(scores - thresholds.max(), 0)


def _reads(mix: Mix) -> Reads:
    if mix.pool != "cls":
        return "tokens"
    return "both" if mix.normalise else "firsts"


def pooled(encoder: PackedEncoder, packed: Packed, mix: Mix) -> torch.Tensor:
    """[texts, width] in fp32. The mix is linear, so for avg and cls each layer is pooled first and mixed after."""
    device = encoder.device
    depth = max(layer for layer, weight in enumerate(mix.weights) if weight)
    lengths = upload(packed.lengths.astype(np.float32), device)[:, None]
    skipped = np.flatnonzero(packed.ids == mix.padding)
    if mix.pool == "max" or len(skipped):
        token_texts = upload(owners(packed.lengths), device)
        skipped_tokens = upload(skipped, device)
    mixed = torch.zeros(len(packed.ids) if mix.pool == "max" else packed.texts, encoder.width, device=device)
    for layer, (x, firsts) in enumerate(encoder.layers(packed, depth, _reads(mix))):
        if not mix.weights[layer]:
            continue
        if mix.normalise or mix.pool == "avg":
            sums = encoder.ops.text_sums(x, packed)
        if mix.normalise:
            mean, square = sums.mean(2, keepdim=True) / lengths
            scale = torch.rsqrt(torch.addcmul(square, mean, mean, value=-1) + 1e-12)
        if mix.pool == "avg":
            totals, _ = sums
            part = (totals / lengths - mean) * scale if mix.normalise else totals / lengths
            if len(skipped):
                within = token_texts[skipped_tokens]
                rows = x[skipped_tokens].float()
                rows = (rows - mean[within]) * scale[within] if mix.normalise else rows
                part.index_add_(0, within, -rows / lengths[within])
        elif mix.pool == "max":
            part = (x - mean[token_texts]) * scale[token_texts] if mix.normalise else x
        else:
            part = (firsts - mean) * scale if mix.normalise else firsts
        mixed.add_(part, alpha=mix.weights[layer])
    if mix.pool != "max":
        return mixed
    mixed[skipped_tokens] = -torch.inf
    out = mixed.new_full((packed.texts, encoder.width), -torch.inf)
    return out.scatter_reduce_(0, token_texts[:, None].expand_as(mixed), mixed, "amax")
