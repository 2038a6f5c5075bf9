"""Clipped n-gram matches between all the texts of a pool.

The pool's n-grams are sorted, so that the occurrences of each lie together, in the order of their texts. One stable
pass by the token before turns those of one order into those of the next. An n-gram that only one text has is dropped,
since neither it nor a longer one can match.

Each k-th occurrence of an n-gram gets a column, and each text is a row of bits. Two texts' clipped matches are then the
bits that their rows share. An n-gram of a few texts is quicker to add to each of their pairs, and gets no column.
"""

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, popcount, u64
from scorefleet_kernels.lexical.tokens import Tokens

_BEFORE_A_TEXT = 0
_FEW = 30  # A column costs as much as the pairs of about one text in this many.

# An occurrence is its n-gram's number in the high half, and the place of its first token in the low half.
# A cell is a text in the high half, and a column in the low half.
_LOW = 0xFFFFFFFF


@inlined
def _lay_out(
    ids: np.ndarray,
    offsets: np.ndarray,
    pool: np.ndarray,
    symbol_of: np.ndarray,
    symbols: np.ndarray,
    owners: np.ndarray,
    bounds: np.ndarray,
    occurrences: np.ndarray,
) -> tuple[int, int]:
    """Copies a pool's tokens as symbols from 1, and makes an empty n-gram after each. Returns how many of both.

    `bounds` gets the room that each symbol needs in a sort. Until then it notes each symbol's token.
    """
    place = 0
    count = 0
    alphabet = 1
    for text in range(len(pool)):
        symbols[place] = _BEFORE_A_TEXT
        place += 1
        for at in range(offsets[pool[text]], offsets[pool[text] + 1]):
            token = u64(ids[u64(at)])
            if symbol_of[token] == 0:
                symbol_of[token] = alphabet
                bounds[alphabet] = token
                alphabet += 1
            symbols[u64(place)] = symbol_of[token]
            owners[u64(place)] = text
            place += 1
            occurrences[u64(count)] = place
            count += 1
    for symbol in range(1, alphabet):
        symbol_of[bounds[symbol]] = 0
    for symbol in range(alphabet + 1):
        bounds[symbol] = 0
    for at in range(place):
        bounds[u64(symbols[u64(at)] + 1)] += 1
    for symbol in range(alphabet):
        bounds[symbol + 1] += bounds[symbol]
    return alphabet, count


@inlined
def _lengthen(occurrences: np.ndarray, symbols: np.ndarray, ends: np.ndarray, longer: np.ndarray) -> None:
    """Sorts by the token before. `ends` starts as the first place of each symbol in `longer`."""
    last = len(occurrences) - 1
    if last < 0:
        return
    # The next symbol is read before this one's writes, which a processor may not let a later read overtake.
    symbol = u64(symbols[u64((occurrences[0] & _LOW) - 1)])
    for at in range(len(occurrences)):
        following = u64(symbols[u64((occurrences[u64(min(at + 1, last))] & _LOW) - 1)])
        place = ends[symbol]
        longer[u64(place)] = occurrences[at] - 1
        ends[symbol] = place + 1
        symbol = following


@inlined
def _add_to_pairs(cells: np.ndarray, start: int, stop: int, found: np.ndarray) -> None:
    for ours in range(start + 1, stop):
        for theirs in range(start, ours):
            same_column = (cells[u64(ours)] ^ cells[u64(theirs)]) & _LOW == 0
            found[u64(cells[u64(ours)] >> 32), u64(cells[u64(theirs)] >> 32)] += same_column


