"""RadCliQ-v1 as CXR-Report-Metric computes it (Yu et al., 2023)."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import texts_of
from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Fitted, Scores
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.clinical.chexbert import Chexbert, sembscores
from scorefleet.metrics.clinical.radgraph import RadGraph
from scorefleet.metrics.neural.base import NeuralMetric, require_one_reference
from scorefleet.metrics.neural.bertscore import BertScore, NoBaseline
from scorefleet.models.files import ModelFiles
from scorefleet_kernels.lexical.ngrams import clipped_matches, ngram_totals
from scorefleet_kernels.lexical.splitters import spaces
from scorefleet_kernels.lexical.texts import lower
from scorefleet_kernels.lexical.tokens import tokenise

# The published regression: each part's mean, scale and weight.
_PARTS = {
    "radcliq-radgraph": (0.5379231241, 0.3028258411, -0.3770836826),
    "radcliq-bertscore": (0.6175725628, 0.2243093846, -0.3703000997),
    "radcliq-sembscore": (0.7647942121, 0.2539439110, -0.2526162179),
    "radcliq-bleu-2": (0.4473833540, 0.2989271671, 4.315e-12),
}
_INTERCEPT = 2.467e-10


def combine(parts: np.ndarray) -> np.ndarray:
    """RadCliQ-v1 from [rows, 4] parts."""
    means, scales, weights = np.array(list(_PARTS.values())).T
    return (parts - means) / scales @ weights + _INTERCEPT


@dataclass(frozen=True)
class RadCliQ(NeuralMetric):
    """RadCliQ-v1, where lower is better, with its inverse and its four parts."""

    name = "radcliq"
    lower_is_better = ("radcliq-v1",)

    radgraph: str | None = None
    radgraph_encoder: str | None = None
    chexbert: str = Chexbert.model
    chexbert_encoder: str = Chexbert.encoder
    bertscore: str = "distilroberta-base"
    idf: bool = False
    parts: tuple[RadGraph, BertScore, Chexbert] = field(
        default=(RadGraph(), BertScore(), Chexbert()), metadata={"internal": True}
    )

    @property
    def score_names(self) -> list[str]:
        return ["radcliq-v1", *_PARTS, "radcliq-v1-inverse"]

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        means = sums[:, :5].T / rows
        return dict(zip(self.score_names, [*means, 1 / means[0]], strict=True))

    def is_headline(self, score: str) -> bool:
        return score not in _PARTS

    def check(self, corpus: Corpus) -> None:
        require_one_reference(self, corpus)

    def located(self) -> Self:
        graphs = RadGraph(model=self.radgraph, encoder=self.radgraph_encoder, variant="radgraph", definition="rexrank")
        matches = BertScore(model=self.bertscore, layer=5, rescale=True, idf=self.idf)
        labels = Chexbert(model=self.chexbert, encoder=self.chexbert_encoder)
        try:
            parts = (
                graphs.located("radcliq:radgraph", "radcliq:radgraph_encoder"),
                matches.located("radcliq:bertscore"),
                labels.located("radcliq:chexbert", "radcliq:chexbert_encoder"),
            )
        except NoBaseline:
            fix = "must name distilroberta-base, or a copy of it in a folder of that name."
            raise InputError(f"radcliq:bertscore= {fix}") from None
        return replace(self, parts=parts, files=tuple(files for part in parts for files in part.files))

    def with_files(self, moved: dict[ModelFiles, ModelFiles]) -> Self:
        return replace(super().with_files(moved), parts=tuple(part.with_files(moved) for part in self.parts))  # type: ignore[arg-type]

    def identity(self) -> dict[str, object]:
        versions = ".".join(str(part.version) for part in self.parts)
        own = {
            "parts": versions,
            "baseline": self.parts[1].identity()["baseline"],
            "idf": self.idf,
            "precision": self.precision,
        }
        return {"model": super().identity()["model"], **own}

    def fit(self, corpus: Corpus) -> Fitted:
        return self.parts[1].fit_texts(_single_spaced(corpus.references.flatten())) if self.idf else {}

    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        radgraph, bertscore, chexbert = (replace(part, precision=self.precision) for part in self.parts)
        third = replace(batch, advance=lambda share: batch.advance(share / 3))  # It has the same shared work.
        matched = bertscore.compute(third.with_texts(_single_spaced(batch.texts)), fitted)
        labelled = chexbert.compute(third, {})
        parts = np.column_stack([radgraph.compute(third, {})[:, 0], matched[:, 0], sembscores(labelled), bleu_2(batch)])
        return np.column_stack([combine(parts), parts, np.maximum(matched[:, -1], labelled[:, -1])])


def _single_spaced(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, "  +", " ")


def bleu_2(batch: Batch) -> np.ndarray:
    """fast_bleu's, which counts a tenth of a match where there is none, on lower case with full stops split off."""
    tokens, _ = tokenise(lower(texts_of(pc.replace_substring(batch.texts, ".", " ."))), spaces())
    ours, theirs = tokens.lengths[batch.predictions], tokens.lengths[batch.references]
    matches = clipped_matches(tokens, batch.predictions, batch.references, 2)
    precisions = np.maximum(matches, 0.1) / np.maximum(ngram_totals(ours, 2), 1)
    return np.exp(np.minimum(0, 1 - theirs / np.maximum(ours, 1))) * np.sqrt(precisions.prod(1)) * (matches[:, 0] > 0)
