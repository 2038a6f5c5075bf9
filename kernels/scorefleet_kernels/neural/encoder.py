"""The packed encoder: BERT and its relatives without padding, and only as deep as is needed."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F

from scorefleet_kernels.neural.families import FAMILIES
from scorefleet_kernels.neural.layer import Layer, Output, activations_of, attend, prepared_layer, rounded
from scorefleet_kernels.neural.ops import ops_for
from scorefleet_kernels.neural.packed import Firsts, Packed, upload
from scorefleet_kernels.neural.torch_ops import add_product, linear
from scorefleet_kernels.neural.weights import Weights
from scorefleet_kernels.ragged import bounds_from


class Encoder(Protocol):
    device: torch.device
    width: int

    def last(self, packed: Packed) -> torch.Tensor:
        """[tokens, width]: the last layer's output."""


# With "firsts", the last layer works out each text's first token alone.
Reads = Literal["tokens", "firsts", "both"]


class State(NamedTuple):
    tokens: torch.Tensor
    firsts: Any
    """[texts, width] in fp32, if they were asked for."""


class PackedEncoder:
    def __init__(
        self, config: Mapping[str, Any], weights: Weights, prefix: str, dtype: torch.dtype, sample: Packed
    ) -> None:
        """`config` is transformers' as a dict, and the tensors have its names after `prefix`.

        `sample` is a few ordinary texts, on which the effect of rounding the weights to `dtype` is measured.
        """
        family = FAMILIES[config["model_type"]](config, weights, prefix)
        self.device = weights.device
        self.dtype = dtype
        self.ops = ops_for(weights.device)
        self.width = family.width
        self._heads = family.heads
        self._eps = family.eps
        self._embeddings = family.embeddings()
        self._layers: list[Layer] = []
        x = self._embedded(sample)
        for layer in family.layers():
            if dtype != torch.float32:
                layer, x = rounded(layer, dtype, x, sample, self._heads, self._eps)
            self._layers.append(prepared_layer(layer))

    @property
    def depth(self) -> int:
        return len(self._layers)

    def layers(self, packed: Packed, depth: int | None = None, reads: Reads = "tokens") -> Iterator[State]:
        """The embeddings, then each layer's output. Each is overwritten by the next."""
        layers = self._layers[:depth]
        x = self._embedded(packed)
        firsts = None if reads == "tokens" else Firsts.of(x, packed)
        x = x.to(activations_of(self.dtype))
        yield State(x, firsts.vectors if firsts else None)
        for layer in layers:
            mixed = attend(self.ops, linear(x, layer.qkv), packed, self._heads, layer.relative)
            convolved = layer.convolution.of(x, packed) if layer.convolution else None
            if firsts and reads == "firsts" and layer is layers[-1]:
                x = x[firsts.rows]
                mixed = mixed[firsts.rows]
                convolved = None if convolved is None else convolved[firsts.rows]
                each = torch.arange(packed.texts, device=self.device)
                firsts = Firsts(firsts.vectors, each, each)
            x = self._add_and_norm(x, mixed, layer.out, firsts)
            x = self._add_and_norm(x, self.ops.linear_gelu(x, layer.up), layer.down, firsts)
            if layer.convolution and convolved is not None:
                if firsts:
                    x[firsts.rows] = 0
                no_bias = torch.zeros_like(layer.convolution.norm.bias)
                x = self.ops.norm(convolved.add_(x), no_bias, layer.convolution.norm, self._eps, firsts)
            yield State(x, firsts.vectors if firsts else None)

    def _add_and_norm(
        self, residual: torch.Tensor, x: torch.Tensor, output: Output, firsts: Firsts | None
    ) -> torch.Tensor:
        """The product is added onto the residual as it is made, and its bias goes in with the norm."""
        if firsts:
            residual[firsts.rows] = 0 if output.first_bias is None else output.first_bias
        summed = add_product(residual, x, output.linear.weight)
        return self.ops.norm(summed, output.linear.bias, output.norm, self._eps, firsts)

    def last(self, packed: Packed) -> torch.Tensor:
        return deque(self.layers(packed), maxlen=1)[0].tokens

    def first_tokens(self, packed: Packed) -> torch.Tensor:
        """[texts, width] in fp32: the last layer's output at each text's first token."""
        return deque(self.layers(packed, reads="firsts"), maxlen=1)[0].firsts

    def _embedded(self, packed: Packed) -> torch.Tensor:
        words, positions, segments, norm, padding = self._embeddings
        ids, places = upload(np.stack([packed.ids, _places(packed, padding)]), self.device)
        x = F.embedding(ids, words)
        if positions is not None:
            x += F.embedding(places, positions)
        if packed.segments is not None:
            x += F.embedding(upload(packed.segments, self.device), segments - segments[0])
        return self.ops.norm(x, segments[0], norm, self._eps)


def _places(packed: Packed, padding: int | None) -> np.ndarray:
    """Each token's position. RoBERTa counts from just after its padding id, and skips any padding token in the text."""
    counted = np.ones(len(packed.ids), np.int64) if padding is None else packed.ids != padding
    counts = bounds_from(counted)
    places = (counts[1:] - np.repeat(counts[packed.bounds[:-1]], packed.lengths)) * counted
    return places + (-1 if padding is None else padding)


class PaddedEncoder:
    """Any other architecture, as a transformers model on padded batches."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self.device = model.device
        self.width = model.config.hidden_size

    def last(self, packed: Packed) -> torch.Tensor:
        lengths = packed.lengths
        parts = []
        first = 0
        while first < packed.texts:
            # Sorted texts go together while the padding stays small.
            alike = np.abs(lengths[first:] - lengths[first]) <= lengths[first] // 8
            last = first + int(np.argmin(np.append(alike, False)))
            mask = np.arange(lengths[first:last].max()) < lengths[first:last, None]
            ids = np.full(mask.shape, self._model.config.pad_token_id or 0)
            ids[mask] = packed.ids[packed.bounds[first] : packed.bounds[last]]
            states = self._model(upload(ids, self.device), attention_mask=upload(mask.astype(np.int64), self.device))[0]
            parts.append(states.flatten(0, 1)[upload(np.flatnonzero(mask), self.device)])
            first = last
        return torch.cat(parts)
