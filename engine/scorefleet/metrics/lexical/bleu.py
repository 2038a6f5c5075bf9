"""sacrebleu's BLEU, for the corpus and as a mean over sentences."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from scorefleet.metrics.base import Fitted, OfficialScorer, Scores, ratio, within
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.lexical.bleu_counts import Counts, bleu_counts
from scorefleet.metrics.lexical.official import Options, sacrebleu_scorer
from scorefleet.metrics.tokenizers import WordMetric
from scorefleet.text.tokenizers import SacrebleuTokenizer
from scorefleet_kernels.lexical.ngrams import MAX_ORDER

_SMOOTH_VALUES = {"floor": 0.1, "add-k": 1}


@dataclass(frozen=True)
class Bleu(WordMetric):
    """sacrebleu's corpus BLEU, 0 to 100."""

    name = "bleu"
    default_tokenizer = "13a"

    tokenize: SacrebleuTokenizer | None = None  # type: ignore[assignment]
    smooth_method: Literal["exp", "none", "floor", "add-k"] = "exp"
    smooth_value: float | None = within(None, 0, 1000)
    max_ngram_order: int = within(4, 1, MAX_ORDER)
    effective_order: bool = False

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        return bleu_counts(self, batch, self.max_ngram_order)

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        return {self.name: self.bleu(Counts.of(sums))}

    def bleu(self, counts: Counts) -> np.ndarray:
        """The counts may broadcast, to the shape of an order's matches."""
        value = self.smooth_value
        if value is None:
            value = _SMOOTH_VALUES.get(self.smooth_method, 0)
        log_sum, orders, halvings = np.zeros((3, *counts.matches[0].shape))
        for order, (matches, totals) in enumerate(zip(counts.matches, counts.totals, strict=True)):
            if self.smooth_method == "add-k" and order:
                matches, totals = matches + value, totals + value
            elif self.smooth_method == "floor":
                matches = np.where(matches == 0, value, matches)
            elif self.smooth_method == "exp" and not matches.all():  # A corpus seldom needs it, and it is slow.
                halvings += matches == 0
                matches = np.where(matches == 0, np.exp2(-halvings), matches)
            with np.errstate(divide="ignore"):  # A precision of 0 makes the score 0.
                logs = np.log(ratio(100.0 * matches, totals))
            log_sum += np.where(totals > 0, logs, 0 if self.effective_order else -np.inf)
            orders += (totals > 0) | (not self.effective_order)
        return counts.brevity_penalty() * np.exp(ratio(log_sum, orders)) * (counts.matches[0] > 0)

    @staticmethod
    def official(options: Options, all_references: list[list[str]]) -> OfficialScorer:
        return sacrebleu_scorer("BLEU", "bleu", options)


@dataclass(frozen=True)
class SentenceBleu(Bleu):
    """The mean of sacrebleu's sentence_bleu, 0 to 100."""

    name = "sentence-bleu"

    effective_order: bool = True

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        return self.bleu(Counts.of(super().statistics(batch, fitted)))[:, None]

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        return {self.name: sums[:, 0] / rows}

    @staticmethod
    def official(options: Options, all_references: list[list[str]]) -> OfficialScorer:
        return sacrebleu_scorer("BLEU", "sentence-bleu", options)
