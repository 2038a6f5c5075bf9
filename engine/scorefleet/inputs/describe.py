"""Counts of what makes a system's scores misleading."""

from typing import NamedTuple

import numpy as np

from scorefleet.columns import bounds_of, texts_of
from scorefleet.inputs.corpus import Corpus
from scorefleet_kernels.word_counts import count_words, count_words_and_hash


class Measures(NamedTuple):
    """A value a row in each. They hold no text."""

    words: np.ndarray
    hashes: np.ndarray
    reference_words: np.ndarray
    """A row's references count as their mean."""
    empty_references: np.ndarray


def measure(corpus: Corpus, system: str) -> Measures:
    predictions = texts_of(corpus.systems[system])
    reference_words = count_words(texts_of(corpus.references.flatten()))
    empty_references = reference_words == 0
    if len(reference_words) > len(corpus):
        bounds = bounds_of(corpus.references)
        reference_words = np.add.reduceat(reference_words, bounds[:-1]) / np.diff(bounds)
        empty_references = np.add.reduceat(empty_references, bounds[:-1])
    return Measures(*count_words_and_hash(predictions), reference_words, empty_references)


def summarise(measures: Measures, has_references: bool) -> dict[str, float]:
    hashes = np.sort(measures.hashes)
    counts: dict[str, float] = {
        "empty": len(hashes) - int(np.count_nonzero(measures.words)),
        "distinct": 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1])),
    }
    if not has_references:
        return counts
    if np.count_nonzero(measures.empty_references):
        counts = {"empty references": int(measures.empty_references.sum()), **counts}
    counts["length ratio"] = float(measures.words.sum() / max(measures.reference_words.sum(), 1))
    return counts


def describe(corpus: Corpus, system: str) -> dict[str, float]:
    return summarise(measure(corpus, system), corpus.has_references)
