"""CheXbert's checkpoint, read strictly, and the labels and the vector that it gives a report."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow as pa
import torch
import torch.nn.functional as F

from scorefleet.columns import arrow_of, texts_of
from scorefleet.models.annotation_columns import vector_column
from scorefleet.models.annotator import Annotator
from scorefleet.models.checkpoints import packed_encoder, read_checkpoint, refusing, tensors_of
from scorefleet.models.device import Device
from scorefleet.models.files import ModelFiles
from scorefleet.models.pieces import Pieces
from scorefleet_kernels.lexical import splitters
from scorefleet_kernels.lexical.rewriting import expand
from scorefleet_kernels.lexical.tokens import tokenise
from scorefleet_kernels.neural.packed import Packed
from scorefleet_kernels.neural.weights import Weights

_CLASSES = 4
# No Finding, the last, is only ever blank or positive.
_HEAD_CLASSES = [_CLASSES] * 13 + [2]
_MOST_TOKENS = 512


@dataclass(frozen=True)
class ChexbertAnnotator(Annotator):
    """`files` are the checkpoint and the encoder's. The columns are `labels`, a class for each of the 14 findings,
    `vector`, the first token's with a length of 1, `truncated` and `overflowed`."""

    name = "chexbert"

    def annotate(self, texts: pa.Array, device: Device, advance: Callable[[float], None]) -> pa.Table:
        model = device.loaded(_Model, *self.files, self.precision)
        # f1chexbert splits at Python's whitespace, some of which BERT's tokenizer would delete instead.
        words, vocabulary = tokenise(texts_of(texts), splitters.whitespace())
        pieces = expand(words, model.pieces.of_words(vocabulary.words()))
        tokens, truncated = model.pieces.wrap(pieces, _MOST_TOKENS)
        labels, vectors, finite = device.feed(len(tokens.ids), advance).outputs(tokens, model)
        return pa.table(
            {
                "labels": vector_column(labels),
                "vector": vector_column(vectors),
                "truncated": arrow_of(truncated),
                "overflowed": arrow_of(~finite),
            }
        )


@cache
def check_checkpoint(files: ModelFiles) -> None:
    """Refuses a file that is not CheXbert's before any worker has started."""
    _tensors(files)


def _tensors(files: ModelFiles) -> dict[str, Any]:
    with refusing(files):
        tensors = tensors_of(read_checkpoint(files.path), "model_state_dict")
    return {name.removeprefix("module."): tensor for name, tensor in tensors.items()}


class _Model:
    def __init__(self, device: Device, checkpoint: ModelFiles, encoder: ModelFiles, precision: str) -> None:
        self.pieces = Pieces(encoder, as_python=True)
        with refusing(checkpoint):
            weights = Weights(_tensors(checkpoint), device.torch)
            self._encoder = packed_encoder(encoder, weights, "bert.", device.dtype(precision), self.pieces)
            heads = [
                weights.linear(f"linear_heads.{finding}", classes, self._encoder.width)
                for finding, classes in enumerate(_HEAD_CLASSES)
            ]
            weights.finish(r"^bert\.pooler\.")
        self._weight = torch.cat([head.weight for head in heads])
        self._bias = torch.cat([head.bias for head in heads])

    def __call__(self, packed: Packed) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Each text's labels, its unit vector, and whether that is finite."""
        vectors = self._encoder.first_tokens(packed)
        logits = F.linear(vectors, self._weight, self._bias)
        logits = F.pad(logits, (0, _CLASSES - _HEAD_CLASSES[-1]), value=-torch.inf)
        labels = logits.view(packed.texts, -1, _CLASSES).argmax(2).to(torch.int8)
        norms = vectors.norm(dim=1, keepdim=True)
        return labels, vectors / norms, norms[:, 0].isfinite()
