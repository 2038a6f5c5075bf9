"""pycocoevalcap's ROUGE-L."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from scorefleet.metrics.base import Fitted, MeanMetric, OfficialScorer, ratio
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.lexical.official import (
    Columns,
    Options,
    coco_rows,
)
from scorefleet.metrics.tokenizers import WordMetric, words
from scorefleet.text.tokenizers import (
    SplitTokenizer,
)
from scorefleet_kernels.lexical.lcs import lcs_lengths

BETA = 1.2


@dataclass(frozen=True)
class CocoRouge(WordMetric, MeanMetric):
    """pycocoevalcap's Rouge, which splits at every single space, 0 to 1."""

    name = "coco-rouge"
    default_tokenizer = "space"

    tokenize: Literal["space", SplitTokenizer] | None = None  # type: ignore[assignment]

    @property
    def score_names(self) -> list[str]:
        return ["coco-rouge-l"]

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        tokens, _ = batch.shared(words, self.tokenize, self.lowercase)
        common = lcs_lengths(tokens, batch.pair_predictions, batch.references)
        precision = batch.by_row(np.maximum, ratio(common, tokens.lengths[batch.pair_predictions]))
        recall = batch.by_row(np.maximum, ratio(common, tokens.lengths[batch.references]))
        return ratio((1 + BETA**2) * precision * recall, recall + BETA**2 * precision)[:, None]

    @staticmethod
    def official(options: Options, all_references: list[list[str]]) -> OfficialScorer:
        from pycocoevalcap.rouge.rouge import Rouge

        def score(predictions: list[str], references: list[list[str]], sources: Any) -> Columns:
            _, column = Rouge().compute_score(*coco_rows(options, predictions, references))
            return {"coco-rouge-l": column.tolist()}

        return score
