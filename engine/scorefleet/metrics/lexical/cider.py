"""pycocoevalcap's CIDEr-D."""

import logging
from dataclasses import dataclass

import numpy as np

from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Fitted, MeanMetric
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.lexical.frequencies import ORDERS, count_frequencies, frequencies
from scorefleet.metrics.tokenizers import WordMetric, tokenise_column, words
from scorefleet_kernels.lexical.tf_idf import clipped_cosines

SIGMA = 6.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cider(WordMetric, MeanMetric):
    """pycocoevalcap's Cider (CIDEr-D) on split text, 0 to 10."""

    name = "cider"

    def fit(self, corpus: Corpus) -> Fitted:
        if len(corpus) == 1:
            log.warning(
                "cider is 0 on a single row, whatever the prediction: it weighs an n-gram by how few rows' references "
                "hold it, and with one row every weight is 0. Score the whole test set in one call."
            )
        tokenizer, lowercase = str(self.tokenize), self.lowercase
        fitted = count_frequencies(corpus.references, lambda texts: tokenise_column(texts, tokenizer, lowercase))
        return fitted | {"rows": np.array([len(corpus)], np.int64)}

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        tokens, vocabulary = batch.shared(words, self.tokenize, self.lowercase)
        rows, similarity = fitted["rows"][0], np.zeros(len(batch.references))
        for grams, counts in frequencies(fitted, tokens, vocabulary):
            # An n-gram of every row must weigh exactly 0: a cosine would scale a rounding error up to a full match.
            weights = (np.log(rows) - np.log(counts)) * (counts < rows)
            similarity += clipped_cosines(grams, weights, batch.predictions, batch.references, batch.bounds)
        lengths = np.maximum(tokens.lengths - 1, 0)  # pycocoevalcap takes a text's length to be its number of bigrams.
        similarity *= np.exp(-((lengths[batch.pair_predictions] - lengths[batch.references]) ** 2) / (2 * SIGMA**2))
        return (10 * batch.by_row(np.add, similarity) / ORDERS / np.diff(batch.bounds))[:, None]
