"""Clipped n-gram matches between all the texts of a pool.

Each k-th occurrence of an n-gram gets a column, and each text is a row of bits. Two texts' clipped matches are then the
bits that their rows share. A column that only one text has is left out, since it can match nothing.
"""

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, popcount, u64
from scorefleet_kernels.lexical.numbering import longer_grams
from scorefleet_kernels.lexical.tokens import Tokens

# What is known of an n-gram in the current pool.
_COUNT, _HIGHEST, _SECOND_HIGHEST, _FIRST_COLUMN = range(4)


@inlined
def _assign_columns(
    ids: np.ndarray, offsets: np.ndarray, pool: np.ndarray, grams: np.ndarray, met: np.ndarray
) -> tuple[int, int]:
    """Returns how many n-grams it has put in `met`, and how many columns they have."""
    distinct = 0
    for text in pool:
        for at in range(offsets[text], offsets[text + 1]):
            grams[u64(ids[u64(at)]), _COUNT] += 1
        for at in range(offsets[text], offsets[text + 1]):
            gram = u64(ids[u64(at)])
            count = grams[gram, _COUNT]  # 0 at the n-gram's later occurrences, which then change nothing.
            highest = grams[gram, _HIGHEST]
            met[u64(distinct)] = gram
            distinct += highest == 0
            grams[gram, _COUNT] = 0
            grams[gram, _SECOND_HIGHEST] = max(grams[gram, _SECOND_HIGHEST], min(count, highest))
            grams[gram, _HIGHEST] = max(count, highest)
    columns = 0
    for place in range(distinct):
        gram = u64(met[place])
        grams[gram, _FIRST_COLUMN] = columns
        columns += grams[gram, _SECOND_HIGHEST]
    return distinct, columns


@inlined
def _set_bits(ids: np.ndarray, start: int, end: int, grams: np.ndarray, row: np.ndarray) -> None:
    for at in range(start, end):
        gram = u64(ids[u64(at)])
        earlier = grams[gram, _COUNT]
        grams[gram, _COUNT] = earlier + 1
        is_shared = earlier < grams[gram, _SECOND_HIGHEST]
        column = u64((grams[gram, _FIRST_COLUMN] + earlier) * is_shared)
        row[column >> u64(6)] |= u64(is_shared) << (column & u64(63))
    for at in range(start, end):
        grams[u64(ids[u64(at)]), _COUNT] = 0


@inlined
def _shared_bits(bits: np.ndarray, ours: int, theirs: int) -> int:
    count = 0
    for word in range(bits.shape[1]):
        count += popcount(bits[u64(ours), u64(word)] & bits[u64(theirs), u64(word)])
    return count


@kernel
def _count(
    ids: np.ndarray,
    offsets: np.ndarray,
    pools: np.ndarray,
    first: int,
    matches: np.ndarray,
    grams: np.ndarray,
    met: np.ndarray,
) -> None:
    size = pools.shape[1]
    stop = first + matches.shape[1]
    for number in range(len(pools)):
        pool = pools[number]
        distinct, columns = _assign_columns(ids, offsets, pool, grams, met)
        bits = np.zeros((size, columns // 64 + 1), np.uint64)
        for place in range(size):
            _set_bits(ids, offsets[pool[place]], offsets[pool[place] + 1], grams, bits[place])
        for place in range(distinct):
            grams[u64(met[place]), _HIGHEST] = 0
            grams[u64(met[place]), _SECOND_HIGHEST] = 0

        found = matches[number]
        for ours in range(first, stop):
            row = u64(ours - first)
            for theirs in range(ours):
                count = _shared_bits(bits, ours, theirs)
                found[row, u64(theirs)] = count
                if theirs >= first:  # Matches are the same both ways.
                    found[u64(theirs - first), u64(ours)] = count
            found[row, u64(ours)] = offsets[pool[ours] + 1] - offsets[pool[ours]]
            for theirs in range(stop, size):
                found[row, u64(theirs)] = _shared_bits(bits, ours, theirs)


def grams_by_order(tokens: Tokens, orders: int) -> list[Tokens]:
    """The texts as their n-grams, for each order from 1."""
    return [tokens, *(grams.tokens for grams in longer_grams(tokens, orders))]


def pool_matches(grams: Tokens, pools: np.ndarray, rows: range) -> np.ndarray:
    """[pools, rows, size]: the matches of each pool's texts at `rows` with all its texts, from [pools, size]."""
    matches = np.empty((len(pools), len(rows), pools.shape[1]))
    known = np.zeros((grams.alphabet, _FIRST_COLUMN + 1), np.int32)
    _count(grams.ids, grams.offsets, pools, rows.start, matches, known, np.empty(grams.alphabet + 1, np.int32))
    return matches
