"""Reads checkpoints without running any code from them."""

import pickle
import zipfile
from argparse import Namespace
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import torch

from scorefleet.errors import InputError
from scorefleet.models.files import ModelFiles
from scorefleet.models.pieces import Pieces
from scorefleet_kernels.neural.encoder import Encoder, PackedEncoder, PaddedEncoder
from scorefleet_kernels.neural.families import is_packable, width_and_heads
from scorefleet_kernels.neural.packed import Packed
from scorefleet_kernels.neural.weights import Weights, WeightsError

_SAMPLE = [
    "The heart is normal in size. The mediastinal contours are within normal limits. The lungs are clear, without "
    "focal consolidation. There is no pleural effusion or pneumothorax. No acute bony abnormality is seen.",
    "Stable mild cardiomegaly. Low lung volumes with bibasilar atelectasis or scarring. A small calcified granuloma in "
    "the right upper lobe is unchanged. Degenerative changes of the thoracic spine. No acute cardiopulmonary disease.",
    "Frontal and lateral views of the chest show a tortuous aorta and normal pulmonary vascularity. No focal airspace "
    "opacity, edema or large effusion. The visualized osseous structures appear intact. 1. No evidence of pneumonia.",
    "Two people were walking along the river when it began to rain, and they waited under a bridge until it stopped.",
]


class _Callback:
    """Older Lightning keys its callbacks' state by their classes."""


_LIGHTNING = {
    "utilities.parsing.AttributeDict": OrderedDict,
    "utilities.data.AttributeDict": OrderedDict,
    "callbacks.model_checkpoint.ModelCheckpoint": _Callback,
    "callbacks.early_stopping.EarlyStopping": _Callback,
}
# Settings that Lightning pickles as its own classes are read into plain ones.
_PLAIN: list[Any] = [Namespace] + [
    (plain, f"{package}.{name}")
    for package in ("pytorch_lightning", "lightning.pytorch", "lightning_fabric", "lightning.fabric")
    for name, plain in _LIGHTNING.items()
]


def read_checkpoint(file: Path | IO[bytes]) -> dict[str, Any]:
    """Tensors in a file are mapped, not read, until they are used."""
    try:
        with torch.serialization.safe_globals(_PLAIN):
            mapped = isinstance(file, Path) and zipfile.is_zipfile(file)
            checkpoint = torch.load(file, "cpu", weights_only=True, mmap=mapped)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError, OSError) as error:
        raise WeightsError("it is damaged, or holds objects other than tensors and plain settings") from error
    if not isinstance(checkpoint, dict):
        raise WeightsError("it holds no dictionary of tensors")
    return checkpoint


def read_tensors(files: ModelFiles) -> dict[str, torch.Tensor]:
    """Those of a model from `find_weights`."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    tensors: dict[str, torch.Tensor] = {}
    for name in files.names:
        if name.endswith(".bin"):
            tensors |= read_checkpoint(files.folder / name)
        elif name.endswith(".safetensors"):
            try:
                tensors |= load_file(files.folder / name)
            except SafetensorError as error:
                raise WeightsError(f"{name} is damaged") from error
    return tensors


def tensors_of(checkpoint: dict[str, Any], key: str) -> dict[str, Any]:
    tensors = checkpoint.get(key)
    if not isinstance(tensors, dict):
        raise WeightsError(f"it has no {key}")
    return tensors


@contextmanager
def refusing(files: ModelFiles) -> Iterator[None]:
    try:
        yield
    except WeightsError as error:
        raise files.refusal(str(error)) from error


def read_config(files: ModelFiles, depth: int | None = None) -> Any:
    """With `depth`, that of the model's first layers alone."""
    from transformers import AutoConfig

    try:
        config = AutoConfig.from_pretrained(files.folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"transformers cannot read the config of {files.name}: {str(error).splitlines()[0]}") from None
    config.reference_compile = False  # ModernBERT would compile itself again for each shape.
    if depth is not None:
        config.num_hidden_layers = depth
        if hasattr(config, "encoder_layers"):  # BART's family counts its encoder's layers apart.
            config.encoder_layers = depth
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:depth]
    return config


def packable_config(files: ModelFiles, depth: int | None = None) -> dict[str, Any]:
    config = read_config(files, depth).to_dict()
    if not is_packable(config):
        raise WeightsError(f"its encoder, {files.name}, is not of the BERT family")
    return config


def packed_encoder(
    files: ModelFiles, weights: Weights, prefix: str, dtype: torch.dtype, pieces: Pieces, depth: int | None = None
) -> PackedEncoder:
    config = packable_config(files, depth)
    width, heads = width_and_heads(config)
    if width % heads:
        raise WeightsError(f"the heads in the config of {files.name} do not divide its width")
    words = weights.left.get(f"{prefix}embeddings.word_embeddings.weight")
    if words is not None and len(words) < pieces.words:
        raise WeightsError(f"it has {len(words)} word vectors, and {files.name} has {pieces.words} words")
    sample, _ = pieces.wrap(pieces.of_words(_SAMPLE), config["max_position_embeddings"] - 2)
    return PackedEncoder(config, weights, prefix, dtype, Packed.of(sample.ids, sample.lengths, weights.device))


def any_encoder(files: ModelFiles, weights: Weights, prefix: str, dtype: torch.dtype, pieces: Pieces) -> Encoder:
    config = read_config(files)
    if is_packable(config.to_dict()):
        return packed_encoder(files, weights, prefix, dtype, pieces)
    from transformers import AutoModel

    model = AutoModel.from_config(config, trust_remote_code=False)
    model.load_state_dict({name: weights.take(prefix + name, *like.shape) for name, like in model.state_dict().items()})
    return padded_encoder(model, weights.device, dtype)


def padded_encoder(model: Any, device: torch.device, dtype: torch.dtype) -> PaddedEncoder:
    if dtype == torch.bfloat16:
        families = "BERT, RoBERTa, XLM-R, DistilBERT, MPNet and DeBERTa"
        raise InputError(
            f"precision=bf16 is for {families}, and not this {model.config.model_type}. Use precision=fp32."
        )
    # Parameters alone: buffers such as rotary frequencies lose too much in fp16.
    for parameter in model.to(device).eval().parameters():
        parameter.data = parameter.data.to(dtype)
    return PaddedEncoder(model)
