"""pycocoevalcap's BLEU."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scorefleet.metrics.base import Fitted, OfficialScorer, Scores
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.lexical.bleu_counts import Counts, bleu_counts
from scorefleet.metrics.lexical.coco import CocoMetric
from scorefleet.metrics.lexical.official import Columns, Options, coco_rows

# What pycocoevalcap adds to the top and the bottom of every ratio.
TOP, BOTTOM = 1e-15, 1e-9


@dataclass(frozen=True)
class CocoBleu(CocoMetric):
    """pycocoevalcap's Bleu on split text, 0 to 1."""

    name = "coco-bleu"

    @property
    def score_names(self) -> list[str]:
        return [f"coco-bleu-{order}" for order in range(1, 5)]

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        return bleu_counts(self, batch, 4)

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        counts = Counts.of(sums)
        length_ratio = (counts.length + TOP) / (counts.reference_length + BOTTOM)
        penalty = np.exp(np.minimum(0, 1 - 1 / length_ratio))
        scores = {}
        product = 1.0
        for order, (matches, totals) in enumerate(zip(counts.matches, counts.totals, strict=True), 1):
            product = product * ((matches + TOP) / (totals + BOTTOM))
            scores[self.score_names[order - 1]] = product ** (1 / order) * penalty
        return scores

    @staticmethod
    def official(options: Options, all_references: list[list[str]]) -> OfficialScorer:
        from pycocoevalcap.bleu.bleu import Bleu

        def score(predictions: list[str], references: list[list[str]], sources: Any) -> Columns:
            _, columns = Bleu().compute_score(*coco_rows(options, predictions, references), verbose=0)
            return {f"coco-bleu-{order}": column for order, column in enumerate(columns, 1)}

        return score
