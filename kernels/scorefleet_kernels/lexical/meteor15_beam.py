"""One step of METEOR 1.5's beam search, with the jar's ranking of paths and its ties. Each path has a lane.

A candidate for the next generation is a path and a move, which is a match or `NO_MATCH`. Its key is one integer. From
the high bits down, that holds the weight matched (negated), the chunks closed, a distance, the path, and the move's
place in a list. The first three are its cost, counted from that of the best path.
"""

from typing import NamedTuple

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, trailing_zeros, u64
from scorefleet_kernels.lexical.lanes import Lanes, bits_of, largest, load, low_bits, numbers, store, where
from scorefleet_kernels.lexical.meteor15_links import EXACT, KIND, fields
from scorefleet_kernels.lexical.sorting import SORTED_AT_ONCE, sort_first

WIDTH = 40
NO_MATCH = 0
_EVERY_PATH = np.uint64((1 << WIDTH) - 1)
_PLACE_BITS = 6
_PLACE_MASK = (1 << _PLACE_BITS) - 1
_DISTANCE_PRICE = 1 << 2 * _PLACE_BITS
_COST_MASK = -_DISTANCE_PRICE
# A path that takes a match, which weighs at most 6, also goes on without it. So no two weights differ by 256.
_WEIGHT_PRICE = 1 << 55
_NO_LIMIT = (1 << 63) - 1


class Beam(NamedTuple):
    """Two generations of paths, the one from 0 and the other from `WIDTH`, each with its best first."""

    costs: np.ndarray
    ends: np.ndarray
    """Where in the prediction the open chunk ends, or -1."""
    reaches: np.ndarray
    """Where in the reference the last match ends."""
    taken: np.ndarray
    """A bit for each word of the prediction: both generations' first 64, then their next 64, and so on."""
    keys: np.ndarray
    """Those of the best candidates so far."""
    offered: np.ndarray
    """The keys of one move."""
    moves: np.ndarray
    history: np.ndarray
    """The move that made each path at each word of the reference."""
    parents: np.ndarray


class _Shortlist(NamedTuple):
    keys: int
    moves: int
    limit: int
    """A key that is not below this cannot be among the best."""


