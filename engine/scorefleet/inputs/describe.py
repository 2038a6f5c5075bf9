"""Counts of what makes a system's scores misleading."""

from operator import add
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


class Sums(NamedTuple):
    """Of some rows' measures."""

    empty: int
    words: int
    reference_words: float
    empty_references: int

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*map(add, self, other))


def sums_of(measures: Measures) -> Sums:
    return Sums(
        empty=len(measures.words) - int(np.count_nonzero(measures.words)),
        words=int(measures.words.sum()),
        reference_words=float(measures.reference_words.sum()),
        empty_references=int(measures.empty_references.sum()),
    )


def counts_of(sums: Sums, distinct: int, has_references: bool) -> dict[str, float]:
    counts: dict[str, float] = {"empty": sums.empty, "distinct": distinct}
    if not has_references:
        return counts
    if sums.empty_references:
        counts = {"empty references": sums.empty_references, **counts}
    counts["length ratio"] = sums.words / max(sums.reference_words, 1)
    return counts


def summarise(measures: Measures, has_references: bool) -> dict[str, float]:
    hashes = np.sort(measures.hashes)
    distinct = 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1]))
    return counts_of(sums_of(measures), distinct, has_references)


def describe(corpus: Corpus, system: str) -> dict[str, float]:
    return summarise(measure(corpus, system), corpus.has_references)
