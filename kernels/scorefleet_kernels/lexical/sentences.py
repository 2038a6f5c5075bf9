"""PyRuSH's sentences: an automaton finds marks of beginnings and ends, and the marks are paired into spans.

A text is an array with a class for each character. Positions count characters, across all the texts.
"""

from typing import NamedTuple

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, u64

BEGIN, END = range(2)
"""The kinds of mark."""

TARGET, MOST, OPENS, CLOSES = range(4)
"""A move takes from 1 to MOST characters and goes to the state TARGET. It may first note where the mark OPENS or
CLOSES. With a MOST of 0 it makes a mark, and TARGET is twice its kind, plus 1 if it only cancels other marks."""

SPACE, BLANK, FINAL = 1, 2, 4
"""The traits of a class: any whitespace, the space itself, and what a sentence between two spans may end in."""

FIRST_STATE, USUAL_STATE = range(2)
"""Where matching starts at a text's first character, and at any other."""

_START, _STOP, _EXTRA = range(3)  # Of a mark, _EXTRA is whether it cancels. Of a claim, it is the mark that it is for.
_STATE, _AT, _OPENED, _CLOSED = range(4)
_LONGEST_SCRAP = 5  # What no span covers is joined to a neighbour, unless it is longer than this.
_SHORTEST_SENTENCE = 3
_MOST_CLAIMS = 4096  # Claims are dropped once they are passed, so a few dozen is already many.
_MARKS, _CLAIMS = range(2)


class Automaton(NamedTuple):
    """The last class stands for the end of a text."""

    moves: np.ndarray
    """[moves, 4]: those of a state on a class are together, from the last to be tried to the first."""
    bounds: np.ndarray
    """Where the moves of `state * classes + class` start."""
    repeated: np.ndarray
    """For each move, its row in `members`."""
    members: np.ndarray
    """[sets, classes]: the classes that a move can take."""
    openings: np.ndarray
    """[classes, classes, classes]: whether any match can start with these three, past a text's first character."""
    traits: np.ndarray
    """One a class."""
    depth: int
    """The most moves that can be waiting at once."""


@inlined
def _add_mark(marks: np.ndarray, claims: np.ndarray, counts: np.ndarray, start: int, stop: int, cancels: int) -> None:
    """Of marks that overlap, the widest stays, and of equals the first. A mark keeps the claims of those it replaced.

    Where a mark overlaps several, PyRuSH compares it with one by chance, most often the last. Here it always is.
    """
    rival = -1
    for claim in range(counts[_CLAIMS]):
        first, last = claims[claim, _START], claims[claim, _STOP]
        overlaps = (last > start and first < stop) or (first == start and (start == stop or first == last))
        if overlaps and (rival < 0 or first >= claims[rival, _START]):
            rival = claim
    claimed = stop - 1 if counts[_MARKS] == 0 else stop  # PyRuSH's first claim alone is a character short.
    if rival < 0:
        mark = counts[_MARKS]
        counts[_MARKS] += 1
    else:
        mark = claims[rival, _EXTRA]
        if stop - start <= marks[mark, _STOP] - marks[mark, _START]:
            return
    marks[mark, _START], marks[mark, _STOP], marks[mark, _EXTRA] = start, stop, cancels
    claims[counts[_CLAIMS], _START], claims[counts[_CLAIMS], _STOP], claims[counts[_CLAIMS], _EXTRA] = (
        start,
        claimed,
        mark,
    )
    counts[_CLAIMS] = min(counts[_CLAIMS] + 1, len(claims) - 1)


@inlined
def _drop_claims_before(claims: np.ndarray, counts: np.ndarray, at: int) -> None:
    kept = 0
    for claim in range(counts[_CLAIMS]):
        if claims[claim, _STOP] >= at:
            for column in range(3):
                claims[kept, column] = claims[claim, column]
            kept += 1
    counts[_CLAIMS] = kept


@inlined
def _drop_cancelled(marks: np.ndarray, count: int) -> int:
    kept = 0
    for mark in range(count):
        if not marks[mark, _EXTRA]:
            marks[kept, _START], marks[kept, _STOP] = marks[mark, _START], marks[mark, _STOP]
            kept += 1
    return kept


