"""Counts of what makes a system's scores misleading."""

import numpy as np

from scorefleet.columns import bounds_of, texts_of
from scorefleet.inputs.corpus import Corpus
from scorefleet_kernels.lexical.texts import hash_texts
from scorefleet_kernels.word_counts import count_words


def describe(corpus: Corpus, system: str) -> dict[str, float]:
    predictions = texts_of(corpus.systems[system])
    words = count_words(predictions)
    hashes = hash_texts(predictions)
    hashes.sort()
    counts: dict[str, float] = {
        "empty": len(words) - int(np.count_nonzero(words)),
        "distinct": 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1])),
    }
    if not corpus.has_references:
        return counts

    reference_words = count_words(texts_of(corpus.references.flatten()))
    if empty := len(reference_words) - int(np.count_nonzero(reference_words)):
        counts = {"empty references": empty, **counts}
    if len(reference_words) > len(corpus):  # A row's references count as their mean.
        bounds = bounds_of(corpus.references)
        reference_words = np.add.reduceat(reference_words, bounds[:-1]) / np.diff(bounds)
    counts["length ratio"] = float(words.sum() / max(reference_words.sum(), 1))
    return counts
