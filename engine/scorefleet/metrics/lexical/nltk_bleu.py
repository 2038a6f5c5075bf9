"""nltk's sentence BLEU."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from scorefleet.metrics.base import Fitted, MeanMetric, OfficialScorer, ratio, within
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.lexical.bleu_counts import Counts, bleu_counts
from scorefleet.metrics.lexical.official import Options, on_words
from scorefleet.metrics.tokenizers import WordMetric

ORDERS = 4
EPSILON, ALPHA, K = 0.1, 5, 5  # The defaults of nltk's SmoothingFunction.


def _precisions(counts: Counts, method: int) -> np.ndarray:
    """[orders, rows], by the method of Chen and Cherry (2014) that nltk gives this number."""
    matches = counts.matches[:ORDERS]
    totals = np.maximum(counts.totals[:ORDERS], 1)
    missed = matches == 0
    if method == 1:
        matches = np.where(missed, EPSILON, matches)
    elif method == 2:
        added = np.arange(ORDERS)[:, None] > 0
        matches, totals = matches + added, totals + added
    elif method in (3, 4, 7):
        start = 1 if method == 3 else np.log(np.maximum(counts.length, 1)) / K
        matches = np.where(missed, start * np.exp2(-np.cumsum(missed, axis=0)), matches)
    precisions = matches / totals
    if method == 4:
        precisions[precisions == 0] = 1  # In a one-word prediction. nltk leaves these orders out of the product.
    elif method in (5, 7):
        higher = [*precisions[1:], ratio(counts.matches[ORDERS], counts.totals[ORDERS])]
        lower = precisions[0] + 1
        for order in range(ORDERS):
            lower = precisions[order] = (lower + precisions[order] + higher[order]) / 3
    elif method == 6:
        for order in range(2, ORDERS):
            prior = ratio(precisions[order - 1] ** 2, precisions[order - 2])
            precisions[order] = (matches[order] + ALPHA * prior) / (counts.totals[order] + ALPHA)
    return precisions


@dataclass(frozen=True)
class NltkBleu(WordMetric, MeanMetric):
    """The mean of nltk's sentence_bleu on split text, 0 to 1."""

    name = "nltk-bleu"

    smoothing: int = within(0, 0, 7)

    @property
    def score_names(self) -> list[str]:
        return [f"nltk-bleu-{order + 1}" for order in range(ORDERS)]

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        counts = Counts.of(bleu_counts(self, batch, ORDERS + (self.smoothing in (5, 7))))
        # Without smoothing, nltk puts the smallest normal double in place of a precision of 0.
        logs = np.log(np.maximum(_precisions(counts, self.smoothing), sys.float_info.min))
        means = np.cumsum(logs, axis=0) / np.arange(1, ORDERS + 1)[:, None]
        scores = np.exp(np.where(counts.matches[0] > 0, means, -np.inf)) * counts.brevity_penalty()
        if self.smoothing == 6:  # nltk fails an assertion on a row with a matching word and no matching trigram.
            return np.vstack([scores, (counts.matches[0] > 0) & (counts.matches[2] == 0)]).T
        return scores.T

    def counts(self, total: np.ndarray) -> dict[str, int]:
        return {"undefined in nltk": int(total[ORDERS])} if self.smoothing == 6 else {}

    @staticmethod
    def official(options: Options, all_references: list[list[str]]) -> OfficialScorer:
        from nltk.translate import bleu_score

        smooth = getattr(bleu_score.SmoothingFunction(), f"method{options['smoothing']}")
        weights = [(1 / order,) * order + (0,) * (ORDERS - order) for order in range(1, ORDERS + 1)]

        def score_row(references: list[list[str]], prediction: list[str]) -> dict[str, Any]:
            try:
                values = bleu_score.sentence_bleu(references, prediction, weights, smooth)
            except AssertionError:  # Smoothing method 6 has no answer for a row without a matching trigram.
                values = [None] * ORDERS
            return {f"nltk-bleu-{order}": value for order, value in enumerate(values, 1)}

        return on_words(options, score_row)
