"""What kind of model a COMET checkpoint is, read as unbabel-comet reads it."""

from argparse import Namespace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from scorefleet.errors import InputError
from scorefleet.models.files import ModelFiles, find, is_local, require, require_content
from scorefleet.models.published import COMETKIWI, published_name

HEAD_INPUTS = {"regression_metric": 6, "referenceless_regression_metric": 4, "unified_metric": 1}
"""The kinds that scorefleet runs, and the width of each one's head in sentence vectors."""

_CHECKPOINT = "checkpoints/model.ckpt"
_HPARAMS = "hparams.yaml"
_ENCODERS = ("XLM-RoBERTa", "BERT", "MiniLM")
_ACTIVATIONS = ("tanh", "sigmoid", "softplus", "softsign", "mish", "hardtanh")
_OPTION = "comet:model"
_USE_ANOTHER = "Use one such as Unbabel/wmt22-comet-da"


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


def find_checkpoint(model: str) -> ModelFiles:
    """The checkpoint and its hparams.yaml. A kind that is refused is refused before its gigabytes are fetched."""
    path = Path(model).expanduser().absolute()
    if path.is_file():
        folder = path.parent.parent
        names = [name for name in (f"{path.parent.name}/{path.name}", _HPARAMS) if (folder / name).exists()]
        files = require_content(ModelFiles.of(folder.name, folder, names))
        return require(files, [_HPARAMS], _OPTION)
    # XCOMET is gated, and a user should not accept its terms only to be refused.
    if not is_local(model) and "xcomet" in path.name.lower():
        raise InputError(f"scorefleet does not run XCOMET models. {_USE_ANOTHER}.")
    _read_hparams(require(find(model, [_HPARAMS], _OPTION), [_HPARAMS], _OPTION))
    return require(find(model, [_CHECKPOINT, _HPARAMS], _OPTION), [_CHECKPOINT], _OPTION)


def _read_hparams(files: ModelFiles) -> dict[str, Any]:
    try:
        # BaseLoader builds nothing but strings, whatever tags Lightning wrote.
        hparams = yaml.load((files.folder / _HPARAMS).read_bytes(), yaml.BaseLoader)
        kind = str(hparams["class_identifier"])
    except (yaml.YAMLError, KeyError, TypeError):
        raise files.refusal("its hparams.yaml names no class_identifier") from None
    if kind not in HEAD_INPUTS:
        name = "XCOMET" if kind == "xcomet_metric" else kind
        raise files.refusal(f"scorefleet does not run {name} models. {_USE_ANOTHER}")
    encoder = hparams.get("encoder_model", _ENCODERS[0])
    if encoder not in _ENCODERS:
        raise files.refusal(f"its setting encoder_model={encoder} is not one that scorefleet runs. {_USE_ANOTHER}")
    return hparams


@cache
def read_settings(files: ModelFiles) -> Settings:
    """hparams.yaml chooses the class, and the settings come from inside the checkpoint."""
    hparams = _read_hparams(files)
    kind = hparams["class_identifier"]
    saved = _saved_settings(files)
    if kind == "unified_metric":
        saved = {"pretrained_model": "microsoft/infoxlm-large", "layer_transformation": "sparsemax"} | saved
        saved |= {"layer": saved.get("sent_layer", "mix"), "pool": "cls"}
    elif kind == "referenceless_regression_metric":
        saved = {"hidden_sizes": (2048, 1024)} | saved | {"input_segments": ("mt", "src")}
    else:
        saved.pop("input_segments", None)
    if hparams.get("layer_transformation") == "sparsemax_patch":
        saved["layer_transformation"] = "softmax"
    saved["kind"] = kind
    settings = Settings(**{name: saved[name] for name in Settings._fields if name in saved})
    _check(files, settings)
    return settings


def lacks_softmax_patch(files: ModelFiles) -> bool:
    """CometKiwi was trained with softmax, though it says sparsemax. Only its later hparams.yaml puts that right."""
    settings = read_settings(files)
    return settings.joint and settings.layer_transformation == "sparsemax" and published_name(files.path) == COMETKIWI


def _saved_settings(files: ModelFiles) -> dict[str, Any]:
    from scorefleet.models.checkpoints import read_checkpoint, refusing

    with refusing(files):
        checkpoint = read_checkpoint(files.path)
    saved = checkpoint.get("hyper_parameters", checkpoint.get("hparams"))
    if isinstance(saved, Namespace):
        saved = vars(saved)
    if not isinstance(saved, dict):
        raise files.refusal("it holds no hyper_parameters")
    return {name: tuple(value) if isinstance(value, list) else value for name, value in saved.items()}


def _check(files: ModelFiles, settings: Settings) -> None:
    pools = ("avg", "max", "cls") if settings.encoder_model == "BERT" else ("avg", "max", "cls", "default")
    understood = {
        "encoder_model": settings.encoder_model in _ENCODERS,
        "pool": settings.pool in pools,
        "layer": settings.layer == "mix" or (isinstance(settings.layer, int) and settings.layer >= 0),
        "layer_transformation": settings.layer_transformation in ("softmax", "sparsemax", "sparsemax_patch"),
        "activations": str(settings.activations).lower() in _ACTIVATIONS,
        "final_activation": str(settings.final_activation or "tanh").lower() in _ACTIVATIONS,
        "input_segments": set(settings.input_segments) - {"mt"} in ({"src"}, {"ref"}, {"src", "ref"}),
    }
    for name, is_understood in understood.items():
        if not is_understood:
            raise files.refusal(f"its setting {name}={getattr(settings, name)} is not one that scorefleet runs")
