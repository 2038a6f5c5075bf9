"""pycocoevalcap's ROUGE-L."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from scorefleet.metrics.base import Fitted, MeanMetric, OfficialScorer, ratio
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.lexical.coco import CocoMetric
from scorefleet.metrics.lexical.official import Columns, Options, coco_rows
from scorefleet.metrics.tokenizers import words
from scorefleet.text.tokenizers import PTB_JOINED, SplitTokenizer
from scorefleet_kernels.lexical.lcs import lcs_lengths

BETA = 1.2


@dataclass(frozen=True)
class CocoRouge(CocoMetric, MeanMetric):
    """pycocoevalcap's Rouge, which splits at every single space, 0 to 1."""

    name = "coco-rouge"
    default_tokenizer = "space"

    tokenize: Literal["space", SplitTokenizer] | None = None  # type: ignore[assignment]

    @property
    def score_names(self) -> list[str]:
        return ["coco-rouge-l"]

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        is_ptb = self.tokenize == "ptb"
        tokens, _ = batch.shared(words, PTB_JOINED if is_ptb else self.tokenize, self.lowercase)
        common = lcs_lengths(tokens, batch.pair_predictions, batch.references)
        predicted, expected = tokens.lengths[batch.pair_predictions], tokens.lengths[batch.references]
        if is_ptb:  # A text of punctuation alone becomes one empty token, which matches another.
            both_empty = (predicted == 0) & (expected == 0)
            common, predicted, expected = (count + both_empty for count in (common, predicted, expected))
        precision = batch.by_row(np.maximum, ratio(common, predicted))
        recall = batch.by_row(np.maximum, ratio(common, expected))
        return ratio((1 + BETA**2) * precision * recall, recall + BETA**2 * precision)[:, None]

    @staticmethod
    def official(options: Options, all_references: list[list[str]]) -> OfficialScorer:
        from pycocoevalcap.rouge.rouge import Rouge

        def score(predictions: list[str], references: list[list[str]], sources: Any) -> Columns:
            _, column = Rouge().compute_score(*coco_rows(options, predictions, references))
            return {"coco-rouge-l": column.tolist()}

        return score
