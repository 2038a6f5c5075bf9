"""Clipped n-gram matches, for BLEU, ROUGE-N and chrF.

Both methods mark the prediction's n-grams that find a partner in a reference, left to right, each partner serving once.
The k-th occurrence is marked when the reference holds k or more. So the marks from several references combine by OR
into a count that is clipped at the most generous reference, which is BLEU's rule.
"""

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, u64
from scorefleet_kernels.lexical.tokens import Tokens

MAX_ORDER = 16
_LONGEST_FOR_BITS = 1024  # The bit matrix is quadratic, and hashing overtakes it about here.


@inlined
def _mark_by_bits(
    ids: np.ndarray,
    ours: int,
    length: int,
    theirs: int,
    end: int,
    orders: int,
    marks: np.ndarray,
    places: np.ndarray,
    rows: np.ndarray,
    live: np.ndarray,
) -> None:
    """Takes the reference 64 tokens at a time. An n-gram's row has a bit for each place there that it starts at."""
    while theirs < end:
        width = min(64, end - theirs)
        # The last few places go to the next window, where the n-grams that start at them fit whole.
        stride = width if theirs + width == end else 65 - orders
        for j in range(width):
            places[u64(ids[u64(theirs + j)])] |= u64(1) << u64(j)
        owned, count = ~u64(0) >> u64(64 - stride), 0
        for i in range(length):
            row = places[u64(ids[u64(ours + i)])] & owned
            rows[u64(count)], live[u64(count)] = row, i
            count += row != 0
        for order in range(orders):
            unused, kept = ~u64(0), 0
            for entry in range(count):
                row, i = rows[u64(entry)], live[u64(entry)]
                free = row & unused & ((u64(marks[u64(i)]) >> u64(order) & u64(1)) - u64(1))
                unused ^= free & (u64(0) - free)
                marks[u64(i)] |= (free != 0) << order
                following = i + order + 1
                row &= places[u64(ids[u64(ours + min(following, length - 1))])] >> u64(order + 1)
                rows[u64(kept)], live[u64(kept)] = row, i
                kept += (row != 0) & (following < length)
            count = kept
        for j in range(width):
            places[u64(ids[u64(theirs + j)])] = 0
        theirs += stride


@inlined
def _slot_of(keys: np.ndarray, size: int, shorter: int, token: int) -> tuple[int, int]:
    """An n-gram is the slot of its first n - 1 tokens and its last token, so keys are exact."""
    key = u64(shorter + 1) << u64(32) | u64(token)
    slot = (key ^ key >> u64(29)) * u64(0x9E3779B97F4A7C15) >> u64(32) & u64(size - 1)
    while (keys[slot] != 0) & (keys[slot] != key):
        slot = (slot + u64(1)) & u64(size - 1)
    return slot, key


@inlined
def _mark_by_hashing(
    ids: np.ndarray,
    ours: int,
    length: int,
    theirs: int,
    end: int,
    orders: int,
    marks: np.ndarray,
    keys: np.ndarray,
    left: np.ndarray,
    grams: np.ndarray,
) -> None:
    size = 64
    while size < 4 * (end - theirs):
        size *= 2
    for i in range(length + end - theirs):
        grams[i] = 0
    for order in range(orders):
        for slot in range(size):
            keys[slot] = left[slot] = 0
        for j in range(end - theirs - order):
            slot, key = _slot_of(keys, size, grams[u64(length + j)], ids[u64(theirs + j + order)])
            keys[slot], grams[u64(length + j)] = key, slot
            left[slot] += 1
        for i in range(length - order):
            slot, key = _slot_of(keys, size, grams[u64(i)], ids[u64(ours + i + order)])
            grams[u64(i)] = slot  # An empty slot, if the reference lacks this n-gram: no longer one starts with that.
            marks[u64(i)] |= (left[slot] > 0) << order
            left[slot] -= 1


@kernel
def _count(
    ids: np.ndarray,
    offsets: np.ndarray,
    predictions: np.ndarray,
    references: np.ndarray,
    bounds: np.ndarray,
    matches: np.ndarray,
    places: np.ndarray,
    words: np.ndarray,
    numbers: np.ndarray,
    grams: np.ndarray,
    marks: np.ndarray,
    any_marks: np.ndarray,
) -> None:
    orders = matches.shape[1]
    for row in range(len(predictions)):
        ours = offsets[predictions[row]]
        length = offsets[predictions[row] + 1] - ours
        for i in range(length):
            any_marks[i] = 0
        for pair in range(bounds[row], bounds[row + 1]):
            theirs, end = offsets[references[pair]], offsets[references[pair] + 1]
            if min(length, end - theirs) <= _LONGEST_FOR_BITS:
                _mark_by_bits(ids, ours, length, theirs, end, orders, marks, places, words, numbers)
            else:
                _mark_by_hashing(ids, ours, length, theirs, end, orders, marks, words, numbers, grams)
            for i in range(length):
                any_marks[i] |= marks[i]
                marks[i] = 0
        for order in range(orders):
            count = 0
            for i in range(length):
                count += any_marks[i] >> order & 1
            matches[row, order] = count


def clipped_matches(
    tokens: Tokens, predictions: np.ndarray, references: np.ndarray, orders: int, bounds: np.ndarray | None = None
) -> np.ndarray:
    """[predictions, orders] counts. Prediction i meets `references[bounds[i]:bounds[i + 1]]`, by default just one."""
    if bounds is None:
        bounds = np.arange(len(predictions) + 1)
    room = int(tokens.lengths.max(initial=0)) + 8
    matches = np.empty((len(predictions), orders), np.int64)
    scratch = np.empty(8 * room, np.uint64), np.empty(8 * room, np.int32), np.empty(2 * room, np.int32)
    places, marks = np.zeros(tokens.alphabet, np.uint64), np.zeros((2, room), np.uint32)
    _count(tokens.ids, tokens.offsets, predictions, references, bounds, matches, places, *scratch, *marks)
    return matches


def ngram_totals(lengths: np.ndarray, orders: int) -> np.ndarray:
    """[texts, orders]: how many n-grams a text of each length has."""
    return np.maximum(lengths - np.arange(orders)[:, None], 0).T
