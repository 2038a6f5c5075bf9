"""Clipped n-gram matches, for BLEU, ROUGE-N and chrF.

The k-th occurrence of an n-gram in the prediction is a match when a reference holds k or more. So the count is clipped
at the most generous reference, which is BLEU's rule.
"""

from typing import NamedTuple

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, popcount, u64
from scorefleet_kernels.lexical.lanes import bits_of, load, low_bits, numbers, popcounts, store
from scorefleet_kernels.lexical.tokens import Tokens

MAX_ORDER = 16
_LONGEST_FOR_BITS = 1024  # The bit matrix is quadratic, and hashing overtakes it about here.
_LANES = 16


class _Bits(NamedTuple):
    places: np.ndarray
    """For each token, a bit for each place in the window that holds it."""
    rows: np.ndarray
    """The `places` of each token of the prediction."""
    spare: np.ndarray
    """For each order and each n-gram of the prediction: the references' most, less the prediction's earlier ones."""
    other: np.ndarray
    """Likewise, how many a second reference has."""


class _Hashes(NamedTuple):
    keys: np.ndarray
    left: np.ndarray
    grams: np.ndarray
    marks: np.ndarray
    """For each token of the prediction, a bit for each order whose n-gram from there is a match."""


@inlined
def _fill_rows(ids: np.ndarray, bits: _Bits, ours: int, first: int, length: int, window: int, width: int) -> None:
    """Compares the prediction from its token `first` on with `ids[window:window + width]`."""
    for j in range(width):
        bits.places[u64(ids[u64(window + j)])] |= 1 << j
    for i in range(first, length):
        bits.rows[u64(i)] = bits.places[u64(ids[u64(ours + i)])]
    for j in range(width):
        bits.places[u64(ids[u64(window + j)])] = 0


@inlined
def _stride(left: int, orders: int) -> int:
    """The places that a window owns. Its last few go to the next, where the n-grams that start at them fit whole."""
    return 64 if left <= 64 else 65 - orders


@inlined
def _count_in_reference(
    ids: np.ndarray, bits: _Bits, ours: int, length: int, theirs: int, end: int, orders: int, counts: np.ndarray
) -> None:
    """How often the reference holds each n-gram of the prediction. An n-gram's row has a bit where it starts there."""
    kept = 0
    while theirs < end or not kept:
        stride = _stride(end - theirs, orders)
        _fill_rows(ids, bits, ours, 0, length, theirs, min(64, end - theirs))
        for i in range(0, length, _LANES):
            rows = load(bits.rows, i, _LANES) & ~u64(0) >> u64(64 - stride)
            for order in range(orders):
                at = i * orders + order * _LANES
                store(counts, at, (load(counts, at, _LANES) & kept) + popcounts(rows))
                rows = rows & load(bits.rows, i + order + 1, _LANES) >> order + 1
        theirs += stride
        kept = -1


@inlined
def _take_off_earlier(ids: np.ndarray, bits: _Bits, ours: int, length: int, orders: int) -> None:
    window = 0
    while window < length:
        stride = _stride(length - window, orders)
        first = window & -_LANES
        _fill_rows(ids, bits, ours, first, length, ours + window, min(64, length - window))
        for i in range(first, length, _LANES):
            ahead = numbers(_LANES) + (i - window)
            earlier = (low_bits(ahead & 63) & (ahead > 0)) | (ahead > 63)
            rows = load(bits.rows, i, _LANES) & earlier & ~u64(0) >> u64(64 - stride)
            for order in range(orders):
                at = i * orders + order * _LANES
                store(bits.spare, at, load(bits.spare, at, _LANES) - popcounts(rows))
                rows = rows & load(bits.rows, i + order + 1, _LANES) >> order + 1
        window += stride


@inlined
def _match_by_bits(
    ids: np.ndarray,
    offsets: np.ndarray,
    ours: int,
    length: int,
    references: np.ndarray,
    bits: _Bits,
    matches: np.ndarray,
) -> None:
    orders = len(matches)
    for i in range(0, MAX_ORDER + _LANES, _LANES):
        store(bits.rows, length + i, numbers(_LANES) & 0)
    for pair in range(len(references)):
        text = references[pair]
        counts = bits.other if pair else bits.spare
        _count_in_reference(ids, bits, ours, length, offsets[text], offsets[text + 1], orders, counts)
        for at in range((length + _LANES - 1 & -_LANES) * orders if pair else 0):
            bits.spare[at] = max(bits.spare[at], bits.other[at])
    _take_off_earlier(ids, bits, ours, length, orders)
    for order in range(orders):
        count = 0
        for i in range(0, length, _LANES):
            count += popcount(bits_of(load(bits.spare, i * orders + order * _LANES, _LANES) > 0))
        matches[order] = count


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
    ids: np.ndarray, ours: int, length: int, theirs: int, end: int, orders: int, hashes: _Hashes
) -> None:
    keys, left, grams, marks = hashes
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


@inlined
def _match_by_hashing(
    ids: np.ndarray,
    offsets: np.ndarray,
    ours: int,
    length: int,
    references: np.ndarray,
    hashes: _Hashes,
    matches: np.ndarray,
) -> None:
    for i in range(length):
        hashes.marks[i] = 0
    for pair in range(len(references)):
        text = references[pair]
        _mark_by_hashing(ids, ours, length, offsets[text], offsets[text + 1], len(matches), hashes)
    for order in range(len(matches)):
        count = 0
        for i in range(length):
            count += hashes.marks[i] >> order & 1
        matches[order] = count


@kernel
def _count(
    ids: np.ndarray,
    offsets: np.ndarray,
    predictions: np.ndarray,
    references: np.ndarray,
    bounds: np.ndarray,
    matches: np.ndarray,
    bits: _Bits,
    hashes: _Hashes,
) -> None:
    for row in range(len(predictions)):
        ours = offsets[predictions[row]]
        length = offsets[predictions[row] + 1] - ours
        theirs = references[bounds[row] : bounds[row + 1]]
        if length <= _LONGEST_FOR_BITS:
            _match_by_bits(ids, offsets, ours, length, theirs, bits, matches[row])
        else:
            _match_by_hashing(ids, offsets, ours, length, theirs, hashes, matches[row])


def clipped_matches(
    tokens: Tokens, predictions: np.ndarray, references: np.ndarray, orders: int, bounds: np.ndarray | None = None
) -> np.ndarray:
    """[predictions, orders] counts. Prediction i meets `references[bounds[i]:bounds[i + 1]]`, by default just one."""
    if bounds is None:
        bounds = np.arange(len(predictions) + 1)
    longest = int(tokens.lengths.max(initial=0))
    matches = np.empty((len(predictions), orders), np.int64)
    room = min(longest, _LONGEST_FOR_BITS) + MAX_ORDER + _LANES
    bits = _Bits(np.zeros(tokens.alphabet, np.int64), np.empty(room, np.int64), *np.empty((2, room * orders), np.int64))
    hashes = _Hashes(np.empty(8 * longest + 64, np.uint64), *np.empty((3, 8 * longest + 64), np.int32))
    _count(tokens.ids, tokens.offsets, predictions, references, bounds, matches, bits, hashes)
    return matches


def ngram_totals(lengths: np.ndarray, orders: int) -> np.ndarray:
    """[texts, orders]: how many n-grams a text of each length has."""
    return np.maximum(lengths - np.arange(orders)[:, None], 0).T
