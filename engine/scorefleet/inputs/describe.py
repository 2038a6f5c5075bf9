"""Counts of what makes a system's scores misleading."""

import numpy as np
import pyarrow as pa

from scorefleet.inputs.arrays import blank, count_distinct, count_words, spans
from scorefleet.inputs.corpus import Corpus


def _count_blank(texts: pa.Array) -> int:
    return sum(int(np.count_nonzero(blank(texts[span]))) for span in spans(len(texts)))


def describe(corpus: Corpus, system: str) -> dict[str, float]:
    texts, blank_references = corpus.systems[system], _count_blank(corpus.references.flatten())
    return ({"empty references": blank_references} if blank_references else {}) | {
        "empty": _count_blank(texts),
        "distinct": count_distinct(texts),
        "length ratio": count_words(texts) / max(corpus.reference_words, 1.0),
    }
