"""The families that the packed encoder runs, each read from transformers' config and names into the same parts."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

from scorefleet_kernels.neural.layer import Convolution, Layer, Output
from scorefleet_kernels.neural.packed import Linear
from scorefleet_kernels.neural.relative import Relative, deberta_rows, mpnet_bias
from scorefleet_kernels.neural.weights import Weights

Config = Mapping[str, Any]

_MPNET_BUCKETS = 32
_ACTIVATIONS: dict[str, Any] = {"gelu": F.gelu, "tanh": torch.tanh}


class Embeddings(NamedTuple):
    words: torch.Tensor
    positions: torch.Tensor | None
    segments: torch.Tensor
    norm: Linear
    padding: int | None
    """Where there is one, positions count from just after this id, and pass over any such token in a text."""


def width_and_heads(config: Config) -> tuple[int, int]:
    """DistilBERT has names of its own for them."""
    return config.get("hidden_size") or config["dim"], config.get("num_attention_heads") or config["n_heads"]


class Bert:
    """The names below are those of the stack of layers, and of the parts of one."""

    stack = "encoder.layer"
    qkv = ("attention.self.query", "attention.self.key", "attention.self.value")
    out = "attention.output.dense"
    out_norm = "attention.output.LayerNorm"
    up = "intermediate.dense"
    down = "output.dense"
    down_norm = "output.LayerNorm"

    def __init__(self, config: Config, weights: Weights, prefix: str) -> None:
        self.width, self.heads = width_and_heads(config)
        self.eps: float = config.get("layer_norm_eps", 1e-12)
        self._config = config
        self._weights = weights
        self._prefix = prefix

    @staticmethod
    def suits(config: Config) -> bool:
        return (
            config.get("hidden_act", config.get("activation")) == "gelu"
            and config.get("position_embedding_type") in (None, "absolute")
            and not config.get("is_decoder")
        )

    def embeddings(self) -> Embeddings:
        words = self._table("embeddings.word_embeddings")
        positions = None
        if self._config.get("position_biased_input", True):
            positions = self._table("embeddings.position_embeddings", self._config["max_position_embeddings"])
        segments = self._table("embeddings.token_type_embeddings") if self._has_segments() else words[:1] * 0
        return Embeddings(words, positions, segments, self._norm("embeddings.LayerNorm"), self._padding())

    def layers(self) -> Iterator[Layer]:
        """One at a time, so that each can be rounded before the next is read."""
        for number in range(self._config.get("n_layers", self._config.get("num_hidden_layers"))):
            yield self._layer(f"{self.stack}.{number}.")

    def _has_segments(self) -> bool:
        return self._config["type_vocab_size"] > 0

    def _padding(self) -> int | None:
        return None

    def _layer(self, name: str) -> Layer:
        qkv = self._qkv(name)
        out = Output(self._linear(name + self.out), self._norm(name + self.out_norm))
        up = self._weights.linear(self._prefix + name + self.up, None, self.width)
        down = self._weights.linear(self._prefix + name + self.down, self.width, len(up.weight))
        return Layer(qkv, out, up, Output(down, self._norm(name + self.down_norm)))

    def _qkv(self, name: str) -> Linear:
        parts = [self._linear(name + part) for part in self.qkv]
        return Linear(torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts]))

    def _take(self, name: str, *shape: int | None) -> torch.Tensor:
        return self._weights.take(self._prefix + name, *shape)

    def _table(self, name: str, rows: int | None = None) -> torch.Tensor:
        return self._take(f"{name}.weight", rows, self.width)

    def _linear(self, name: str) -> Linear:
        return self._weights.linear(self._prefix + name, self.width, self.width)

    def _norm(self, name: str) -> Linear:
        """It stays in fp32: rounding a norm's gains would tilt every text the same way."""
        return Linear(self._take(f"{name}.weight", self.width), self._take(f"{name}.bias", self.width))


class Roberta(Bert):
    def _padding(self) -> int | None:
        return self._config["pad_token_id"]


class DistilBert(Bert):
    stack = "transformer.layer"
    qkv = ("attention.q_lin", "attention.k_lin", "attention.v_lin")
    out = "attention.out_lin"
    out_norm = "sa_layer_norm"
    up = "ffn.lin1"
    down = "ffn.lin2"
    down_norm = "output_layer_norm"

    def _has_segments(self) -> bool:
        return False


