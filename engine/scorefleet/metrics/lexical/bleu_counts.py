"""The counts that every BLEU is made from."""

from typing import NamedTuple

import numpy as np

from scorefleet.metrics.batch import Batch
from scorefleet.metrics.tokenizers import WordMetric, words
from scorefleet_kernels.lexical.ngrams import clipped_matches, ngram_totals


class Counts(NamedTuple):
    """Views of a [rows, 2 + 2 x orders] matrix of statistics. `matches` and `totals` are [orders, rows]."""

    length: np.ndarray
    reference_length: np.ndarray
    matches: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, statistics: np.ndarray) -> "Counts":
        length, reference_length = statistics.T[:2]
        by_order = statistics.T[2:]
        orders = len(by_order) // 2
        return cls(length, reference_length, matches=by_order[:orders], totals=by_order[orders:])

    def brevity_penalty(self) -> np.ndarray:
        return np.exp(np.minimum(0, 1 - self.reference_length / np.maximum(self.length, 1)))


def _count(batch: Batch, tokenizer: str, lowercase: bool, orders: int) -> np.ndarray:
    tokens, _ = batch.shared(words, tokenizer, lowercase)
    length = tokens.lengths[batch.predictions]
    offered = tokens.lengths[batch.references]
    # The nearest reference length, and the shorter of two that are equally near.
    nearest = batch.best(offered, -2 * np.abs(offered - batch.by_pair(length)) + (offered < batch.by_pair(length)))
    matches = clipped_matches(tokens, batch.predictions, batch.references, orders, batch.bounds)
    return np.array([length, nearest, *matches.T, *ngram_totals(length, orders).T], np.float64).T


def bleu_counts(metric: WordMetric, batch: Batch, orders: int) -> np.ndarray:
    return batch.shared(_count, metric.tokenize, metric.lowercase, orders)
