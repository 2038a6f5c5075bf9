"""METEOR 1.5's alignment: a beam search along the reference, with the jar's ranking of paths and its ties.

A path's cost is one integer. From its high bits down, it holds the weight matched (negated), the chunks closed and a
distance. Memory is linear in the lengths of the two texts.
"""

from typing import NamedTuple

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, load_u64, u64
from scorefleet_kernels.lexical.meteor15_links import (
    EXACT,
    KIND,
    LENGTH,
    LONGEST_PHRASE,
    PARAPHRASE,
    POSITION,
    POSITION_MASK,
    REFERENCE_LENGTH,
    Links,
    Terms,
)
from scorefleet_kernels.lexical.tokens import Tokens

UNMATCHED = PARAPHRASE + 1
_BEAM = 40
_PARENT_BITS = 6
_KEPT_MATCHES = 1 << 16  # Matches beyond these are found a second time when the search reaches them.
_NO_MATCH = 0


class _Index(NamedTuple):
    """Where the prediction's terms are, as chains of occurrences in rising order, each ended by -1."""

    heads: np.ndarray
    following: np.ndarray
    positions: np.ndarray


class _Offers(NamedTuple):
    """The matches that start at word j of the reference are `matches[firsts[j]:lasts[j]]`."""

    matches: np.ndarray
    firsts: np.ndarray
    lasts: np.ndarray
    covers: np.ndarray
    """How many matches hold each word of the prediction."""
    reference_covers: np.ndarray


class _Beam(NamedTuple):
    """Two generations of paths, the one from 0 and the other from `_BEAM`, each with its best first."""

    costs: np.ndarray
    ends: np.ndarray
    """Where in the prediction the open chunk ends, or -1."""
    reaches: np.ndarray
    """Where in the reference the last match ends."""
    taken: np.ndarray
    """A bit for each word of the prediction."""
    taken_bytes: np.ndarray
    moves: np.ndarray
    """For the generation being made: each path's parent, and above that its place in `matches` plus one."""
    history: np.ndarray
    """The match that each path took at each step."""
    parents: np.ndarray


@inlined
def _fields(match: int) -> tuple[int, int, int]:
    """A match's start and length in the prediction, and its length in the reference."""
    lengths = match >> LENGTH & LONGEST_PHRASE, match >> REFERENCE_LENGTH & LONGEST_PHRASE
    return match >> POSITION & POSITION_MASK, lengths[0], lengths[1]


@inlined
def _weight(match: int) -> int:
    """The jar adds half of an inexact match's words to an integer on each side, so one word weighs nothing."""
    _, length, reference_length = _fields(match)
    return 2 if match >> KIND == EXACT else (length >> 1) + (reference_length >> 1)


@inlined
def _shell_sort(values: np.ndarray, first: int, last: int) -> None:
    gap = 1
    while 9 * gap < last - first:
        gap = 3 * gap + 1
    while gap:
        for entry in range(first + gap, last):
            value, at = values[u64(entry)], entry
            while at - gap >= first and values[u64(at - gap)] > value:
                values[u64(at)] = values[u64(at - gap)]
                at -= gap
            values[u64(at)] = value
        gap //= 3


@inlined
def _find_matches(token: int, terms: Terms, links: Links, index: _Index, matches: np.ndarray, first: int) -> int:
    """Writes the matches that start at a token of the reference from `matches[first]` on, and returns their end."""
    last = first
    for at in range(terms.bounds[u64(token)], terms.bounds[u64(token + 1)]):
        term = terms.ids[u64(at)]
        for link in range(links.bounds[u64(term)], links.bounds[u64(term + 1)]):
            occurrence = index.heads[u64(links.partners[u64(link)])]
            while occurrence >= 0:
                matches[u64(last)] = links.codes[u64(link)] | index.positions[u64(occurrence)] << POSITION
                occurrence = index.following[u64(occurrence)]
                last += 1
    _shell_sort(matches, first, last)
    return last


@inlined
def _survey(
    length: int, theirs: int, reference_length: int, terms: Terms, links: Links, index: _Index, offers: _Offers
) -> None:
    for i in range(length):
        offers.covers[u64(i)] = 0
    for j in range(reference_length):
        offers.reference_covers[u64(j)] = 0
    last = 0
    for j in range(reference_length):
        first = min(last, _KEPT_MATCHES)
        last = _find_matches(theirs + j, terms, links, index, offers.matches, first)
        offers.firsts[u64(j)], offers.lasts[u64(j)] = first, last
        for at in range(first, last):
            start, size, reference_size = _fields(offers.matches[u64(at)])
            for i in range(start, start + size):
                offers.covers[u64(i)] += 1
            for k in range(j, j + reference_size):
                offers.reference_covers[u64(k)] += 1


@inlined
def _is_uncontested(offers: _Offers, j: int, match: int) -> bool:
    start, size, reference_size = _fields(match)
    covers = 0
    for i in range(start, start + size):
        covers += offers.covers[u64(i)]
    for k in range(j, j + reference_size):
        covers += offers.reference_covers[u64(k)]
    return covers == size + reference_size


