"""Where tokens start and end.

A splitter is called as `split(data, offsets, starts, ends, totals)`. It writes the byte range of every token of the
texts at `offsets`, and after each text the number of tokens so far. `starts` and `ends` have room for one token a byte,
one more a text, and SPARE more.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from scorefleet_kernels.lexical.jit import bytes_with, inlined, kernel, popcount, trailing_zeros, u64
from scorefleet_kernels.lexical.texts import CODE_POINTS, decode

Splitter = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]

# What a character is to a tokeniser: dropped, part of a run, or a token alone. The rest depend on their neighbours.
GAP, RUN, ALONE, _STOP_13A, _DASH_13A, _PEELED = range(6)
# A byte's mark is a kind, or one of these. A tail is a later byte of a character that is a token alone.
_TAIL, _UNSETTLED = 4, 8
SPARE = 16
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))


def kinds_of(default: int, *exceptions: tuple[str, int]) -> np.ndarray:
    """A table of each code point's kind."""
    kinds = np.full(CODE_POINTS, default, np.uint8)
    for characters, kind in exceptions:
        kinds[list(map(ord, characters))] = kind
    return kinds


@inlined
def _is_digit(data: np.ndarray, at: int, start: int, end: int) -> bool:
    return start <= at < end and 48 <= data[u64(at)] <= 57


@inlined
def _kind_in_context(kinds: np.ndarray, data: np.ndarray, at: int, start: int, end: int, previous: int) -> int:
    kind = kinds[data[at]]
    if kind == _DASH_13A:
        return ALONE if _is_digit(data, at - 1, start, end) else RUN
    if kind == _STOP_13A:
        if not _is_digit(data, at + 1, start, end):
            return ALONE
        # 13a's pattern takes a row of stops two at a time, so every other one escapes and clings to the digit.
        before = at - 1
        while before >= start and kinds[data[before]] == _STOP_13A and data[before] < 0x80:
            before -= 1
        return RUN if ((at - before) & 1) == _is_digit(data, before, start, end) else ALONE
    # chrF++ peels one mark off a word: the last character, or failing that the first.
    last, after = kind, at + 1
    while after < end:
        point, size = decode(data, after)
        if kinds[point] == GAP:
            break
        if previous != GAP:
            return RUN
        last, after = kinds[point], after + size
    return ALONE if after == at + 1 or last != _PEELED else RUN


@inlined
def _settle(kinds: np.ndarray, data: np.ndarray, marks: np.ndarray, at: int, start: int, end: int, base: int) -> None:
    """Marks the character at `at`, which takes several bytes or depends on its neighbours."""
    point, size = decode(data, at)
    kind = kinds[u64(point)]
    if kind > ALONE:
        kind = _kind_in_context(kinds, data, at, start, end, marks[at - base - 1] if at > start else GAP)
    marks[u64(at - base)] = kind
    for i in range(at - base + 1, at - base + size):
        marks[u64(i)] = _TAIL if kind == ALONE else kind


@inlined
def _write_places(out: np.ndarray, count: int, base: int, bits: int) -> int:
    """Writes the places of the set bits, sixteen at a time: a loop that ended at the last would be mispredicted."""
    total = count + popcount(bits)
    while True:
        for i in range(16):
            out[u64(count + i)] = base + trailing_zeros(bits)
            bits &= bits - u64(1)
        count += 16
        if count >= total:
            return total


@kernel
def _split(
    kinds: np.ndarray,
    by_byte: np.ndarray,
    marks: np.ndarray,
    data: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Gives each byte a mark, and finds the edges between marks 64 at a time."""
    base, opened, closed = offsets[0], 0, 0
    for i in range(offsets[-1] - base):
        marks[u64(i)] = by_byte[data[u64(base + i)]]
    for text in range(len(totals)):
        start, end = offsets[text], offsets[text + 1]
        run_before = kept_before = u64(0)
        for block in range(start, end + 1, 64):
            inside = ~u64(0) if end - block >= 64 else (u64(1) << u64(end - block)) - u64(1)
            unsettled = bytes_with(marks, block - base, _UNSETTLED) & inside
            while unsettled:
                _settle(kinds, data, marks, block + trailing_zeros(unsettled), start, end, base)
                unsettled &= unsettled - u64(1)
            run, kept = bytes_with(marks, block - base, RUN) & inside, bytes_with(marks, block - base, 0xFF) & inside
            joined = run & (run << u64(1) | run_before) | bytes_with(marks, block - base, _TAIL) & inside
            opened = _write_places(starts, opened, block, kept & ~joined)
            closed = _write_places(ends, closed, block, (kept << u64(1) | kept_before) & ~joined)
            run_before, kept_before = run >> u64(63), kept >> u64(63)
        totals[text] = opened


def by_kinds(kinds: np.ndarray) -> Splitter:
    """Splits by a table from `kinds_of`."""
    by_byte = np.zeros(256, np.uint8)
    by_byte[:0x80], by_byte[0xC0:] = np.where(kinds[:0x80] > ALONE, _UNSETTLED, kinds[:0x80]), _UNSETTLED

    def split(data: np.ndarray, offsets: np.ndarray, starts: np.ndarray, ends: np.ndarray, totals: np.ndarray) -> None:
        _split(kinds, by_byte, np.empty(offsets[-1] - offsets[0] + 64, np.uint8), data, offsets, starts, ends, totals)

    return split


@cache
def whitespace() -> Splitter:
    """As `str.split()`."""
    return by_kinds(kinds_of(RUN, (SPACES, GAP)))


@cache
def spaces() -> Splitter:
    """At the space alone, and without empty tokens."""
    return by_kinds(kinds_of(RUN, (" ", GAP)))


@cache
def each_character() -> Splitter:
    return by_kinds(kinds_of(ALONE, (SPACES, GAP)))


@cache
def alphanumeric() -> Splitter:
    """Runs of a-z and 0-9."""
    return by_kinds(kinds_of(GAP, ("abcdefghijklmnopqrstuvwxyz0123456789", RUN)))


@cache
def mteval_13a() -> Splitter:
    """The punctuation rules of mteval-v13a. Its replacements of markup and entities are the caller's to make."""
    symbols = '!"#$%&()*+/:;<=>?@[\\]^_`{|}~'
    return by_kinds(kinds_of(RUN, (SPACES, GAP), (symbols, ALONE), (".,", _STOP_13A), ("-", _DASH_13A)))


@cache
def chrf_words() -> Splitter:
    """The words of chrF++."""
    return by_kinds(kinds_of(RUN, (SPACES, GAP), ("!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", _PEELED)))


@kernel
def single_spaces(
    data: np.ndarray, offsets: np.ndarray, starts: np.ndarray, ends: np.ndarray, totals: np.ndarray
) -> None:
    """As `str.split(" ")`, which keeps empty tokens."""
    count = 0
    for text in range(len(totals)):
        starts[count] = offsets[text]
        for at in range(offsets[text], offsets[text + 1]):
            ends[u64(count)], starts[u64(count + 1)] = at, at + 1
            count += data[u64(at)] == 32
        ends[count] = offsets[text + 1]
        totals[text] = count = count + 1
