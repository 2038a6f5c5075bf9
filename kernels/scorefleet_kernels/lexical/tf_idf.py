"""Document frequencies, and CIDEr-D's similarity between two texts' weighted counts."""

import math

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, u64
from scorefleet_kernels.lexical.tokens import Tokens

_OURS, _THEIRS = range(2)


@kernel
def _count_documents(ids: np.ndarray, offsets: np.ndarray, latest: np.ndarray, counts: np.ndarray) -> None:
    for document in range(len(offsets) - 1):
        for at in range(offsets[document], offsets[document + 1]):
            token = u64(ids[u64(at)])
            counts[token] += latest[token] != document
            latest[token] = document


def document_frequencies(tokens: Tokens, bounds: np.ndarray) -> np.ndarray:
    """How many documents hold each id. Document i is the texts from `bounds[i]` up to `bounds[i + 1]`."""
    counts = np.zeros(tokens.alphabet, np.int32)
    _count_documents(tokens.ids, tokens.offsets[bounds], np.full(tokens.alphabet, -1, np.int32), counts)
    return counts


@kernel
def _look_up(counts: np.ndarray, ids: np.ndarray, found: np.ndarray) -> None:
    for at in range(len(ids)):
        found[at] = counts[ids[at]] if ids[at] >= 0 else 1


def counts_of(counts: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The count of each id, and 1 for one that is absent."""
    known = counts.view()
    known.flags.writeable = False  # One compiled form, however the array arrives.
    found = np.empty(len(ids))
    _look_up(known, ids, found)
    return found


@inlined
def _tally(ids: np.ndarray, start: int, end: int, squares: np.ndarray, counts: np.ndarray, side: int) -> float:
    """Counts a text's tokens, and returns its norm. The first n odd numbers add up to n squared."""
    total = 0.0
    for at in range(start, end):
        token = u64(ids[u64(at)])
        total += squares[token] * (2 * counts[token, side] + 1)
        counts[token, side] += 1
    return math.sqrt(total)


@kernel
def _cosines(
    ids: np.ndarray,
    offsets: np.ndarray,
    predictions: np.ndarray,
    references: np.ndarray,
    bounds: np.ndarray,
    squares: np.ndarray,
    counts: np.ndarray,
    cosines: np.ndarray,
) -> None:
    for row in range(len(predictions)):
        ours, our_end = offsets[predictions[row]], offsets[predictions[row] + 1]
        our_norm = _tally(ids, ours, our_end, squares, counts, _OURS)
        for pair in range(bounds[row], bounds[row + 1]):
            theirs, end = offsets[references[pair]], offsets[references[pair] + 1]
            norms, product = our_norm * _tally(ids, theirs, end, squares, counts, _THEIRS), 0.0
            for at in range(theirs, end):
                token = u64(ids[u64(at)])
                offered = counts[token, _THEIRS]
                product += squares[token] * (min(counts[token, _OURS], offered) * offered)
                counts[token, _THEIRS] = 0  # Its later occurrences add nothing.
            cosines[pair] = product / norms if norms else 0.0
        for at in range(ours, our_end):
            counts[u64(ids[u64(at)]), _OURS] = 0


def clipped_cosines(
    tokens: Tokens, weights: np.ndarray, predictions: np.ndarray, references: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """For each pair, the cosine of the weighted counts, the prediction's being clipped at the reference's on top.

    Prediction i meets `references[bounds[i]:bounds[i + 1]]`.
    """
    counts, cosines = np.zeros((tokens.alphabet, 2), np.int32), np.empty(len(references))
    _cosines(tokens.ids, tokens.offsets, predictions, references, bounds, weights**2, counts, cosines)
    return cosines
