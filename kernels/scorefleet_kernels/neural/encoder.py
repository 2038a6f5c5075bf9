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
_BERT_NAMES = """encoder.layer attention.self.query attention.self.key attention.self.value attention.output.dense
    attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm""".split()
_DISTILBERT_NAMES = """transformer.layer attention.q_lin attention.k_lin attention.v_lin attention.out_lin
    sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm""".split()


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
        self.device, self.dtype, self.ops = weights.device, dtype, ops_for(weights.device)
        self._heads = config["n_heads" if distilled else "num_attention_heads"]
        self._eps = 1e-12 if distilled else config["layer_norm_eps"]
        self._padding = config["pad_token_id"] if config["model_type"] in _ROBERTAS else None
        self.width = width = config["dim" if distilled else "hidden_size"]

        # Only the products' weights take `dtype`. Rounding a norm's gains would tilt every text the same way.
        def norm(name: str) -> Linear:
            return Linear(*(weights.take(f"{name}.{part}", width) for part in ("weight", "bias")))

        def table(name: str, rows: int | None) -> torch.Tensor:
            return weights.take(f"{prefix}embeddings.{name}_embeddings.weight", rows, width)

        self._words, self._positions = table("word", None), table("position", config["max_position_embeddings"])
        self._segments = self._words.new_zeros(1, width) if distilled else table("token_type", None)
        self._norm, self._layers = norm(f"{prefix}embeddings.LayerNorm"), []
        x = self._embedded(sample)
        stack, *parts = _DISTILBERT_NAMES if distilled else _BERT_NAMES
        for number in range(config["n_layers" if distilled else "num_hidden_layers"]):
            *names, first_norm, up, down, second_norm = (f"{prefix}{stack}.{number}.{part}" for part in parts)
            *qkv, out = (weights.linear(name, width, width) for name in names)
            joined, wide = Linear(*map(torch.cat, zip(*qkv, strict=True))), weights.linear(up, None, width)
            narrow = weights.linear(down, width, len(wide.weight))
            layer = Layer(joined, Output(out, norm(first_norm)), wide, Output(narrow, norm(second_norm)))
            if dtype != torch.float32:
                layer, x = rounded(layer, dtype, x, sample, self._heads, self._eps)
            self._layers.append(prepared_layer(layer))

    @property
    def depth(self) -> int:
        return len(self._layers)

    def layers(self, packed: Packed, depth: int | None = None, reads: Reads = "tokens") -> Iterator[State]:
        """The embeddings, then each layer's output. Each is overwritten by the next."""
        layers, x, firsts = self._layers[:depth], self._embedded(packed), None
        if reads != "tokens":
            texts = np.full(len(x), -1)
            texts[packed.bounds[:-1]] = np.arange(packed.texts)
            firsts = Firsts(x[packed.offsets[:-1]], packed.offsets[:-1], upload(texts, self.device))
        x = x.to(self.dtype)
        yield State(x, firsts.vectors if firsts else None)
        for layer in layers:
            mixed = self.ops.attention(linear(x, layer.qkv), packed, self._heads)
            if firsts and reads == "firsts" and layer is layers[-1]:
                x, mixed, each = x[firsts.rows], mixed[firsts.rows], torch.arange(packed.texts, device=self.device)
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
        return self.ops.norm(
            add_product(residual, x, output.linear.weight), output.linear.bias, output.norm, self._eps, firsts
        )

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
        self._model, self.device, self.width = model, model.device, model.config.hidden_size

    def last(self, packed: Packed) -> torch.Tensor:
        lengths, parts, first = packed.lengths, [], 0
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