def empty_beam(length: int, reference_length: int) -> Beam:
    costs, ends, reaches = np.zeros((3, 2 * WIDTH), np.int64)
    taken = np.zeros(2 * WIDTH * (length // 64 + 2), np.int64)
    keys, offered, moves = np.zeros((3, SORTED_AT_ONCE), np.int64)
    history = np.zeros(WIDTH * reference_length, np.int64)
    return Beam(costs, ends, reaches, taken, keys, offered, moves, history, np.zeros(len(history), np.uint8))


@inlined
def start_beam(beam: Beam, length: int) -> None:
    """Makes the one empty path."""
    beam.costs[0] = 0
    beam.ends[0] = -1
    beam.reaches[0] = 0
    for word in range((length + 63) >> 6):
        beam.taken[2 * WIDTH * word] = 0


@inlined
def price_of_chunk(most_chunks: int) -> int:
    return _WEIGHT_PRICE // (most_chunks + 2) & _COST_MASK


@inlined
def _weight(match: int) -> int:
    """The jar adds half of an inexact match's words to an integer on each side, so one word weighs nothing."""
    _, length, reference_length = fields(match)
    return 2 if match >> KIND == EXACT else (length >> 1) + (reference_length >> 1)


@inlined
def _renumber_moves(beam: Beam, keys: int) -> None:
    """Gives each of the sorted keys a move of its own, which drops the moves that no key has."""
    for place in range(keys):
        beam.offered[place] = beam.moves[beam.keys[place] & _PLACE_MASK]
        beam.keys[place] = beam.keys[place] & ~_PLACE_MASK | place
    for place in range(keys):
        beam.moves[place] = beam.offered[place]


@inlined
def _offer(beam: Beam, shortlist: _Shortlist, move: int, costs: Lanes, allowed: Lanes) -> _Shortlist:
    """Adds the candidates that make one move and may be among the best."""
    count, moves, limit = shortlist
    keys = costs + (numbers(WIDTH) << _PLACE_BITS) + moves
    waiting = bits_of(allowed & (keys < limit))
    if not waiting:
        return shortlist
    beam.moves[u64(moves)] = move
    if count == 0 and waiting == _EVERY_PATH:
        store(beam.keys, 0, keys)
        return _Shortlist(WIDTH, moves + 1, largest(keys))
    store(beam.offered, 0, keys)
    while waiting:
        if count == SORTED_AT_ONCE:
            sort_first(beam.keys, count)
            count = WIDTH
            limit = beam.keys[WIDTH - 1]
            waiting &= bits_of(keys < limit)
            continue
        beam.keys[u64(count)] = beam.offered[u64(trailing_zeros(waiting))]
        count += 1
        waiting &= waiting - u64(1)
    if moves < _PLACE_MASK:
        return _Shortlist(count, moves + 1, limit)
    sort_first(beam.keys, count)
    _renumber_moves(beam, WIDTH)
    return _Shortlist(WIDTH, WIDTH, beam.keys[WIDTH - 1])


@inlined
def _is_free(beam: Beam, old: int, start: int, size: int) -> Lanes:
    at = 2 * WIDTH * (start >> 6) + old
    bits = (1 << size) - 1
    taken = load(beam.taken, at, WIDTH) & bits << (start & 63)
    if (start & 63) + size > 64:
        taken = taken | load(beam.taken, at + 2 * WIDTH, WIDTH) & bits >> (-start & 63)
    return taken == 0


@inlined
def branch(
    beam: Beam, old: int, paths: int, chunk: int, j: int, matches: np.ndarray, first: int, last: int, forced: bool
) -> int:
    """Ranks the candidates at word j of the reference, where `matches[first:last]` start. Returns how many survive."""
    costs = load(beam.costs, old, WIDTH)
    ends = load(beam.ends, old, WIDTH)
    is_alive = numbers(WIDTH) < paths
    is_ready = is_alive & (load(beam.reaches, old, WIDTH) < j + 1)
    closing = is_ready & (ends > -1) & chunk
    shortlist = _Shortlist(0, 0, _NO_LIMIT)
    for at in range(first, last):
        match = matches[u64(at)]
        start, size, _ = fields(match)
        allowed = is_ready & _is_free(beam, old, start, size)
        extended = costs + (closing & (ends != start)) - _weight(match) * _WEIGHT_PRICE
        shortlist = _offer(beam, shortlist, match, extended, allowed)
        # The jar charges a match's distance to the alternatives that come after it, and not to the match.
        costs = costs + (allowed & abs(j - start) * _DISTANCE_PRICE)
    if not forced:
        shortlist = _offer(beam, shortlist, NO_MATCH, costs + closing, is_alive)
    sort_first(beam.keys, shortlist.keys)
    return min(shortlist.keys, WIDTH)


@inlined
def _inherit(beam: Beam, old: int, paths: int, length: int, j: int) -> None:
    """Starts each of the next generation as a copy of its parent, and notes its move."""
    new = WIDTH - old
    step = j * WIDTH
    for path in range(paths):
        key = beam.keys[u64(path)]
        parent = key >> _PLACE_BITS & _PLACE_MASK
        beam.history[u64(step + path)] = beam.moves[u64(key & _PLACE_MASK)]
        beam.parents[u64(step + path)] = parent
        beam.ends[u64(new + path)] = beam.ends[u64(old + parent)]
        beam.reaches[u64(new + path)] = beam.reaches[u64(old + parent)]
        beam.taken[u64(new + path)] = beam.taken[u64(old + parent)]
    for word in range(1, (length + 63) >> 6):
        at = 2 * WIDTH * word
        for path in range(paths):
            beam.taken[u64(at + new + path)] = beam.taken[u64(at + old + beam.parents[u64(step + path)])]


@inlined
def _take(beam: Beam, new: int, length: int, starts: Lanes, sizes: Lanes) -> None:
    """Sets the bits of each path's match, which may lie across two words of `taken`."""
    bits = low_bits(sizes)
    shifts = starts & 63
    in_first_word = bits << shifts
    in_second_word = bits >> 1 >> (shifts ^ 63)  # By 64 less the shift, and LLVM has no shift by 64.
    first_words = starts >> 6
    for word in range((length + 63) >> 6):
        at = 2 * WIDTH * word + new
        added = (in_first_word & (first_words == word)) | (in_second_word & (first_words == word - 1))
        store(beam.taken, at, load(beam.taken, at, WIDTH) | added)


@inlined
def advance(beam: Beam, old: int, paths: int, length: int, j: int) -> bool:
    """Makes the next generation from the sorted keys. Returns whether any of it has an open chunk."""
    new = WIDTH - old
    _inherit(beam, old, paths, length, j)
    best_cost = beam.keys[0] & _COST_MASK
    store(beam.costs, new, (load(beam.keys, 0, WIDTH) & _COST_MASK) - best_cost)

    starts, sizes, reference_sizes = fields(load(beam.history, j * WIDTH, WIDTH))
    _take(beam, new, length, starts, sizes)
    reaches = load(beam.reaches, new, WIDTH)
    # Without a match, a chunk closes unless the path is within an earlier phrase.
    unmatched_ends = load(beam.ends, new, WIDTH) | (reaches < j + 1)
    ends = where(sizes > 0, starts + sizes, unmatched_ends)
    store(beam.ends, new, ends)
    store(beam.reaches, new, where(sizes > 0, reference_sizes + j, reaches))
    return bits_of((ends > -1) & (numbers(WIDTH) < paths)) != 0
