"""RaTEScore's entities: read from the tags of a sentence's pieces, and matched between two texts."""

from typing import NamedTuple

import numba
import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel
from scorefleet_kernels.lexical.tokens import Tokens

OUTSIDE, BEGINS, CONTINUES = range(3)
"""What a tag says of its piece."""

_NONE = -1


class Entities(NamedTuple):
    """Each is the pieces from `start` up to `stop` of its sentence, which has those from one bound up to the next."""

    start: np.ndarray
    stop: np.ndarray
    kind: np.ndarray
    bounds: np.ndarray


@inlined
def _add(found: np.ndarray, count: int, start: int, stop: int, kind: int) -> int:
    found[0, count] = start
    found[1, count] = max(start, stop)
    found[2, count] = kind
    return count + 1


@kernel
def _read_entities(
    edges: np.ndarray,
    kinds: np.ndarray,
    is_special: np.ndarray,
    offsets: np.ndarray,
    lengths: np.ndarray,
    found: np.ndarray,
    totals: np.ndarray,
) -> None:
    count = 0
    for sentence in range(len(lengths)):
        base = offsets[sentence]
        start = kind = _NONE
        has_ended = False  # Whether the last entity ended where another began.
        for piece in range(min(lengths[sentence], offsets[sentence + 1] - base - 1)):
            edge = edges[base + piece]
            following = edges[base + piece + 1]
            if is_special[base + piece] or edge == OUTSIDE:
                continue
            if edge == BEGINS:
                start = piece
                kind = kinds[base + piece]
            if following == CONTINUES:
                continue
            if start != _NONE:
                count = _add(found, count, start, piece + 1, kind)
            has_ended = following == BEGINS
            start = piece if has_ended else _NONE
            kind = kinds[base + piece]
        if start != _NONE and not has_ended:
            count = _add(found, count, start, lengths[sentence] - 1, kind)
        totals[sentence + 1] = count


def read_entities(
    sentences: Tokens, edges: np.ndarray, kinds: np.ndarray, is_special: np.ndarray, lengths: np.ndarray
) -> Entities:
    """An entity is a piece that begins one, with all that continue it, and it has the first piece's kind.

    One that runs on through the last special piece is lost if another ended just before it, as in the package.
    `edges`, `kinds` and `is_special` are each piece's. Only the first `lengths` pieces of each sentence are read.
    """
    found = np.empty((3, len(edges)), np.int16)
    totals = np.zeros(len(lengths) + 1, np.int64)
    _read_entities(edges, kinds, is_special, sentences.offsets, lengths, found, totals)
    start, stop, kind = found[:, : totals[-1]]
    return Entities(start, stop, kind.astype(np.int8), totals)


@numba.njit(fastmath={"reassoc", "contract"})
def _dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    """Free to add in any order, so that it is vectorised. The order is the same for every pair."""
    total = np.float32(0)
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@inlined
def _weighted_mean(
    cosines: np.ndarray, ours: np.ndarray, matched: np.ndarray, weights: np.ndarray, factors: np.ndarray
) -> float:
    """`ours` and `matched` are the kinds of a text's entities, and of their best matches."""
    total = weight = 0.0
    for entity in range(len(ours)):
        kinds = ours[entity], matched[entity]
        total += cosines[entity] * weights[kinds] * factors[kinds]
        weight += weights[kinds]
    return total / weight if weight else 0.0


@kernel
def _match_entities(
    vectors: np.ndarray,
    rows: np.ndarray,
    kinds: np.ndarray,
    bounds: np.ndarray,
    pairs: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    best: np.ndarray,
    matched: np.ndarray,
    means: np.ndarray,
) -> None:
    for pair in range(len(pairs)):
        left, left_end = bounds[pairs[pair, 0]], bounds[pairs[pair, 0] + 1]
        right, right_end = bounds[pairs[pair, 1]], bounds[pairs[pair, 1] + 1]
        for i in range(left_end - left):
            for j in range(right_end - right):
                cosine = _dot(vectors[rows[left + i]], vectors[rows[right + j]])
                if j == 0 or cosine > best[0, i]:
                    best[0, i] = cosine
                    matched[0, i] = kinds[right + j]
                if i == 0 or cosine > best[1, j]:
                    best[1, j] = cosine
                    matched[1, j] = kinds[left + i]
        means[pair, 0] = _weighted_mean(best[0], kinds[left:left_end], matched[0], weights, factors)
        means[pair, 1] = _weighted_mean(best[1], kinds[right:right_end], matched[1], weights, factors)


def match_entities(
    vectors: np.ndarray,
    rows: np.ndarray,
    kinds: np.ndarray,
    bounds: np.ndarray,
    pairs: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
) -> np.ndarray:
    """[pairs, 2]: for each text of a pair, the weighted mean of its entities' best cosines in the other.

    Each entity has a row among the unit `vectors`, and a kind. Each text has at least one, within its `bounds`.
    A match has a weight and a factor for its two kinds. Of equally good matches, the first in the text is taken.
    """
    best = np.empty((2, np.diff(bounds).max()), np.float32)
    matched = np.empty(best.shape, np.int8)
    means = np.empty((len(pairs), 2))
    vectors = vectors.view()
    vectors.flags.writeable = False  # As Arrow's may be, so that there is one kernel to compile.
    _match_entities(vectors, rows, kinds.astype(np.int8), bounds, pairs, weights, factors, best, matched, means)
    return means
