"""sacrebleu's chrF and chrF++."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from scorefleet.columns import texts_of
from scorefleet.metrics.base import Fitted, Metric, OfficialScorer, Scores, ratio, within
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.lexical.official import Options, sacrebleu_scorer
from scorefleet.metrics.tokenizers import words
from scorefleet_kernels.lexical.ngrams import MAX_ORDER, clipped_matches, ngram_totals
from scorefleet_kernels.lexical.texts import lower
from scorefleet_kernels.lexical.tokens import Tokens, characters

EPSILON = 1e-16


def _counts(batch: Batch, tokens: Tokens, orders: int) -> np.ndarray:
    """[orders, 3, pairs]: the n-grams of the prediction, those of the reference, and their matches."""
    pairs = batch.pair_predictions, batch.references
    ours, theirs = (ngram_totals(tokens.lengths[side], orders).T for side in pairs)
    return np.stack([ours * (theirs > 0), theirs, clipped_matches(tokens, *pairs, orders).T], 1, dtype=np.float64)


@dataclass(frozen=True)
class Chrf(Metric):
    """sacrebleu's chrF, 0 to 100. word_order=2 makes it chrF++."""

    name = "chrf"

    char_order: int = within(6, 1, MAX_ORDER)
    word_order: int = within(0, 0, MAX_ORDER)
    beta: float = within(2.0, 0, 1000)
    lowercase: bool = False
    whitespace: bool = False
    eps_smoothing: bool = False

    def tokenised(self, batch: Batch) -> list[tuple[Tokens, int]]:
        """The characters and any words, each with its highest order."""
        texts = lower(texts_of(batch.texts)) if self.lowercase else texts_of(batch.texts)
        levels = [(characters(texts, self.whitespace), self.char_order)]
        if self.word_order:
            tokens, _ = batch.shared(words, "chrf", self.lowercase)
            levels.append((tokens, self.word_order))
        return levels

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        by_order = np.concatenate([_counts(batch, tokens, orders) for tokens, orders in self.tokenised(batch)])
        pairs = by_order.reshape(-1, len(batch.references)).T
        return pairs if len(pairs) == len(batch) else batch.best(pairs, self.f_score(by_order))

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        return {self.name: self.f_score(sums.T.reshape(self.char_order + self.word_order, 3, -1))}

    def f_score(self, by_order: Iterable[Iterable[np.ndarray]]) -> np.ndarray:
        """From each order's three counts, which may broadcast.

        The operations keep sacrebleu's order, because the last bit can decide which reference is best.
        """
        factor = self.beta**2
        orders = self.char_order + self.word_order
        smoothed = precisions = recalls = present = np.zeros(())
        for ours, theirs, matches in by_order:
            precision, recall = ratio(matches, ours), ratio(matches, theirs)
            if self.eps_smoothing:
                precision = np.where(ours > 0, precision, EPSILON)
                recall = np.where(theirs > 0, recall, EPSILON)
                bottom = factor * precision + recall
                smoothed = smoothed + np.where(bottom > 0, ratio((1 + factor) * precision * recall, bottom), EPSILON)
            precisions = precisions + precision
            recalls = recalls + recall
            present = present + ((ours > 0) & (theirs > 0))
        if self.eps_smoothing:
            return 100 * smoothed / orders
        precision, recall = ratio(precisions, present), ratio(recalls, present)
        return 100 * ratio((1 + factor) * precision * recall, factor * precision + recall)

    @staticmethod
    def official(options: Options, all_references: list[list[str]]) -> OfficialScorer:
        return sacrebleu_scorer("CHRF", "chrf", options)