class MpNet(Bert):
    qkv = ("attention.attn.q", "attention.attn.k", "attention.attn.v")
    out = "attention.attn.o"
    out_norm = "attention.LayerNorm"

    @staticmethod
    def suits(config: Config) -> bool:
        return Bert.suits(config) and config["relative_attention_num_buckets"] == _MPNET_BUCKETS

    def layers(self) -> Iterator[Layer]:
        relative = mpnet_bias(self._take("encoder.relative_attention_bias.weight", _MPNET_BUCKETS, self.heads))
        return (layer._replace(relative=relative) for layer in super().layers())

    def _has_segments(self) -> bool:
        return False

    def _padding(self) -> int | None:
        return 1  # Whatever the config says.


class DebertaV2(Bert):
    """And v3, which differs only in its training."""

    qkv = ("attention.self.query_proj", "attention.self.key_proj", "attention.self.value_proj")

    @staticmethod
    def suits(config: Config) -> bool:
        width = config["hidden_size"]
        head_width = width // config["num_attention_heads"]
        return (
            Bert.suits(config)
            and config["relative_attention"]
            and sorted(config["pos_att_type"] or []) == ["c2p", "p2c"]
            and config.get("embedding_size", width) == width
            and config.get("attention_head_size", head_width) == head_width
            and config.get("conv_groups", 1) == 1
            and config.get("conv_act", "tanh") in _ACTIVATIONS
            and not config.get("talking_head")
        )

    def layers(self) -> Iterator[Layer]:
        config = self._config
        reach = config["max_relative_positions"]
        reach = reach if reach > 0 else config["max_position_embeddings"]
        buckets = config.get("position_buckets", -1)
        positions = self._table("encoder.rel_embeddings", 2 * (buckets if buckets > 0 else reach))
        if "layer_norm" in config.get("norm_rel_ebd", "").lower():
            positions = F.layer_norm(positions, [self.width], *self._norm("encoder.LayerNorm"), self.eps)
        rows = deberta_rows(reach, buckets).to(positions.device)

        def by_distance(projection: Linear) -> torch.Tensor:
            return F.linear(positions, *projection)[rows].unflatten(1, (self.heads, -1)).transpose(0, 1).contiguous()

        convolution = self._convolution()
        for number, layer in enumerate(super().layers()):
            assert isinstance(layer.qkv, Linear)
            query, key = self._position_projections(f"{self.stack}.{number}.attention.self.", layer.qkv)
            # A logit is three products, and DeBERTa divides it by a further root of 3. Its queries can do that.
            shares = torch.ones_like(layer.qkv.bias)
            shares[: self.width] = 3**-0.5
            yield layer._replace(
                qkv=Linear(layer.qkv.weight * shares[:, None], layer.qkv.bias * shares),
                relative=Relative(keys=by_distance(key), queries=by_distance(query) * 3**-0.5),
                convolution=None if number else convolution,
            )

    def _position_projections(self, name: str, qkv: Linear) -> tuple[Linear, Linear]:
        """What makes queries, and keys, of the positions' vectors."""
        if not self._config.get("share_att_key"):
            return self._linear(name + "pos_query_proj"), self._linear(name + "pos_key_proj")
        query, key, _ = map(Linear, qkv.weight.chunk(3), qkv.bias.chunk(3))
        return query, key

    def _convolution(self) -> Convolution | None:
        size = self._config.get("conv_kernel_size", 0)
        if size <= 0:
            return None
        return Convolution(
            self._take("encoder.conv.conv.weight", self.width, self.width, size).permute(2, 0, 1).contiguous(),
            self._take("encoder.conv.conv.bias", self.width),
            _ACTIVATIONS[self._config.get("conv_act", "tanh")],
            self._norm("encoder.conv.LayerNorm"),
        )


class Deberta(DebertaV2):
    def _qkv(self, name: str) -> Linear:
        """The file has each head's query, key and value together."""
        weight = self._table(name + "attention.self.in_proj", 3 * self.width)
        weight = weight.view(self.heads, 3, -1, self.width).transpose(0, 1).flatten(0, 2)
        query, value = (self._take(f"{name}attention.self.{part}_bias", self.width) for part in "qv")
        return Linear(weight, torch.cat([query, torch.zeros_like(query), value]))

    def _position_projections(self, name: str, qkv: Linear) -> tuple[Linear, Linear]:
        key = self._table(name + "pos_proj", self.width)
        return self._linear(name + "pos_q_proj"), Linear(key, key.new_zeros(self.width))


FAMILIES: dict[str, type[Bert]] = {
    "bert": Bert,
    "roberta": Roberta,
    "xlm-roberta": Roberta,
    "camembert": Roberta,
    "distilbert": DistilBert,
    "mpnet": MpNet,
    "deberta": Deberta,
    "deberta-v2": DebertaV2,
}


def is_packable(config: Config) -> bool:
    family = FAMILIES.get(config["model_type"])
    return bool(family and family.suits(config))