@inlined
def _admit(beam: _Beam, new: int, count: int, cost: int, move: int) -> int:
    """Puts a path after all those that cost no more, if there is room there. Returns the size of the generation."""
    if count == _BEAM and cost >= beam.costs[u64(new + _BEAM - 1)]:
        return count
    at = min(count, _BEAM - 1)
    while at > 0 and beam.costs[u64(new + at - 1)] > cost:
        beam.costs[u64(new + at)], beam.moves[u64(at)] = beam.costs[u64(new + at - 1)], beam.moves[u64(at - 1)]
        at -= 1
    beam.costs[u64(new + at)], beam.moves[u64(at)] = cost, move
    return min(count + 1, _BEAM)


@inlined
def _branch(beam: _Beam, old: int, paths: int, width: int, offers: _Offers, j: int, chunk: int, unit: int) -> int:
    """Chooses the next generation's moves at word j of the reference. `chunk` and `unit` are costs of one."""
    matches, first, last = offers.matches, offers.firsts[u64(j)], offers.lasts[u64(j)]
    forced = last == first + 1 and _is_uncontested(offers, j, matches[u64(first)])
    new, count, most = _BEAM - old, 0, 0
    for at in range(first, last):
        most = max(most, _weight(matches[u64(at)]))
    for path in range(paths):
        cost, end = beam.costs[u64(old + path)], beam.ends[u64(old + path)]
        if count == _BEAM and cost - most * unit >= beam.costs[u64(new + _BEAM - 1)]:
            break
        if beam.reaches[u64(old + path)] > j:
            count = _admit(beam, new, count, cost, path)
            continue
        closing = chunk * (end >= 0)
        for at in range(first, last):
            match = matches[u64(at)]
            start, size, _ = _fields(match)
            taken = load_u64(beam.taken_bytes, 8 * width * (old + path) + (start >> 3)) >> u64(start & 7)
            if not taken & u64((1 << size) - 1):
                extended = cost - _weight(match) * unit + closing * (start != end)
                count = _admit(beam, new, count, extended, (at + 1) << _PARENT_BITS | path)
                # The jar charges a match's distance to the alternatives that come after it, and not to the match.
                cost += min(abs(j - start), ~cost & chunk - 1)
        if not forced:
            count = _admit(beam, new, count, cost + closing, path)
    return count


@inlined
def _advance(beam: _Beam, old: int, paths: int, width: int, matches: np.ndarray, j: int) -> bool:
    """Makes the chosen moves. Returns whether any path then has an open chunk."""
    new, any_open = _BEAM - old, False
    for path in range(paths):
        move = beam.moves[u64(path)]
        parent, chosen = move & (1 << _PARENT_BITS) - 1, move >> _PARENT_BITS
        row, parent_row = (new + path) * width, (old + parent) * width
        beam.taken[u64(row)] = beam.taken[u64(parent_row)]
        if width > 1:  # Spares most texts the start of a vectorised loop.
            for word in range(1, width):
                beam.taken[u64(row + word)] = beam.taken[u64(parent_row + word)]
        match, reach = _NO_MATCH, beam.reaches[u64(old + parent)]
        end = beam.ends[u64(old + parent)] if reach > j else -1
        if chosen:
            match = matches[u64(chosen - 1)]
            start, size, reference_size = _fields(match)
            end, reach, bits = start + size, j + reference_size, u64((1 << size) - 1)
            beam.taken[u64(row + (start >> 6))] |= bits << u64(start & 63)
            if (start & 63) + size > 64:
                beam.taken[u64(row + (start >> 6) + 1)] |= bits >> u64(-start & 63)
        beam.ends[u64(new + path)], beam.reaches[u64(new + path)] = end, reach
        beam.history[u64(j * _BEAM + path)], beam.parents[u64(j * _BEAM + path)] = match, parent
        any_open |= end >= 0
    return any_open


@inlined
def _search(
    length: int,
    theirs: int,
    reference_length: int,
    terms: Terms,
    links: Links,
    index: _Index,
    offers: _Offers,
    beam: _Beam,
    alignment: np.ndarray,
) -> int:
    """Writes the best path's match for each word of the reference to `alignment`, and returns its chunks."""
    unit, heaviest = 1 << 62, length + reference_length + LONGEST_PHRASE  # A path, and one more match.
    while heaviest >> 1 >= (1 << 62) // unit:
        unit >>= 1
    chunk = unit
    while reference_length >= unit // chunk:
        chunk >>= 1
    width, old, paths, any_open = (length + 63) >> 6, 0, 1, False
    beam.costs[0], beam.ends[0], beam.reaches[0] = 0, -1, 0
    for word in range(width):
        beam.taken[word] = 0
    for j in range(reference_length):
        alignment[u64(j)] = is_step = any_open or offers.lasts[u64(j)] > offers.firsts[u64(j)]
        if is_step:
            if offers.lasts[u64(j)] > _KEPT_MATCHES:
                _find_matches(theirs + j, terms, links, index, offers.matches, offers.firsts[u64(j)])
            paths = _branch(beam, old, paths, width, offers, j, chunk, unit)
            any_open = _advance(beam, old, paths, width, offers.matches, j)
            old = _BEAM - old
    best, lowest = 0, beam.costs[old] + chunk
    for path in range(paths):
        cost = beam.costs[old + path] + chunk * (beam.ends[old + path] >= 0)
        if cost < lowest:
            best, lowest = path, cost
    for j in range(reference_length - 1, -1, -1):
        if alignment[j]:
            alignment[j], best = beam.history[j * _BEAM + best], beam.parents[j * _BEAM + best]
    return (lowest & unit - 1) // chunk


