"""nltk's METEOR alignment: greedy matches by word, then by stem, then by synonym.

Each stage walks the prediction from its end, and gives a word the last free place in the reference that suits it. The
free places of each word or stem are a linked stack, so the work is linear in the lengths.
"""

from typing import NamedTuple

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, u64
from scorefleet_kernels.lexical.tokens import Tokens

_NONE = -1


class Lexicon(NamedTuple):
    """Each token id's word and stem. Stem s matches the stems `synonyms[bounds[s]:bounds[s + 1]]`."""

    words: np.ndarray
    stems: np.ndarray
    synonyms: np.ndarray
    bounds: np.ndarray


@inlined
def _match_equal(
    ids: np.ndarray,
    forms: np.ndarray,
    ours: int,
    theirs: int,
    free: np.ndarray,
    our_count: int,
    their_count: int,
    tops: np.ndarray,
    below: np.ndarray,
    partners: np.ndarray,
) -> int:
    """Stacks the reference's free places by form, and serves the prediction's. Returns how many of these stay free.

    `free[0]` lists the prediction's free places, last first, and `free[1]` the reference's, first first.
    """
    for entry in range(their_count):
        j = free[1, u64(entry)]
        form = u64(forms[u64(ids[u64(theirs + j)])])
        below[u64(j)], tops[form] = tops[form], j
    left = 0
    for entry in range(our_count):
        i = free[0, u64(entry)]
        form = u64(forms[u64(ids[u64(ours + i)])])
        j = partners[u64(i)] = tops[form]
        tops[form] = below[j]  # The last entry, which _NONE reads, is always _NONE.
        free[0, u64(left)] = i
        left += j == _NONE
    return left


@inlined
def _unstack(ids: np.ndarray, forms: np.ndarray, theirs: int, free: np.ndarray, count: int, tops: np.ndarray) -> int:
    """Empties the stacks, and keeps in `free[1]` the places that were still on them. Returns their number."""
    left = 0
    for entry in range(count):
        j = free[1, u64(entry)]
        free[1, u64(left)] = j
        top = u64(forms[u64(ids[u64(theirs + j)])])
        left += j <= tops[top]
        tops[top] = _NONE if j == tops[top] else tops[top]
    return left


@kernel
def _align(
    ids: np.ndarray,
    offsets: np.ndarray,
    predictions: np.ndarray,
    references: np.ndarray,
    words: np.ndarray,
    stems: np.ndarray,
    synonyms: np.ndarray,
    bounds: np.ndarray,
    tops: np.ndarray,
    below: np.ndarray,
    partners: np.ndarray,
    free: np.ndarray,
    found: np.ndarray,
) -> None:
    for pair in range(len(predictions)):
        ours, theirs = offsets[predictions[pair]], offsets[references[pair]]
        length, width = offsets[predictions[pair] + 1] - ours, offsets[references[pair] + 1] - theirs
        for i in range(length):
            free[0, u64(i)] = length - 1 - i
        for j in range(width):
            free[1, u64(j)] = j
        left = _match_equal(ids, words, ours, theirs, free, length, width, tops, below, partners)
        width = _unstack(ids, words, theirs, free, width, tops)
        left = _match_equal(ids, stems, ours, theirs, free, left, width, tops, below, partners)
        for entry in range(left):
            i = free[0, u64(entry)]
            stem, j = stems[u64(ids[u64(ours + i)])], _NONE
            for at in range(bounds[u64(stem)], bounds[u64(stem + 1)]):
                j = max(j, tops[u64(synonyms[u64(at)])])
            if j != _NONE:
                partners[i], tops[stems[ids[theirs + j]]] = j, below[j]
        _unstack(ids, stems, theirs, free, width, tops)
        matches, chunks, previous = 0, 0, _NONE
        for i in range(length):
            j = partners[u64(i)]
            matches += j != _NONE
            chunks += (j != _NONE) & ((previous == _NONE) | (j != previous + 1))
            previous = j
        found[0, pair], found[1, pair] = matches, chunks


def matches_and_chunks(tokens: Tokens, lexicon: Lexicon, predictions: np.ndarray, references: np.ndarray) -> np.ndarray:
    """[2, pairs]: the matched words, and the runs of them that are unbroken in both texts."""
    room, found = int(tokens.lengths.max(initial=0)) + 1, np.empty((2, len(references)), np.int64)
    tops, scratch = np.full(tokens.alphabet, _NONE, np.int32), np.full((4, room), _NONE, np.int32)
    below, partners, free = scratch[0], scratch[1], scratch[2:]
    _align(tokens.ids, tokens.offsets, predictions, references, *lexicon, tops, below, partners, free, found)
    return found
