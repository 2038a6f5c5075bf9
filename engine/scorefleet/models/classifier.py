"""A BERT or RoBERTa that says which of its labels a text has, as SRR-BERT and RadBERT-CT do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F

from scorefleet.columns import arrow_of, matrix_of
from scorefleet.models.annotation_columns import flags_of, vector_column
from scorefleet.models.annotator import Annotator
from scorefleet.models.checkpoints import packable_config, packed_encoder, read_tensors, refusing
from scorefleet.models.device import Device
from scorefleet.models.files import ModelFiles
from scorefleet.models.pieces import Pieces
from scorefleet.models.repeats import once_each
from scorefleet.text.srr_sentences import srr_sentences
from scorefleet_kernels.neural.packed import Packed
from scorefleet_kernels.neural.weights import Weights, WeightsError

_MOST_TOKENS = 512
# For each encoder's prefix, the two layers of its head, which have a tanh between them.
_HEADS = {"bert.": ("bert.pooler.dense", "classifier"), "roberta.": ("classifier.dense", "classifier.out_proj")}


@dataclass(frozen=True)
class ReportClassifier(Annotator):
    """`files` are the model's and the tokenizer's. The columns are `labels`, a bit for each, `truncated` and
    `overflowed`."""

    name = "radbert-ct"

    def annotate(self, texts: pa.Array, device: Device, advance: Callable[[float], None]) -> pa.Table:
        model = device.loaded(_Model, *self.files, self.precision)
        tokens, truncated = model.pieces.wrap(model.pieces.of_texts(texts), _MOST_TOKENS)
        labels, finite = device.feed(len(tokens.ids), advance).outputs(tokens, model)
        return _table(np.packbits(labels, axis=1), truncated, ~finite)


@dataclass(frozen=True)
class SentenceClassifier(ReportClassifier):
    """A report has the labels of all its sentences."""

    name = "srr-bert"

    def annotate(self, texts: pa.Array, device: Device, advance: Callable[[float], None]) -> pa.Table:
        classify = super().annotate
        sentences, bounds = srr_sentences(texts)
        table, rows = once_each(device, self.identity, sentences, lambda new: classify(new, device, advance))
        columns = matrix_of(table["labels"]), flags_of(table["truncated"]), flags_of(table["overflowed"])
        return _table(*(np.bitwise_or.reduceat(column[rows], bounds[:-1]) for column in columns))


def _table(labels: np.ndarray, truncated: np.ndarray, overflowed: np.ndarray) -> pa.Table:
    return pa.table(
        {"labels": vector_column(labels), "truncated": arrow_of(truncated), "overflowed": arrow_of(overflowed)}
    )


@cache
def check_classifier(files: ModelFiles, labels: int, fix: str) -> None:
    """Refuses a model that is no classifier of so many labels, before any worker has started."""
    with refusing(files):
        packable_config(files)
        tensors = read_tensors(files)
        _, last = _HEADS[_prefix(tensors)]
        found = len(tensors[f"{last}.weight"])
        if found != labels:
            raise WeightsError(f"it has {found} labels, not {labels}. {fix}")


def _prefix(tensors: dict[str, torch.Tensor]) -> str:
    for prefix, head in _HEADS.items():
        if all(f"{name}.weight" in tensors for name in (*head, f"{prefix}embeddings.word_embeddings")):
            return prefix
    raise WeightsError("it is not a BERT or RoBERTa with a head that classifies texts")


class _Model:
    def __init__(self, device: Device, files: ModelFiles, tokenizer: ModelFiles, precision: str) -> None:
        self.pieces = Pieces(tokenizer)
        with refusing(files):
            weights = Weights(read_tensors(files), device.torch)
            prefix = _prefix(weights.left)
            self._encoder = packed_encoder(files, weights, prefix, device.dtype(precision), self.pieces)
            first, last = _HEADS[prefix]
            self._pooler = weights.linear(first, self._encoder.width, self._encoder.width)
            self._head = weights.linear(last, None, self._encoder.width)
            weights.finish(r"^roberta\.pooler\.|^cls\.|^lm_head\.|token_type_ids$")

    def __call__(self, packed: Packed) -> tuple[torch.Tensor, torch.Tensor]:
        """Which labels each text has, and whether its vector was finite."""
        vectors = self._encoder.first_tokens(packed)
        logits = F.linear(F.linear(vectors, *self._pooler).tanh_(), *self._head)
        return logits.sigmoid() > 0.5, vectors.sum(1).isfinite()