@inlined
def _count(counts: np.ndarray, pair: int, side: int, kind: int, is_function: np.ndarray, start: int, size: int) -> None:
    """Counts some tokens under `kind`. Those that are matched must have been counted as unmatched."""
    functions = 0
    for at in range(start, start + size):
        functions += is_function[u64(at)]
    for column, words in enumerate((size - functions, functions)):
        counts[pair, side, column, kind] += words
        counts[pair, side, column, UNMATCHED] -= words * (kind != UNMATCHED)


@kernel
def _align(
    ids: np.ndarray,
    offsets: np.ndarray,
    is_function: np.ndarray,
    predictions: np.ndarray,
    references: np.ndarray,
    terms: Terms,
    links: Links,
    counts: np.ndarray,
    chunks: np.ndarray,
    index: _Index,
    offers: _Offers,
    beam: _Beam,
    alignment: np.ndarray,
) -> None:
    for pair in range(len(chunks)):
        ours, theirs = offsets[predictions[pair]], offsets[references[pair]]
        length, reference_length = offsets[predictions[pair] + 1] - ours, offsets[references[pair] + 1] - theirs
        _count(counts, pair, 0, UNMATCHED, is_function, ours, length)
        _count(counts, pair, 1, UNMATCHED, is_function, theirs, reference_length)
        same = 0
        while same < length == reference_length and ids[ours + same] == ids[theirs + same]:
            same += 1
        if same == length == reference_length:
            for side in range(2):
                _count(counts, pair, side, EXACT, is_function, ours, length)
            chunks[pair] = length > 0
            continue

        first = terms.bounds[ours]
        for i in range(length - 1, -1, -1):
            for at in range(terms.bounds[u64(ours + i)], terms.bounds[u64(ours + i + 1)]):
                term, occurrence = u64(terms.ids[u64(at)]), u64(at - first)
                index.following[occurrence], index.positions[occurrence] = index.heads[term], i
                index.heads[term] = occurrence
        _survey(length, theirs, reference_length, terms, links, index, offers)
        chunks[pair] = _search(length, theirs, reference_length, terms, links, index, offers, beam, alignment)
        for at in range(first, terms.bounds[ours + length]):
            index.heads[u64(terms.ids[u64(at)])] = -1

        for j in range(reference_length):
            if alignment[j] != _NO_MATCH:
                start, size, reference_size = _fields(alignment[j])
                kind = min(alignment[j] >> KIND, PARAPHRASE)
                _count(counts, pair, 0, kind, is_function, ours + start, size)
                _count(counts, pair, 1, kind, is_function, theirs + j, reference_size)


def align(
    tokens: Tokens,
    is_function: np.ndarray,
    terms: Terms,
    links: Links,
    predictions: np.ndarray,
    references: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's words, and its chunks.

    Words are counted as [pair, prediction or reference, content or function word, kind of match or `UNMATCHED`].
    """
    length, reference_length = (int(tokens.lengths[side].max(initial=0)) for side in (predictions, references))
    counts, chunks = np.zeros((len(predictions), 2, 2, UNMATCHED + 1), np.int64), np.zeros(len(predictions), np.int64)
    index = _Index(np.full(len(links.bounds), -1, np.int32), *np.empty((2, LONGEST_PHRASE * length), np.int64))
    # Two places can match as stems, as synonyms, and as phrases of any two lengths in either direction.
    matches = np.empty(_KEPT_MATCHES + (2 + 2 * LONGEST_PHRASE**2) * length, np.int64)
    firsts, lasts, reference_covers, alignment = np.empty((4, reference_length), np.int64)
    offers = _Offers(matches, firsts, lasts, np.empty(length, np.int64), reference_covers)
    costs, ends, reaches, moves = np.empty((4, 2 * _BEAM), np.int64)
    taken = np.empty(2 * _BEAM * (length // 64 + 1) + 1, np.uint64)
    history, parents = (np.empty(_BEAM * reference_length, kind) for kind in (np.int64, np.int8))
    beam = _Beam(costs, ends, reaches, taken, taken.view(np.uint8), moves, history, parents)
    texts = tokens.ids, tokens.offsets, is_function.take(tokens.ids)
    _align(*texts, predictions, references, terms, links, counts, chunks, index, offers, beam, alignment)
    return counts, chunks
