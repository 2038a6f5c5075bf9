"""A COMET checkpoint's encoder and head, read strictly and without Lightning, and the vector that it gives a text."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F

from scorefleet.columns import arrow_of
from scorefleet.models.annotation_columns import vector_column
from scorefleet.models.annotator import Annotator
from scorefleet.models.checkpoints import packed_encoder, read_checkpoint, read_config, refusing, tensors_of
from scorefleet.models.comet_settings import HEAD_INPUTS, Settings
from scorefleet.models.device import Device
from scorefleet.models.files import ModelFiles
from scorefleet.models.pieces import Pieces
from scorefleet_kernels.lexical.tokens import Tokens
from scorefleet_kernels.neural.packed import Packed, download, upload
from scorefleet_kernels.neural.pooling import Mix, pooled, sparsemax
from scorefleet_kernels.neural.weights import Weights, WeightsError

_ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "softplus": F.softplus,
    "softsign": F.softsign,
    "mish": F.mish,
    "hardtanh": F.hardtanh,
}
_NOT_THE_ENCODERS = r"^(?!encoder\.|layerwise_attention\.)|\.pooler\.|\.dropout_(mask|fill)$|token_type_ids$"
_NOT_THE_HEADS = r"^(?!estimator\.)"
_MODULES_A_LAYER = 3  # The head numbers its activations and dropouts too.
_HEAD_ROWS = 1024
_NO_TOKEN = -1


@dataclass(frozen=True)
class CometAnnotator(Annotator):
    """`files` are the checkpoint, the encoder's config and its tokenizer. The columns are `vector` and `truncated`."""

    name = "comet"

    settings: Settings

    def annotate(self, texts: pa.Array, device: Device, advance: Callable[[float], None]) -> pa.Table:
        encoder = device.loaded(CometEncoder, *self.files, self.settings, self.precision)
        tokens, truncated = encoder.tokens(texts)
        (vectors,) = device.feed(len(tokens.ids), advance).outputs(tokens, lambda packed: [encoder(packed)])
        return pa.table({"vector": vector_column(vectors), "truncated": arrow_of(truncated)})


def _weights(checkpoint: ModelFiles, device: Device) -> Weights:
    return Weights(tensors_of(read_checkpoint(checkpoint.path), "state_dict"), device.torch)


class CometEncoder:
    def __init__(
        self,
        device: Device,
        checkpoint: ModelFiles,
        config: ModelFiles,
        tokenizer: ModelFiles,
        settings: Settings,
        precision: str,
    ) -> None:
        self.pieces = Pieces(tokenizer)
        self.positions = read_config(config).max_position_embeddings - 2
        self.is_bert = settings.encoder_model == "BERT"
        padding = self.pieces.id_of("[PAD]" if self.is_bert else "<pad>")
        self.padding = _NO_TOKEN if padding is None else padding
        with refusing(checkpoint):
            weights = _weights(checkpoint, device)
            self._encoder = packed_encoder(config, weights, "encoder.model.", device.dtype(precision), self.pieces)
            self._mix = self._read_mix(weights, settings)
            weights.finish(_NOT_THE_ENCODERS)

    def _read_mix(self, weights: Weights, settings: Settings) -> Mix:
        layers = self._encoder.depth + 1
        if isinstance(settings.layer, int):
            if settings.layer >= layers:
                raise WeightsError(f"it reads layer {settings.layer}, and its encoder has {layers - 1}")
            shares = np.eye(layers)[settings.layer]
        else:
            shares = _layer_shares(weights, layers, settings.layer_transformation)
        if settings.pool == "default":  # The last layer's first token, whatever the mix.
            return Mix(np.eye(layers)[-1].tolist(), False, "cls", self.padding)
        return Mix(shares.tolist(), settings.layer == "mix" and settings.layer_norm, settings.pool, self.padding)

    def tokens(self, texts: pa.Array) -> tuple[Tokens, np.ndarray]:
        """With whether each text had to be cut."""
        return self.pieces.wrap(self.pieces.of_texts(texts), self.positions - 2)

    def __call__(self, packed: Packed) -> torch.Tensor:
        """[texts, width] in fp32."""
        return pooled(self._encoder, packed, self._mix)


def _layer_shares(weights: Weights, layers: int, transformation: str) -> np.ndarray:
    gamma = weights.take("layerwise_attention.gamma", 1).item()
    scores = [weights.take(f"layerwise_attention.scalar_parameters.{layer}", 1).item() for layer in range(layers)]
    if transformation == "sparsemax":
        return gamma * sparsemax(np.array(scores))
    return gamma * torch.tensor(scores, dtype=torch.float64).softmax(0).numpy()


class CometHead:
    """It is loaded apart from the encoder, which vectors that were kept do not need. It works in fp32."""

    def __init__(self, device: Device, checkpoint: ModelFiles, config: ModelFiles, settings: Settings) -> None:
        self._device = device.torch
        self._activation = _ACTIVATIONS[settings.activations.lower()]
        self._final_activation = _ACTIVATIONS.get(str(settings.final_activation).lower())
        sizes = [HEAD_INPUTS[settings.kind] * read_config(config).hidden_size, *settings.hidden_sizes, 1]
        with refusing(checkpoint):
            weights = _weights(checkpoint, device)
            *self._hidden, self._output = (
                weights.linear(f"estimator.ff.{_MODULES_A_LAYER * layer}", outputs, inputs)
                for layer, (inputs, outputs) in enumerate(pairwise(sizes))
            )
            weights.finish(_NOT_THE_HEADS)

    def __call__(self, features: torch.Tensor) -> torch.Tensor:
        """A score for each row."""
        # An activation could turn an overflow into a number.
        nan_if_overflowed = features.sum(1) * 0
        for layer in self._hidden:
            features = self._activation(F.linear(features, *layer))
        scores = F.linear(features, *self._output)[:, 0]
        if self._final_activation:
            scores = self._final_activation(scores)
        return scores + nan_if_overflowed

    def compare(self, vectors: np.ndarray, segments: np.ndarray) -> np.ndarray:
        """A score for each column of `segments`, which has the rows in `vectors` of a prediction, of its source, and
        of its reference if the model reads one."""
        waits = []
        for start in range(0, segments.shape[1], _HEAD_ROWS):
            prediction, *others = upload(vectors[segments[:, start : start + _HEAD_ROWS]], self._device)
            others.reverse()  # The head has the reference first.
            features = [prediction, others[0]]
            for other in others:
                features += [prediction * other, (prediction - other).abs()]
            waits.append(download(self(torch.cat(features, 1))))
        return np.concatenate([wait() for wait in waits], dtype=np.float64)
