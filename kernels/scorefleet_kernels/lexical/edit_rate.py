"""TER's count of edits: a greedy search for shifts of blocks of words, over an edit distance kept to a band.

The limits and the order of ties are sacrebleu's, and each of them can change the count.

A cell (i, j) holds i + j less the distance between the first i and the first j words, here called the saving. A step
down or across saves nothing, a substitution 1 and a match 2. A shift changes only some rows, so it is judged by
working those out anew between the savings of the unchanged start and those of the unchanged end.
"""

import math
from collections.abc import Callable

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, u64
from scorefleet_kernels.lexical.tokens import Tokens

_BAND, _LONGEST_SHIFT, _FARTHEST_SHIFT, _MOST_TRIALS = 25, 10, 50, 1000
_OUTSIDE = -(1 << 30)
_LOW, _HIGH, _BASE = range(3)  # Row i has the columns from _LOW up to _HIGH, and column j is stored at _BASE + j.
_PAIRS_AT_ONCE = 512


@inlined
def _lay_out(length: int, width: int, bands: np.ndarray, mirrored: np.ndarray) -> None:
    """The band of each row, and the same for both texts read backwards."""
    slope = width / length
    reach = math.ceil(slope / 2 + _BAND) if slope / 2 > _BAND else _BAND
    used = 0
    for i in range(length + 1):
        # The first row has no band, but only what the second row reads of it matters.
        middle = math.floor(max(i, 1) * slope)
        low, high = max(0, middle - reach - (i == 0)), min(width + 1, middle + reach)
        bands[i, _LOW], bands[i, _HIGH], bands[i, _BASE] = low, high, used - low
        back, first = length - i, width + 1 - high
        mirrored[back, _LOW], mirrored[back, _HIGH], mirrored[back, _BASE] = first, width + 1 - low, used - first
        used += high - low


@inlined
def _step(row: np.ndarray, bands: np.ndarray, i: int, word: int, theirs: np.ndarray) -> None:
    """Turns row i - 1 into row i. `theirs[j]` is the word of column j, and column 0 has none."""
    low, high = bands[i, _LOW], bands[i, _HIGH]
    for j in range(bands[i - 1, _HIGH], high):
        row[u64(j)] = _OUTSIDE
    diagonal = row[u64(low - 1)] if low > bands[i - 1, _LOW] else _OUTSIDE
    saving = _OUTSIDE
    for j in range(low, high):
        above = row[u64(j)]
        saving = max(saving, max(above, diagonal + 1 + (theirs[u64(j)] == word)))
        row[u64(j)], diagonal = saving, above


@inlined
def _fill(
    table: np.ndarray, row: np.ndarray, bands: np.ndarray, ours: np.ndarray, length: int, theirs: np.ndarray, back: bool
) -> None:
    for j in range(bands[0, _LOW], bands[0, _HIGH]):
        row[j] = 0
    for i in range(length + 1):
        if i:
            _step(row, bands, i, ours[length - i if back else i - 1], theirs)
        base = bands[i, _BASE]
        for j in range(bands[i, _LOW], bands[i, _HIGH]):
            table[u64(base + j)] = row[u64(j)]


@inlined
def _cell(table: np.ndarray, bands: np.ndarray, i: int, j: int) -> int:
    return table[bands[i, _BASE] + j] if bands[i, _LOW] <= j < bands[i, _HIGH] else _OUTSIDE


@inlined
def _align(
    table: np.ndarray,
    bands: np.ndarray,
    ours: np.ndarray,
    length: int,
    theirs: np.ndarray,
    width: int,
    reached: np.ndarray,
    matched: np.ndarray,
) -> None:
    """Walks the best path back. `reached[j]` is the row at which it enters column j."""
    i, j = length, width
    reached[0] = 0
    while i or j:
        here = _cell(table, bands, i, j)
        same = i > 0 and j > 0 and ours[i - 1] == theirs[j]
        diagonal = i > 0 and j > 0 and _cell(table, bands, i - 1, j - 1) + 1 + same == here
        down = not diagonal and i > 0 and _cell(table, bands, i - 1, j) == here
        if not down:
            j -= 1
            reached[j + 1], matched[1, j] = i, diagonal and same
        if diagonal or down:
            i -= 1
            matched[0, i] = diagonal and same


@inlined
def _propose(
    ours: np.ndarray,
    length: int,
    theirs: np.ndarray,
    width: int,
    reached: np.ndarray,
    matched: np.ndarray,
    trials: np.ndarray,
    allowed: int,
) -> int:
    """Lists the (start, size, target) of each shift to try, and returns their number. It stops at `allowed`."""
    count = 0
    for start in range(length):
        for other in range(max(0, start - _FARTHEST_SHIFT), min(width, start + _FARTHEST_SHIFT + 1)):
            size, ours_right, theirs_right = 0, True, True
            longest = min(_LONGEST_SHIFT, length - start, width - other)
            while size < longest and ours[u64(start + size)] == theirs[u64(other + size + 1)]:
                ours_right &= matched[0, start + size]
                theirs_right &= matched[1, other + size]
                size += 1
                if ours_right or theirs_right or start < reached[other + 1] <= start + size:
                    continue
                for j in range(other, other + size + 1):
                    if j == other or reached[j] != reached[j - 1]:
                        trials[count, 0], trials[count, 1], trials[count, 2] = start, size, reached[j]
                        count += 1
                        if count == allowed:
                            return count
    return count


