"""Counts of what makes a system's scores misleading."""

import numpy as np

from scorefleet.columns import texts_of
from scorefleet.inputs.arrays import blank, count_words, spans
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.spill import allocate
from scorefleet_kernels.lexical.texts import hash_texts


def describe(corpus: Corpus, system: str) -> dict[str, float]:
    """Distinct texts are counted by their 64-bit hashes, so that no table has to hold the texts."""
    texts = corpus.systems[system]
    hashes, empty = allocate(len(texts), np.uint64), 0
    for span in spans(len(texts)):
        hashes[span] = hash_texts(texts_of(texts[span]))
        empty += int(np.count_nonzero(blank(texts[span])))
    hashes.sort()
    references = corpus.references.flatten()
    blank_references = sum(int(np.count_nonzero(blank(references[span]))) for span in spans(len(references)))
    return ({"empty references": blank_references} if blank_references else {}) | {
        "empty": empty,
        "distinct": 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1])),
        "length ratio": count_words(texts) / max(corpus.reference_words, 1.0),
    }
