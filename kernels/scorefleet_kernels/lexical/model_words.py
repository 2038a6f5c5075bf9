"""Splitters that prepare text for a model."""

import numpy as np

from scorefleet_kernels.lexical.jit import kernel, u64
from scorefleet_kernels.lexical.splitters import GAP, RUN
from scorefleet_kernels.lexical.texts import decode

PUNCTUATION = 2


@kernel
def before_safe_spaces(
    ends_safely: np.ndarray,
    starts_safely: np.ndarray,
    data: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Cuts before each space whose neighbouring bytes are true in the two tables. No byte is dropped."""
    count = 0
    for text in range(len(totals)):
        starts[count], end = offsets[text], offsets[text + 1]
        for at in range(offsets[text] + 1, end - 1):
            ends[u64(count)] = starts[u64(count + 1)] = at
            count += (data[u64(at)] == 32) & ends_safely[data[u64(at - 1)]] & starts_safely[data[u64(at + 1)]]
        ends[count] = end
        totals[text] = count = count + (end > offsets[text])


@kernel
def word_and_punctuation_runs(
    kinds: np.ndarray,
    apart: np.ndarray,
    data: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Runs of one kind, RUN or PUNCTUATION, cut also between two bytes that are true in the table `apart`."""
    count = 0
    for text in range(len(totals)):
        at, previous = offsets[text], GAP
        while at < offsets[text + 1]:
            point, size = decode(data, at)
            kind = kinds[u64(point)]
            if kind != GAP:
                if kind != previous or (kind != RUN and apart[data[at - 1], data[at]]):
                    starts[u64(count)] = at
                    count += 1
                ends[u64(count - 1)] = at + size
            at, previous = at + size, kind
        totals[text] = count
