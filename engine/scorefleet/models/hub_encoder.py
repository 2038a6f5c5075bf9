"""The first layers of any model in transformers' own format."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from transformers import AutoModel
from transformers.utils import logging

from scorefleet.models.checkpoints import packed_encoder, padded_encoder, read_config, refusing
from scorefleet.models.files import ModelFiles
from scorefleet.models.pieces import Pieces
from scorefleet_kernels.neural.encoder import Encoder
from scorefleet_kernels.neural.families import is_packable
from scorefleet_kernels.neural.weights import Weights, WeightsError


@contextmanager
def _quiet() -> Iterator[None]:
    """transformers would list every tensor of the layers that are left out on purpose."""
    verbosity = logging.get_verbosity()
    bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def hub_encoder(files: ModelFiles, device: torch.device, dtype: torch.dtype, depth: int, pieces: Pieces) -> Encoder:
    config = read_config(files, depth)
    with refusing(files), _quiet():
        try:
            model, report = AutoModel.from_pretrained(
                files.folder, config=config, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
            )
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # Each weight format has errors of its own.
            raise WeightsError(f"transformers cannot load it: {str(error).splitlines()[0]}") from error
        missing = sorted(key for key in report["missing_keys"] if not key.startswith(("pooler.", "decoder.")))
        if missing:
            raise WeightsError(f"it lacks the tensor {missing[0]}")
        if is_packable(config.to_dict()):
            return packed_encoder(files, Weights(model.state_dict(), device), "", dtype, pieces, depth)
        model = model.get_encoder() if hasattr(model, "decoder") else model
        try:
            ids = torch.tensor([[*pieces.before, *pieces.of_words(["a b"]).ids, *pieces.after]])
            output = model(ids, attention_mask=torch.ones_like(ids), output_hidden_states=True)
            _embeddings, *layers = output.hidden_states
        except Exception as error:
            raise WeightsError("it does not encode text") from error
        if len(layers) != depth:
            raise WeightsError(f"its architecture cannot be cut to {depth} layers")
    return padded_encoder(model, device, dtype)