@inlined
def _group(
    longer: np.ndarray,
    bounds: np.ndarray,
    ends: np.ndarray,
    owners: np.ndarray,
    few: int,
    occurrences: np.ndarray,
    cells: np.ndarray,
    found: np.ndarray,
) -> tuple[int, int, int]:
    """Numbers the n-grams of two texts or more. Returns how many occurrences, cells and columns they have."""
    kept = 0
    filled = 0
    columns = 0
    for symbol in range(_BEFORE_A_TEXT + 1, len(ends)):
        at = bounds[symbol]
        end = ends[symbol]
        while at < end:
            shorter = longer[u64(at)] >> 32
            size = 0
            previous = -1
            rank = 0
            highest = 0
            while at < end and longer[u64(at)] >> 32 == shorter:
                place = longer[u64(at)] & _LOW
                text = owners[u64(place)]
                rank = (rank + 1) * (text == previous)
                highest = max(highest, rank)
                previous = text
                occurrences[u64(kept + size)] = kept << 32 | place
                cells[u64(filled + size)] = np.int64(text) << 32 | (columns + rank)
                size += 1
                at += 1
            if highest + 1 == size:  # All are of one text.
                continue
            kept += size
            if size <= few:
                _add_to_pairs(cells, filled, filled + size, found)
            else:
                filled += size
                columns += highest + 1
    return kept, filled, columns


@inlined
def _shared_bits(bits: np.ndarray, ours: int, theirs: int) -> int:
    count = 0
    for word in range(bits.shape[1]):
        count += popcount(bits[u64(ours), u64(word)] & bits[u64(theirs), u64(word)])
    return count


@inlined
def _add_shared_bits(cells: np.ndarray, bits: np.ndarray, first: int, found: np.ndarray) -> None:
    """`found` has the rows from `first`."""
    following = cells[0] if len(cells) else 0
    for at in range(len(cells)):
        cell = following
        following = cells[u64(min(at + 1, len(cells) - 1))]  # As in `_lengthen`.
        column = u64(cell & _LOW)
        bits[u64(cell >> 32), column >> u64(6)] |= u64(1) << (column & u64(63))
    stop = first + len(found)
    for ours in range(first, stop):
        row = u64(ours - first)
        for theirs in range(ours):
            count = found[row, u64(theirs)] + _shared_bits(bits, ours, theirs)
            found[row, u64(theirs)] = count
            if theirs >= first:  # Matches are the same both ways.
                found[u64(theirs - first), u64(ours)] = count
        for theirs in range(stop, len(bits)):
            found[row, u64(theirs)] = _shared_bits(bits, ours, theirs)


@kernel
def _count(
    ids: np.ndarray,
    offsets: np.ndarray,
    pools: np.ndarray,
    first: int,
    matches: np.ndarray,
    symbol_of: np.ndarray,
    narrow: np.ndarray,
    wide: np.ndarray,
) -> None:
    symbols, owners, bounds, ends = narrow[0], narrow[1], narrow[2], narrow[3]
    occurrences, longer, cells = wide[0], wide[1], wide[2]
    orders, _, rows, _ = matches.shape
    size = pools.shape[1]
    few = size // _FEW if rows == size else 0
    for number in range(len(pools)):
        pool = pools[number]
        alphabet, count = _lay_out(ids, offsets, pool, symbol_of, symbols, owners, bounds, occurrences)
        for order in range(orders):
            found = matches[order, number]
            for symbol in range(alphabet):
                ends[symbol] = bounds[symbol]
            _lengthen(occurrences[:count], symbols, ends, longer)
            count, filled, columns = _group(longer, bounds, ends[:alphabet], owners, few, occurrences, cells, found)
            _add_shared_bits(cells[:filled], np.zeros((size, (columns + 255) // 256 * 4), np.uint64), first, found)
            for row in range(rows):
                text = pool[first + row]
                found[row, first + row] = max(offsets[text + 1] - offsets[text] - order, 0)


def pool_matches(tokens: Tokens, orders: int, pools: np.ndarray, rows: range) -> np.ndarray:
    """[orders, pools, rows, size]: the matches of each pool's texts at `rows` with all its texts."""
    count, size = pools.shape
    # Were rows a large power of two apart, all the cells of a column would compete for one line of the cache.
    matches = np.zeros((orders, count, len(rows), size if size % 128 else size + 8))
    room = int(tokens.lengths[pools].sum(axis=1).max()) + size + 2
    scratch = np.zeros(tokens.alphabet, np.int32), np.empty((4, room), np.int32), np.empty((3, room), np.int64)
    _count(tokens.ids, tokens.offsets, pools, rows.start, matches, *scratch)
    return matches[..., :size]
