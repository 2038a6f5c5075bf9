"""pycocoevalcap's ROUGE-L."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from scorefleet.metrics.base import Fitted, MeanMetric, ratio
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.tokenizers import SplitTokenizer, WordMetric, words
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
