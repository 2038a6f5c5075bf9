"""nltk's sentence BLEU."""

import sys
from dataclasses import dataclass

import numpy as np

from scorefleet.metrics.base import Fitted, MeanMetric
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.bleu_counts import Counts, bleu_counts
from scorefleet.metrics.tokenizers import WordMetric

ORDERS = 4


@dataclass(frozen=True)
class NltkBleu(WordMetric, MeanMetric):
    """The mean of nltk's sentence_bleu on split text, 0 to 1."""

    name = "nltk-bleu"

    @property
    def score_names(self) -> list[str]:
        return [f"nltk-bleu-{order + 1}" for order in range(ORDERS)]

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        counts = Counts.of(bleu_counts(self, batch, ORDERS))
        # Without smoothing, nltk puts the smallest normal double in place of a precision of 0.
        logs = np.log(np.maximum(counts.matches / np.maximum(counts.totals, 1), sys.float_info.min))
        means = np.cumsum(logs, axis=0) / np.arange(1, ORDERS + 1)[:, None]
        return (np.exp(np.where(counts.matches[0] > 0, means, -np.inf)) * counts.brevity_penalty()).T