@inlined
def _trimmed(text: np.ndarray, traits: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """From the first character that is no space to the last that can end a sentence, or nothing: (0, 0)."""
    while start < stop and traits[text[start]] & SPACE:
        start += 1
    while stop > start + 1 and not traits[text[stop - 1]] & FINAL:
        stop -= 1
    return (start, stop) if stop > start + 1 else (0, 0)


@inlined
def _cover(text: np.ndarray, traits: np.ndarray, spans: np.ndarray, count: int, until: int) -> int:
    """Gives a span to what lies between the last one and `until`. Returns the number of spans."""
    start, stop = _trimmed(text, traits, spans[count - 1, _STOP] if count else 0, until)
    if stop - start > _LONGEST_SCRAP:
        spans[count, _START], spans[count, _STOP] = start, stop
        return count + 1
    if stop and count:
        spans[count - 1, _STOP] = stop
    return count


@inlined
def _pair(text: np.ndarray, traits: np.ndarray, begins: np.ndarray, ends: np.ndarray, spans: np.ndarray) -> int:
    """Fills `spans`, and returns their number. A span runs from a beginning to the last end before the next."""
    count = start = stop = first_end = 0
    is_open = False
    for begin in range(len(begins)):
        if not is_open:
            start = begins[begin, _START]
        if begins[begin, _START] < stop:
            continue
        is_open = True
        count = _cover(text, traits, spans, count, start)
        is_last = begin == len(begins) - 1
        for end in range(first_end, len(ends)):
            has_next = end < len(ends) - 1
            if not is_last and has_next and begins[begin + 1, _START] <= ends[end, _START]:
                break
            first_end = end
            stop = min(ends[end, _START] + 1, len(text))
            while stop and traits[text[stop - 1]] & SPACE:
                stop -= 1
            if stop < start:
                continue
            was_open = is_open
            is_open = False
            count += was_open
            spans[count - 1, _START], spans[count - 1, _STOP] = start, stop
            if was_open and not (is_last or (has_next and begins[begin + 1, _START] > ends[end + 1, _STOP])):
                break
    if count and len(ends):
        start, stop = _trimmed(text, traits, 0, spans[0, _START])
        if stop and spans[0, _START] <= ends[0, _START]:
            spans[0, _START] = start
        elif stop:
            for span in range(count, 0, -1):
                spans[span, _START], spans[span, _STOP] = spans[span - 1, _START], spans[span - 1, _STOP]
            spans[0, _START], spans[0, _STOP] = start, stop
            count += 1
    return _cover(text, traits, spans, count, len(text))


@inlined
def _match(
    automaton: Automaton,
    text: np.ndarray,
    first: int,
    waiting: np.ndarray,
    marks: np.ndarray,
    claims: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Makes the marks of every rule that matches from `first`, depth first, since their order settles ties."""
    moves, bounds, repeated, members = automaton[:4]
    classes = members.shape[1]
    waiting[0, _STATE] = USUAL_STATE if first else FIRST_STATE
    waiting[0, _AT], waiting[0, _OPENED], waiting[0, _CLOSED] = first, first, 0
    top = 1
    while top:
        top -= 1
        row = u64(top)
        state, at, opened, closed = (
            waiting[row, _STATE],
            waiting[row, _AT],
            waiting[row, _OPENED],
            waiting[row, _CLOSED],
        )
        if state < 0:
            kind, cancels = divmod(~state, 2)
            stop = closed if closed else at
            _drop_claims_before(claims[kind], counts[kind], first)
            _add_mark(marks[kind], claims[kind], counts[kind], min(opened, stop), max(opened, stop), cancels)
            continue
        cell = state * classes + text[u64(at)]
        for number in range(bounds[u64(cell)], bounds[u64(cell + 1)]):
            move = u64(number)
            target, most = moves[move, TARGET], moves[move, MOST]
            after = at
            if most:
                after += 1
                while after < at + most and members[u64(repeated[move]), text[u64(after)]]:
                    after += 1
                following = target * classes + text[u64(after)]
                if bounds[u64(following)] == bounds[u64(following + 1)]:
                    continue
            row = u64(top)
            waiting[row, _STATE] = target if most else ~target
            waiting[row, _AT] = after
            waiting[row, _OPENED] = at if moves[move, OPENS] else opened
            waiting[row, _CLOSED] = at if moves[move, CLOSES] else closed
            top += 1


@kernel
def _find_spans(
    automaton: Automaton,
    characters: np.ndarray,
    offsets: np.ndarray,
    text: np.ndarray,
    waiting: np.ndarray,
    marks: np.ndarray,
    claims: np.ndarray,
    counts: np.ndarray,
    spans: np.ndarray,
    totals: np.ndarray,
) -> None:
    for number in range(len(offsets) - 1):
        base = offsets[number]
        length = offsets[number + 1] - base
        for at in range(length):
            text[u64(at)] = characters[u64(base + at)]
        text[length] = text[length + 1] = len(automaton.traits) - 1
        counts[:] = 0
        for first in range(length):
            if first == 0 or automaton.openings[text[u64(first)], text[u64(first + 1)], text[u64(first + 2)]]:
                _match(automaton, text, first, waiting, marks, claims, counts)
        begins = marks[BEGIN, : _drop_cancelled(marks[BEGIN], counts[BEGIN, _MARKS])]
        ends = marks[END, : _drop_cancelled(marks[END], counts[END, _MARKS])]
        own = spans[totals[number] :]
        count = _pair(text[:length], automaton.traits, begins, ends, own)
        for span in range(count):
            own[span, _START] += base
            own[span, _STOP] += base
        totals[number + 1] = totals[number] + count


def find_spans(automaton: Automaton, characters: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[spans, 2]: where each of PyRuSH's spans starts and stops. And each text's bounds among them."""
    longest = int(np.diff(offsets).max(initial=0))
    text = np.empty(longest + 2, np.uint8)
    waiting = np.empty((automaton.depth, 4), np.int64)
    # At each place a kind has at most an empty mark and another, and each beginning makes at most two spans.
    marks = np.empty((2, 2 * longest + 4, 3), np.int64)
    claims = np.empty((2, _MOST_CLAIMS, 3), np.int64)
    counts = np.zeros((2, 2), np.int64)  # For each kind, its marks and its claims.
    spans = np.empty((4 * len(characters) + 12 * len(offsets), 2), np.int64)
    totals = np.zeros(len(offsets), np.int64)
    _find_spans(automaton, characters, offsets, text, waiting, marks, claims, counts, spans, totals)
    return spans[: totals[-1]], totals


@inlined
def _starts_token(traits: np.ndarray, inner: np.ndarray, at: int, first: int) -> bool:
    """To spaCy, whitespace is a token too, bar one space after a word."""
    if at == first:
        return True
    if not traits[u64(at)] & SPACE:
        return bool(traits[u64(at - 1)] & SPACE or inner[u64(at)])
    if not traits[u64(at - 1)] & SPACE:
        return not traits[u64(at)] & BLANK
    return bool(traits[u64(at - 1)] & BLANK and at - 1 > first and not traits[u64(at - 2)] & SPACE)


@inlined
def _next_token(traits: np.ndarray, inner: np.ndarray, at: int, first: int, last: int) -> int:
    while at < last and not _starts_token(traits, inner, at, first):
        at += 1
    return at


@inlined
def _close(traits: np.ndarray, sentences: np.ndarray, count: int, start: int, stop: int) -> int:
    while start < stop and traits[u64(start)] & SPACE:
        start += 1
    while stop > start and traits[u64(stop - 1)] & SPACE:
        stop -= 1
    sentences[count, _START], sentences[count, _STOP] = start, stop
    return count + (stop - start >= _SHORTEST_SENTENCE)


@kernel
def _cut(
    traits: np.ndarray,
    inner: np.ndarray,
    offsets: np.ndarray,
    spans: np.ndarray,
    bounds: np.ndarray,
    sentences: np.ndarray,
    totals: np.ndarray,
) -> None:
    count = 0
    for number in range(len(offsets) - 1):
        first, last = offsets[number], offsets[number + 1]
        span, spans_end = bounds[number], bounds[number + 1]
        start = at = first
        while at < last:
            cut = after = -1
            if span + 1 < spans_end and spans[span, _STOP] <= at < spans[span + 1, _START]:
                # Between two spans, a sentence starts at the first whitespace token, or else at the first token.
                cut = at
                while at < spans[span + 1, _START]:
                    if traits[at] & SPACE and not traits[cut] & SPACE:
                        cut = at
                    at = _next_token(traits, inner, at + 1, first, last)
            else:
                while span < spans_end and at >= spans[span, _STOP]:
                    span += 1
                if span < spans_end and at >= spans[span, _START]:
                    cut = at if at == spans[span, _START] else -1
                    at = after = _next_token(traits, inner, spans[span, _STOP], first, last)
                else:
                    cut = at if span == spans_end and traits[at] & SPACE else -1
                    at = _next_token(traits, inner, at + 1, first, last)
            for stop in (cut, after):
                if stop > start:
                    count = _close(traits, sentences, count, start, stop)
                    start = stop
        totals[number + 1] = count = _close(traits, sentences, count, start, last)


def cut_at_tokens(
    traits: np.ndarray, inner: np.ndarray, offsets: np.ndarray, spans: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sentences that medspacy makes of spans, stripped and without the shortest, and each text's bounds in them.

    They start at tokens. `traits` has each character's, and `inner` is true where a token starts inside a word.
    """
    sentences = np.empty((len(traits) // _SHORTEST_SENTENCE + 1, 2), np.int64)
    totals = np.zeros(len(offsets), np.int64)
    _cut(traits, inner, offsets, spans, bounds, sentences, totals)
    return sentences[: totals[-1]], totals
