"""The packed encoder: BERT, RoBERTa, XLM-R and DistilBERT without padding, and only as deep as is needed."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F

from scorefleet_kernels.neural.layer import Layer, Output, prepared_layer, rounded
from scorefleet_kernels.neural.ops import ops_for
from scorefleet_kernels.neural.packed import Firsts, Linear, Packed, upload
from scorefleet_kernels.neural.torch_ops import add_product, linear
from scorefleet_kernels.neural.weights import Weights
from scorefleet_kernels.ragged import bounds_from

_ROBERTAS = ("roberta", "xlm-roberta", "camembert")


class _Names(NamedTuple):
    """What transformers calls a family's stack of layers, and the parts of one."""

    stack: str
    query: str
    key: str
    value: str
    out: str
    out_norm: str
    up: str
    down: str
    down_norm: str


_BERT_NAMES = _Names(
    stack="encoder.layer",
    query="attention.self.query",
    key="attention.self.key",
    value="attention.self.value",
    out="attention.output.dense",
    out_norm="attention.output.LayerNorm",
    up="intermediate.dense",
    down="output.dense",
    down_norm="output.LayerNorm",
)
_DISTILBERT_NAMES = _Names(
    stack="transformer.layer",
    query="attention.q_lin",
    key="attention.k_lin",
    value="attention.v_lin",
    out="attention.out_lin",
    out_norm="sa_layer_norm",
    up="ffn.lin1",
    down="ffn.lin2",
    down_norm="output_layer_norm",
)


def _read_norm(weights: Weights, name: str, width: int) -> Linear:
    """It stays in fp32: rounding a norm's gains would tilt every text the same way."""
    return Linear(weights.take(f"{name}.weight", width), weights.take(f"{name}.bias", width))


def _read_layer(weights: Weights, prefix: str, names: _Names, width: int) -> Layer:
    parts = [weights.linear(prefix + name, width, width) for name in (names.query, names.key, names.value)]
    qkv = Linear(torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts]))
    out = weights.linear(prefix + names.out, width, width)
    up = weights.linear(prefix + names.up, None, width)
    down = weights.linear(prefix + names.down, width, len(up.weight))
    out_norm = _read_norm(weights, prefix + names.out_norm, width)
    down_norm = _read_norm(weights, prefix + names.down_norm, width)
    return Layer(qkv, Output(out, out_norm), up, Output(down, down_norm))


def is_packable(config: Mapping[str, Any]) -> bool:
    return (
        config["model_type"] in ("bert", "distilbert", *_ROBERTAS)
        and config.get("hidden_act", config.get("activation")) == "gelu"
        and config.get("position_embedding_type") in (None, "absolute")
        and not config.get("is_decoder")
    )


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
        distilled = config["model_type"] == "distilbert"
        self.device = weights.device
        self.dtype = dtype
        self.ops = ops_for(weights.device)
        self._heads = config["n_heads" if distilled else "num_attention_heads"]
        self._eps = 1e-12 if distilled else config["layer_norm_eps"]
        self._padding = config["pad_token_id"] if config["model_type"] in _ROBERTAS else None
        self.width = config["dim" if distilled else "hidden_size"]

        def table(name: str, rows: int | None) -> torch.Tensor:
            return weights.take(f"{prefix}embeddings.{name}_embeddings.weight", rows, self.width)

        self._words = table("word", None)
        self._positions = table("position", config["max_position_embeddings"])
        self._segments = self._words.new_zeros(1, self.width) if distilled else table("token_type", None)
        self._norm = _read_norm(weights, f"{prefix}embeddings.LayerNorm", self.width)
        self._layers: list[Layer] = []
        x = self._embedded(sample)
        names = _DISTILBERT_NAMES if distilled else _BERT_NAMES
        for number in range(config["n_layers" if distilled else "num_hidden_layers"]):
            layer = _read_layer(weights, f"{prefix}{names.stack}.{number}.", names, self.width)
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
        x = x.to(self.dtype)
        yield State(x, firsts.vectors if firsts else None)
        for layer in layers:
            mixed = self.ops.attention(linear(x, layer.qkv), packed, self._heads)
            if firsts and reads == "firsts" and layer is layers[-1]:
                x = x[firsts.rows]
                mixed = mixed[firsts.rows]
                each = torch.arange(packed.texts, device=self.device)
                firsts = Firsts(firsts.vectors, each, each)
            x = self._add_and_norm(x, mixed, layer.out, firsts)
            x = self._add_and_norm(x, self.ops.linear_gelu(x, layer.up), layer.down, firsts)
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
        # RoBERTa counts positions from just after its padding id, and skips any padding token in the text.
        counted = np.ones(len(packed.ids), np.int64) if self._padding is None else packed.ids != self._padding
        counts = bounds_from(counted)
        positions = (counts[1:] - np.repeat(counts[packed.bounds[:-1]], packed.lengths)) * counted
        positions += -1 if self._padding is None else self._padding
        ids, positions = upload(np.stack([packed.ids, positions]), self.device)
        x = F.embedding(ids, self._words).add_(F.embedding(positions, self._positions))
        if packed.segments is not None:
            x += F.embedding(upload(packed.segments, self.device), self._segments - self._segments[0])
        return self.ops.norm(x, self._segments[0], self._norm, self._eps)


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
