"""Where tokens start and end.

A splitter is called as `split(data, offsets, starts, ends, totals)`. It writes the byte range of every token of the
texts at `offsets`, and after each text the number of tokens so far. `starts` and `ends` have room for one token a byte,
one more a text, and one spare.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, u64
from scorefleet_kernels.lexical.texts import CODE_POINTS, decode

Splitter = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]

# What a character is to a tokeniser: dropped, part of a run, or a token alone. The rest depend on their neighbours.
GAP, RUN, ALONE, _STOP_13A, _DASH_13A, _PEELED = range(6)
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


@kernel
def _split(
    kinds: np.ndarray, data: np.ndarray, offsets: np.ndarray, starts: np.ndarray, ends: np.ndarray, totals: np.ndarray
) -> None:
    opened = closed = 0
    for text in range(len(totals)):
        start, end = offsets[text], offsets[text + 1]
        at, previous = start, GAP
        while at < end:
            point, size = decode(data, at)
            kind = kinds[u64(point)]
            if kind > ALONE:
                kind = _kind_in_context(kinds, data, at, start, end, previous)
            # Always write, and count only at an edge: a branch here would be mispredicted at every word.
            edge = (kind & previous & RUN) ^ 1
            starts[u64(opened)] = ends[u64(closed)] = at
            opened += edge & (kind != GAP)
            closed += edge & (previous != GAP)
            at, previous = at + size, kind
        ends[closed] = end
        totals[text] = closed = opened


def by_kinds(kinds: np.ndarray) -> Splitter:
    """Splits by a table from `kinds_of`."""
    return partial(_split, kinds)


@cache
def whitespace() -> Splitter:
    """As `str.split()`."""
    return by_kinds(kinds_of(RUN, (SPACES, GAP)))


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