@inlined
def _rotation(start: int, size: int, target: int, length: int) -> tuple[int, int, int]:
    """A shift as two neighbouring ranges that change places: from `first` up to `pivot`, and on up to `end`."""
    if target < start:
        return target, start, start + size
    return start, start + size, target if target > start + size else min(target + size, length)


@inlined
def _rotated(ours: np.ndarray, first: int, pivot: int, end: int, i: int) -> int:
    source = i + pivot - first
    return ours[u64(source if source < end else source - (end - first))]


@kernel
def _count_edits(
    ids: np.ndarray,
    offsets: np.ndarray,
    predictions: np.ndarray,
    references: np.ndarray,
    edits: np.ndarray,
    ours: np.ndarray,
    theirs: np.ndarray,
    theirs_back: np.ndarray,
    reached: np.ndarray,
    row: np.ndarray,
    ahead: np.ndarray,
    behind: np.ndarray,
    bands: np.ndarray,
    mirrored: np.ndarray,
    matched: np.ndarray,
    trials: np.ndarray,
) -> None:
    for pair in range(len(edits)):
        our_start, their_start = offsets[predictions[pair]], offsets[references[pair]]
        length, width = offsets[predictions[pair] + 1] - our_start, offsets[references[pair] + 1] - their_start
        edits[pair] = length + width
        if length == 0 or width == 0:
            continue
        for i in range(length):
            ours[i] = ids[our_start + i]
        for j in range(width):
            theirs[j + 1] = theirs_back[width - j] = ids[their_start + j]
        _lay_out(length, width, bands, mirrored)
        allowed = _MOST_TRIALS
        while True:
            _fill(ahead, row, bands, ours, length, theirs, False)
            saving = _cell(ahead, bands, length, width)
            _align(ahead, bands, ours, length, theirs, width, reached, matched)
            count = _propose(ours, length, theirs, width, reached, matched, trials, allowed)
            allowed -= count
            if count == 0 or allowed == 0:  # The round that spends the last trial is thrown away, so it is not run.
                break
            _fill(behind, row, mirrored, ours, length, theirs_back, True)
            best = (saving, _LONGEST_SHIFT + 1, 0, 0)  # Only a higher saving beats this.
            for trial in range(count):
                start, size, target = trials[trial, 0], trials[trial, 1], trials[trial, 2]
                first, pivot, end = _rotation(start, size, target, length)
                base = bands[first, _BASE]
                for j in range(bands[first, _LOW], bands[first, _HIGH]):
                    row[u64(j)] = ahead[u64(base + j)]
                for i in range(first, end):
                    _step(row, bands, i + 1, _rotated(ours, first, pivot, end, i), theirs)
                base, total = mirrored[length - end, _BASE] + width, 0
                for j in range(bands[end, _LOW], bands[end, _HIGH]):
                    total = max(total, row[u64(j)] + behind[u64(base - j)])
                if (total, size, -start, -target) > best:
                    best = (total, size, -start, -target)
            if best[0] == saving:
                break
            first, pivot, end = _rotation(-best[2], best[1], -best[3], length)
            for i in range(first, end):
                row[i] = _rotated(ours, first, pivot, end, i)
            for i in range(first, end):
                ours[i] = row[i]
            edits[pair] += 1
        edits[pair] -= saving


def count_edits(
    tokens: Tokens, predictions: np.ndarray, references: np.ndarray, advance: Callable[[float], None]
) -> np.ndarray:
    """The shifts, insertions, deletions and substitutions of each pair. `advance` hears of each share that is done."""
    room = int(tokens.lengths.max(initial=0)) + 1
    # A band is at most 2 x _BAND + 3 + slope wide, and the slopes of all rows add up to twice the reference or less.
    tables = np.empty((2, room * (2 * _BAND + 5)), np.int32)
    scratch = [*np.zeros((5, room), np.int64), *tables, *np.empty((2, room, 3), np.int64)]
    scratch += [np.empty((2, room), np.bool_), np.empty((_MOST_TRIALS, 3), np.int64)]
    edits = np.empty(len(references), np.int64)
    for first in range(0, len(edits), _PAIRS_AT_ONCE):
        part = slice(first, first + _PAIRS_AT_ONCE)
        _count_edits(tokens.ids, tokens.offsets, predictions[part], references[part], edits[part], *scratch)
        advance(len(edits[part]) / len(edits))
    return edits
