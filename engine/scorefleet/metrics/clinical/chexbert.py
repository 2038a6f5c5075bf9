"""CheXbert's F1 as f1chexbert computes it, and SembScore, from one pass."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import texts_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Fitted, Scores, ratio
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.neural.base import Encodings, NeuralMetric, encode_texts, feed_for, require_one_reference
from scorefleet.models.files import ModelFiles, find_encoder, find_file
from scorefleet.models.pieces import Pieces
from scorefleet_kernels.lexical import splitters
from scorefleet_kernels.lexical.rewriting import expand
from scorefleet_kernels.lexical.tokens import tokenise

FINDINGS = """enlarged-cardiomediastinum cardiomegaly lung-opacity lung-lesion edema consolidation pneumonia atelectasis
    pneumothorax pleural-effusion pleural-other fracture support-devices no-finding""".split()
GROUPS = {"14": list(range(14)), "5": [1, 4, 5, 7, 9]}
LABELS = ["blank", "positive", "negative", "uncertain"]
_POSITIVE, _UNCERTAIN = 1, 3
_LONGEST = 512

# Where the statistics lie. Labels are there for the per-row output, and their sums mean nothing.
_HITS, _PREDICTED, _EXPECTED, _OUR_LABELS, _THEIR_LABELS = (slice(14 * n, 14 * n + 14) for n in range(5))
_MEANS = [
    f"chexbert-{size}-{name}"
    for size in GROUPS
    for name in ("example-f1", "example-precision", "example-recall", "accuracy")
]
_MEANS.append("sembscore")
_HEADLINES = [f"chexbert-{size}-{average}-f1" for size in GROUPS for average in ("micro", "macro")] + ["sembscore"]


def _f1_precision_recall(hits: np.ndarray, predicted: np.ndarray, expected: np.ndarray) -> Scores:
    return {
        "f1": ratio(2 * hits, predicted + expected),
        "precision": ratio(hits, predicted),
        "recall": ratio(hits, expected),
    }


@dataclass(frozen=True)
class Chexbert(NeuralMetric):
    """f1chexbert's precision, recall and F1 over 14 and 5 findings, and SembScore, 0 to 1."""

    name = "chexbert"

    model: str = "StanfordAIMI/RRG_scorers"
    encoder: str = "google-bert/bert-base-uncased"
    uncertain: Literal["positive", "negative"] = "positive"

    @property
    def score_names(self) -> list[str]:
        return list(self.scores(np.zeros((1, _THEIR_LABELS.stop + len(_MEANS))), np.ones(1)))

    def check(self, corpus: Corpus) -> None:
        require_one_reference(self, corpus)

    def located(self, option: str = "chexbert:model", encoder_option: str = "chexbert:encoder") -> Self:
        files = find_file(self.model, "chexbert.pth", option), find_encoder(self.encoder, encoder_option)
        _check(files[0])
        return replace(self, files=files)

    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        encodings = batch.shared(_encode, self.model_on(batch, _Labeller))
        ours, theirs = encodings.of(batch.predictions), encodings.of(batch.references)
        labels = ours[:, :14], theirs[:, :14]
        predicted, expected = (
            (side == _POSITIVE) | (side == _UNCERTAIN) & (self.uncertain == "positive") for side in labels
        )
        hits = predicted & expected
        means: list[np.ndarray] = []
        for group in GROUPS.values():
            means += _f1_precision_recall(*(side[:, group].sum(1) for side in (hits, predicted, expected))).values()
            means.append((predicted == expected)[:, group].all(1))
        cosines = np.einsum("ij,ij->i", ours[:, 15:], theirs[:, 15:], dtype=np.float64)
        return np.column_stack(
            [hits, predicted, expected, *labels, *means, cosines, np.maximum(ours[:, 14], theirs[:, 14])]
        )

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        counts = [sums[:, part] for part in (_HITS, _PREDICTED, _EXPECTED)]
        scores: Scores = {}
        each = _f1_precision_recall(*counts)
        for size, group in GROUPS.items():
            pooled = _f1_precision_recall(*(count[:, group].sum(1) for count in counts))
            scores |= {f"chexbert-{size}-micro-{name}": values for name, values in pooled.items()}
            scores |= {f"chexbert-{size}-macro-{name}": values[:, group].mean(1) for name, values in each.items()}
        scores |= self._means(sums, rows)
        for column, finding in enumerate(FINDINGS):
            scores |= {f"chexbert-{finding}-{name}": values[:, column] for name, values in each.items()}
            scores[f"chexbert-{finding}-support"] = sums[:, _EXPECTED][:, column]
        return scores

    def _means(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        return {name: sums[:, column] / rows for column, name in enumerate(_MEANS, _THEIR_LABELS.stop)}

    def row_columns(self, statistics: np.ndarray) -> Scores:
        scores = self.scores(statistics, np.ones(len(statistics)))
        columns = {name: scores[name] for name in scores if name in _MEANS or "-micro-" in name or "-macro-" in name}
        for side, part in (("prediction", _OUR_LABELS), ("reference", _THEIR_LABELS)):
            for finding, labels in zip(FINDINGS, statistics[:, part].T, strict=True):
                columns[f"chexbert-{finding}-{side}"] = pc.take(LABELS, labels.astype(np.int8))
        return columns

    def is_headline(self, score: str) -> bool:
        return score in _HEADLINES


def sembscores(statistics: np.ndarray) -> np.ndarray:
    return statistics[:, -2]


def _tensors(files: ModelFiles) -> dict[str, Any]:
    from scorefleet.models.checkpoints import read_checkpoint, refusing, tensors_of

    with refusing(files):
        return tensors_of(read_checkpoint(files.path), "model_state_dict")


@cache
def _check(files: ModelFiles) -> None:
    _tensors(files)


class _Labeller:
    def __init__(self, files: ModelFiles, encoder: ModelFiles, device: Any, dtype: Any) -> None:
        import torch

        from scorefleet.models.checkpoints import packed_encoder, refusing
        from scorefleet_kernels.neural.weights import Weights

        self.pieces = Pieces(encoder, as_python=True)
        with refusing(files):
            tensors = _tensors(files)
            weights = Weights({name.removeprefix("module."): tensor for name, tensor in tensors.items()}, device)
            self._encoder = packed_encoder(encoder, weights, "bert.", dtype, self.pieces)
            heads = [weights.linear(f"linear_heads.{n}", 4 if n < 13 else 2, self._encoder.width) for n in range(14)]
            weights.finish(r"^bert\.pooler\.")
        self._heads = [torch.cat(part) for part in zip(*heads, strict=True)]

    def __call__(self, packed: Any) -> Any:
        """[texts, 15 + width]: the labels, a free column, and the first token's unit vector."""
        import torch
        import torch.nn.functional as F

        vectors = self._encoder.first_tokens(packed)
        labels = F.pad(F.linear(vectors, *self._heads), (0, 2), value=-torch.inf).view(-1, 14, 4).argmax(2)
        return torch.cat([F.pad(labels, (0, 1)), vectors / vectors.norm(dim=1, keepdim=True)], 1)


def _encode(batch: Batch, labeller: _Labeller) -> Encodings:
    def encode(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        # f1chexbert splits at Python's whitespace, some of which BERT's tokenizer would delete instead.
        words, vocabulary = tokenise(texts_of(texts), splitters.whitespace())
        tokens, cut = labeller.pieces.wrap(expand(words, labeller.pieces.of_words(vocabulary.words())), _LONGEST)
        rows = feed_for(batch, len(tokens.ids)).vectors(tokens, labeller)
        rows[:, 14] = cut
        return rows, np.ones(len(texts), np.int64)

    return encode_texts(batch, labeller, batch.references, encode)
