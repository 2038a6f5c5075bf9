"""Counts of what makes a system's scores misleading."""

import numpy as np

from scorefleet.columns import bounds_of
from scorefleet.inputs.corpus import Corpus


def describe(corpus: Corpus, system: str) -> dict[str, float]:
    return {"empty": int(np.count_nonzero(np.diff(bounds_of(corpus.systems[system])) == 0))}
