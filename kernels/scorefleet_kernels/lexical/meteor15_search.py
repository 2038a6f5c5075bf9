"""METEOR 1.5's alignment: a beam search along the reference, in memory that is linear in the texts' lengths."""

from typing import NamedTuple

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, u64
from scorefleet_kernels.lexical.meteor15_beam import (
    NO_MATCH,
    WIDTH,
    Beam,
    advance,
    branch,
    empty_beam,
    price_of_chunk,
    start_beam,
)
from scorefleet_kernels.lexical.meteor15_links import (
    EXACT,
    KIND,
    LONGEST_PHRASE,
    PARAPHRASE,
    POSITION,
    Links,
    Terms,
    fields,
)
from scorefleet_kernels.lexical.tokens import Tokens

UNMATCHED = PARAPHRASE + 1
_KEPT_MATCHES = 1 << 16  # Matches beyond these are found a second time when the search reaches them.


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
            start, size, reference_size = fields(offers.matches[u64(at)])
            for i in range(start, start + size):
                offers.covers[u64(i)] += 1
            for k in range(j, j + reference_size):
                offers.reference_covers[u64(k)] += 1


@inlined
def _is_uncontested(offers: _Offers, j: int, match: int) -> bool:
    start, size, reference_size = fields(match)
    covers = 0
    for i in range(start, start + size):
        covers += offers.covers[u64(i)]
    for k in range(j, j + reference_size):
        covers += offers.reference_covers[u64(k)]
    return covers == size + reference_size


@inlined
def _search(
    length: int,
    theirs: int,
    reference_length: int,
    terms: Terms,
    links: Links,
    index: _Index,
    offers: _Offers,
    beam: Beam,
    alignment: np.ndarray,
) -> None:
    """Writes the best path's match for each word of the reference to `alignment`."""
    chunk = price_of_chunk(min(length, reference_length))
    start_beam(beam, length)
    old = 0
    paths = 1
    any_open = False
    for j in range(reference_length):
        first = offers.firsts[u64(j)]
        last = offers.lasts[u64(j)]
        alignment[u64(j)] = is_step = any_open or last > first
        if is_step:
            if last > _KEPT_MATCHES:
                _find_matches(theirs + j, terms, links, index, offers.matches, first)
            forced = last == first + 1 and _is_uncontested(offers, j, offers.matches[u64(first)])
            paths = branch(beam, old, paths, chunk, j, offers.matches, first, last, forced)
            any_open = advance(beam, old, paths, length, j)
            old = WIDTH - old
    best = 0
    lowest = beam.costs[old] + chunk + 1
    for path in range(paths):
        cost = beam.costs[old + path] + chunk * (beam.ends[old + path] >= 0)
        if cost < lowest:
            best = path
            lowest = cost
    for j in range(reference_length - 1, -1, -1):
        if alignment[j]:
            alignment[j] = beam.history[j * WIDTH + best]
            best = beam.parents[j * WIDTH + best]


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
    beam: Beam,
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
        _search(length, theirs, reference_length, terms, links, index, offers, beam, alignment)
        for at in range(first, terms.bounds[ours + length]):
            index.heads[u64(terms.ids[u64(at)])] = -1

        end = reach = -1
        for j in range(reference_length):
            if alignment[j] != NO_MATCH:
                start, size, reference_size = fields(alignment[j])
                chunks[pair] += (start != end) | (j != reach)
                end = start + size
                reach = j + reference_size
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
    beam = empty_beam(length, reference_length)
    texts = tokens.ids, tokens.offsets, is_function.take(tokens.ids)
    _align(*texts, predictions, references, terms, links, counts, chunks, index, offers, beam, alignment)
    return counts, chunks
