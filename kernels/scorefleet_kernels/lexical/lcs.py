"""Longest common subsequences, by the bit-parallel recurrence of Crochemore et al. (2001), 64 tokens at a time."""

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, popcount, u64
from scorefleet_kernels.lexical.tokens import Tokens


@inlined
def _sweep(
    ids: np.ndarray,
    down: int,
    length: int,
    across: int,
    end: int,
    places: np.ndarray,
    carries: np.ndarray,
    history: np.ndarray,
) -> int:
    """The LCS length of `ids[down:down + length]` and `ids[across:end]`.

    Bit j of the state after token i is 0 where column j of the usual table exceeds column j - 1.
    A `history` that is not empty gets these states, one window of columns after another.
    """
    for i in range(length):
        carries[i] = 0
    total = 0
    for window in range((end - across + 63) >> 6):
        first = across + 64 * window
        last = min(first + 64, end)
        for j in range(first, last):
            places[u64(ids[u64(j)])] |= u64(1) << u64(j - first)
        state = ~u64(0)
        for i in range(length):
            matched = state & places[u64(ids[u64(down + i)])]
            added = state + matched + carries[i]
            carries[i] = (matched | state & ~added) >> u64(63)
            state = added | (state ^ matched)
            if len(history):
                history[window * length + i] = state
        total += popcount(~state)
        for j in range(first, last):
            places[u64(ids[u64(j)])] = 0
    return total


@kernel
def _lengths(
    ids: np.ndarray,
    offsets: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
    places: np.ndarray,
    carries: np.ndarray,
) -> None:
    for pair in range(len(out)):
        a, b = left[pair], right[pair]
        length = offsets[a + 1] - offsets[a]
        out[pair] = _sweep(ids, offsets[a], length, offsets[b], offsets[b + 1], places, carries, carries[:0])


def lcs_lengths(tokens: Tokens, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The LCS length of each pair of texts, in memory that is linear in their lengths."""
    out = np.empty(len(left), np.int64)
    places, carries = np.zeros(tokens.alphabet, np.uint64), np.empty(tokens.lengths.max(initial=0), np.uint64)
    _lengths(tokens.ids, tokens.offsets, left, right, out, places, carries)
    return out


@kernel
def _union_hits(
    ids: np.ndarray,
    offsets: np.ndarray,
    bounds: np.ndarray,
    predictions: np.ndarray,
    references: np.ndarray,
    out: np.ndarray,
    places: np.ndarray,
    carries: np.ndarray,
    history: np.ndarray,
    in_union: np.ndarray,
    unspent: np.ndarray,
) -> None:
    for pair in range(len(out)):
        first, last = bounds[predictions[pair]], bounds[predictions[pair] + 1]
        for at in range(offsets[first], offsets[last]):
            unspent[ids[at]] += 1
        for sentence in range(bounds[references[pair]], bounds[references[pair] + 1]):
            across, end = offsets[sentence], offsets[sentence + 1]
            for candidate in range(first, last):
                down, length = offsets[candidate], offsets[candidate + 1] - offsets[candidate]
                _sweep(ids, down, length, across, end, places, carries, history)
                i, j = length - 1, end - across - 1
                while i >= 0 and j >= 0:
                    if ids[down + i] == ids[across + j]:
                        in_union[j] = True
                        i, j = i - 1, j - 1
                    elif history[(j >> 6) * length + i] >> u64(j & 63) & u64(1):
                        j -= 1  # Dropping the reference's token costs nothing, and rouge-score prefers it.
                    else:
                        i -= 1
            for j in range(end - across):
                if in_union[j] and unspent[ids[across + j]] > 0:
                    unspent[ids[across + j]] -= 1
                    out[pair] += 1
                in_union[j] = False
        for at in range(offsets[first], offsets[last]):
            unspent[ids[at]] = 0


def union_lcs_hits(
    sentences: Tokens, bounds: np.ndarray, predictions: np.ndarray, references: np.ndarray
) -> np.ndarray:
    """ROUGE-Lsum's hits for each pair. Text i is the sentences from `bounds[i]` up to `bounds[i + 1]`."""
    longest = int(sentences.lengths.max(initial=0))
    out = np.zeros(len(predictions), np.int64)
    places, unspent = np.zeros(sentences.alphabet, np.uint64), np.zeros(sentences.alphabet, np.int64)
    scratch = np.empty(longest, np.uint64), np.empty(longest * (longest // 64 + 1), np.uint64), np.zeros(longest, bool)
    _union_hits(sentences.ids, sentences.offsets, bounds, predictions, references, out, places, *scratch, unspent)
    return out
