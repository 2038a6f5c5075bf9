"""A COMET checkpoint, read as unbabel-comet reads it but without Lightning, and strictly."""

from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
import yaml

from scorefleet.models.checkpoints import packed_encoder, read_checkpoint, read_config, refusing, tensors_of
from scorefleet.models.files import ModelFiles
from scorefleet.models.pieces import Pieces
from scorefleet_kernels.neural.pooling import Mix, sparsemax
from scorefleet_kernels.neural.weights import Weights, WeightsError

# The width of each kind's head, in sentence vectors.
_KINDS = {"regression_metric": 6, "referenceless_regression_metric": 4, "unified_metric": 1}
_ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {"Tanh": torch.tanh, "Sigmoid": torch.sigmoid}
_ACTIVATIONS |= {"Softplus": F.softplus, "Softsign": F.softsign, "Mish": F.mish, "Hardtanh": F.hardtanh}
_UNUSED = r"^(?!encoder\.|estimator\.|layerwise_attention\.)|\.pooler\.|\.dropout_(mask|fill)$|token_type_ids$"


class Settings(NamedTuple):
    """Those that bear on a score, with the package's defaults. It ignores any that it does not know, as we do."""

    kind: str
    encoder_model: str = "XLM-RoBERTa"
    pretrained_model: str = "xlm-roberta-large"
    pool: str = "avg"
    layer: str | int = "mix"
    layer_transformation: str = "softmax"
    layer_norm: bool = True
    hidden_sizes: tuple[int, ...] = (3072, 1024)
    activations: str = "Tanh"
    final_activation: str | None = None
    input_segments: tuple[str, ...] = ("mt", "src", "ref")

    @property
    def joint(self) -> bool:
        return self.kind == "unified_metric"


@cache
def read_settings(files: ModelFiles) -> Settings:
    """hparams.yaml chooses the class, and the settings come from inside the checkpoint."""
    with refusing(files):
        try:
            # BaseLoader builds nothing but strings, whatever tags Lightning wrote.
            described = yaml.load((files.folder / "hparams.yaml").read_bytes(), yaml.BaseLoader)
            kind = described["class_identifier"]
        except (yaml.YAMLError, KeyError, TypeError):
            raise WeightsError("its hparams.yaml names no class_identifier") from None
        if kind not in _KINDS:
            name = "XCOMET" if kind == "xcomet_metric" else kind
            raise WeightsError(f"scorefleet does not run {name} models. Use one such as Unbabel/wmt22-comet-da")
        checkpoint = read_checkpoint(files.path)
        saved: Any = next((checkpoint[key] for key in ("hyper_parameters", "hparams") if key in checkpoint), None)
        if not isinstance(saved := vars(saved) if isinstance(saved, Namespace) else saved, dict):
            raise WeightsError("it holds no hyper_parameters")
        saved = {key: tuple(value) if isinstance(value, list) else value for key, value in saved.items()}
        if kind == "unified_metric":
            saved = {"pretrained_model": "microsoft/infoxlm-large", "layer_transformation": "sparsemax"} | saved
            saved |= {"layer": saved.get("sent_layer", "mix"), "pool": "cls"}
        elif kind == "referenceless_regression_metric":
            saved = {"hidden_sizes": (2048, 1024)} | saved | {"input_segments": ("mt", "src")}
        else:
            saved.pop("input_segments", None)
        if described.get("layer_transformation") == "sparsemax_patch":
            saved["layer_transformation"] = "softmax"
        settings = Settings(kind, **{key: saved[key] for key in Settings._fields[1:] if key in saved})
        _check(settings)
        return settings


def _check(settings: Settings) -> None:
    activations = [settings.activations, settings.final_activation or "Tanh"]
    understood = {
        "encoder_model": settings.encoder_model in ("XLM-RoBERTa", "BERT", "MiniLM"),
        "pool": settings.pool in ("avg", "max", "cls")
        or (settings.pool == "default" and settings.encoder_model != "BERT"),
        "layer": settings.layer == "mix" or (isinstance(settings.layer, int) and settings.layer >= 0),
        "layer_transformation": settings.layer_transformation in ("softmax", "sparsemax", "sparsemax_patch"),
        "activations": str(activations[0]).title() in _ACTIVATIONS,
        "final_activation": str(activations[1]).title() in _ACTIVATIONS,
        "input_segments": set(settings.input_segments) - {"mt"} in ({"src"}, {"ref"}, {"src", "ref"}),
    }
    for name in (name for name, known in understood.items() if not known):
        raise WeightsError(f"its setting {name}={getattr(settings, name)} is not one that scorefleet runs")


class CometModel:
    def __init__(
        self, files: ModelFiles, config: ModelFiles, tokenizer: ModelFiles, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.settings = settings = read_settings(files)
        self.pieces = Pieces(tokenizer)
        self.positions = read_config(config).max_position_embeddings - 2
        self.padding = self.pieces.id_of("[PAD]" if settings.encoder_model == "BERT" else "<pad>")
        with refusing(files):
            weights = Weights(tensors_of(read_checkpoint(files.path), "state_dict"), device)
            self.encoder = packed_encoder(config, weights, "encoder.model.", dtype, self.pieces)
            self.mix = self._mix(weights)
            sizes = [_KINDS[settings.kind] * self.encoder.width, *settings.hidden_sizes, 1]
            self._head = [
                weights.linear(f"estimator.ff.{3 * n}", sizes[n + 1], sizes[n]) for n in range(len(sizes) - 1)
            ]
            weights.finish(_UNUSED)

    def _mix(self, weights: Weights) -> Mix:
        settings, layers = self.settings, self.encoder.depth + 1
        mix = partial(Mix, padding=-1 if self.padding is None else self.padding)
        if isinstance(settings.layer, int):
            if settings.layer >= layers:
                raise WeightsError(f"it reads layer {settings.layer}, and its encoder has {layers - 1}")
            shares = np.eye(layers)[settings.layer]
        else:
            names = [f"scalar_parameters.{layer}" for layer in range(layers)]
            gamma, *scores = (weights.take(f"layerwise_attention.{name}", 1).item() for name in ["gamma", *names])
            softmax = torch.tensor(scores, dtype=torch.float64).softmax(0).numpy()
            shares = gamma * (sparsemax(np.array(scores)) if settings.layer_transformation == "sparsemax" else softmax)
        if settings.pool == "default":  # The last layer's first token, whatever the mix.
            return mix(np.eye(layers)[-1].tolist(), False, "cls")
        return mix(shares.tolist(), settings.layer == "mix" and settings.layer_norm, settings.pool)

    def estimate(self, features: torch.Tensor) -> torch.Tensor:
        """A score for each row, in fp32."""
        # An activation could turn an overflow into a number.
        spoilt = features.sum(1) * 0
        for layer in self._head[:-1]:
            features = _ACTIVATIONS[self.settings.activations.title()](F.linear(features, *layer))
        scores = F.linear(features, *self._head[-1])[:, 0]
        return (_ACTIVATIONS[final.title()](scores) if (final := self.settings.final_activation) else scores) + spoilt
