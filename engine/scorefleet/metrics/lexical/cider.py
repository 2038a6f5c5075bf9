"""pycocoevalcap's CIDEr-D."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.metrics.base import Fitted, MeanMetric, OfficialScorer, Tolerance
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.fitting import Counted, FittedBySlices
from scorefleet.metrics.lexical.coco import CocoMetric
from scorefleet.metrics.lexical.official import Columns, Options, spaced, spaced_rows
from scorefleet.metrics.tokenizers import words
from scorefleet.text.frequencies import ORDERS, Slice, all_in_every_row, count_slice, frequencies, merge_slices
from scorefleet.text.tokenizers import tokenise_column
from scorefleet_kernels.lexical.tf_idf import clipped_cosines

SIGMA = 6.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cider(CocoMetric, FittedBySlices, MeanMetric):
    """pycocoevalcap's Cider (CIDEr-D) on split text, 0 to 10."""

    name = "cider"

    def count_slices(self, slices: Iterable[pa.LargeListArray]) -> Iterator[Slice]:
        tokenizer = partial(tokenise_column, tokenizer=str(self.tokenize), lowercase=self.lowercase)
        return (count_slice(references, tokenizer) for references in slices)

    def merge_counts(self, counted: Counted) -> Fitted:
        fitted = merge_slices(counted.slices, counted.text_bytes)
        if all_in_every_row(fitted, counted.slices, counted.rows):
            log.warning(
                "cider is 0 on a single row, or on rows with the same references, whatever the prediction: it weighs "
                "an n-gram by how few rows' references hold it, so every weight is 0. Score the whole test set at once."
            )
        return fitted | {"rows": np.array([counted.rows], np.int64)}

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        tokens, vocabulary = batch.shared(words, self.tokenize, self.lowercase)
        rows = fitted["rows"][0]
        similarity = np.zeros(len(batch.references))
        for grams, counts in frequencies(fitted, tokens, vocabulary):
            # An n-gram of every row must weigh exactly 0: a cosine would scale a rounding error up to a full match.
            weights = (np.log(rows) - np.log(counts)) * (counts < rows)
            similarity += clipped_cosines(grams, weights, batch.predictions, batch.references, batch.bounds)
        lengths = np.maximum(tokens.lengths - 1, 0)  # pycocoevalcap takes a text's length to be its number of bigrams.
        similarity *= np.exp(-((lengths[batch.pair_predictions] - lengths[batch.references]) ** 2) / (2 * SIGMA**2))
        return (10 * batch.by_row(np.add, similarity) / ORDERS / np.diff(batch.bounds))[:, None]

    @staticmethod
    def official(options: Options, all_references: list[list[str]]) -> OfficialScorer:
        from pycocoevalcap.cider.cider_scorer import CiderScorer, cook_refs, cook_test

        scorer = CiderScorer()
        for row in spaced_rows(options, all_references):  # A row at a time, so that its n-grams are not all held.
            scorer.crefs = [cook_refs(row)]
            scorer.compute_doc_freq()

        def score(predictions: list[str], references: list[list[str]], sources: Any) -> Columns:
            # It takes the number of rows from `crefs`, and scores as many as `ctest` has.
            scorer.ctest = list(map(cook_test, spaced(options, predictions)))
            scorer.crefs = list(map(cook_refs, spaced_rows(options, references)))
            scorer.crefs += [None] * (len(all_references) - len(references))
            return {"cider": scorer.compute_cider()}

        return score

    def tolerance(self, column: str) -> Tolerance:
        return Tolerance(1e-9)
