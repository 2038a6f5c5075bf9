"""What may match what in METEOR 1.5, worked out once for all the texts of a batch.

A term is a word of the batch, or a longer phrase that is both in the batch and in the paraphrase table. A link says
that a term of a reference matches a term of a prediction. A match is a link's code plus a position in the prediction.
"""

from typing import NamedTuple

import numpy as np

from scorefleet_kernels import ragged
from scorefleet_kernels.lexical.jit import inlined, kernel, u64
from scorefleet_kernels.lexical.numbering import Numbering, halves, join
from scorefleet_kernels.lexical.tokens import Tokens

EXACT, STEM, SYNONYM, PARAPHRASE, _REVERSE_PARAPHRASE = range(5)
LONGEST_PHRASE = 7  # Also the mask of a length.
# Where a code's fields start. Sorted as numbers, the matches at one place in a reference come in the jar's order, which
# breaks the ties of its search. A rank is a paraphrase's place among those of its phrase in the table.
REFERENCE_LENGTH, _REVERSE_RANK, LENGTH, POSITION, _RANK, _PHRASE_LENGTH, KIND = 0, 3, 13, 16, 47, 57, 60
POSITION_MASK = (1 << _RANK - POSITION) - 1
MOST_PARAPHRASES = 1 << _PHRASE_LENGTH - _RANK
_RECENT_BITS = 15


class Paraphrases(NamedTuple):
    """A trie of phrases, numbered level by level. The table's words are its first nodes."""

    children: np.ndarray
    """Node i has the children from `children[i]` up to `children[i + 1]`."""
    labels: np.ndarray
    """The last word of each node's phrase. It rises among siblings."""
    sources: np.ndarray
    """The nodes that have paraphrases, in rising order."""
    bounds: np.ndarray
    """Source i has the paraphrases `targets[bounds[i]:bounds[i + 1]]`."""
    targets: np.ndarray


class Words(NamedTuple):
    """What is known of each word of a batch."""

    is_function: np.ndarray
    stems: np.ndarray
    synsets: Tokens
    nodes: np.ndarray
    """Its node in the trie, or -1."""


class Terms(NamedTuple):
    """The terms that start at token i are `ids[bounds[i]:bounds[i + 1]]`. A word's id is also its term's."""

    ids: np.ndarray
    bounds: np.ndarray


class Links(NamedTuple):
    """Term i of a reference has the links from `bounds[i]` up to `bounds[i + 1]`."""

    bounds: np.ndarray
    partners: np.ndarray
    codes: np.ndarray


@inlined
def fields(match: int) -> tuple[int, int, int]:
    """A match's start and length in the prediction, and its length in the reference."""
    lengths = match >> LENGTH & LONGEST_PHRASE, match >> REFERENCE_LENGTH & LONGEST_PHRASE
    return match >> POSITION & POSITION_MASK, lengths[0], lengths[1]


@inlined
def _child(table: Paraphrases, node: int, word: int) -> int:
    """The node of a phrase with one more word, or -1."""
    child = np.int64(table.children[u64(node)])
    left = table.children[u64(node + 1)] - child
    while left > 1:
        half = left >> 1
        child += half * (table.labels[u64(child + half)] <= word)
        left -= half
    return child if left and table.labels[u64(child)] == word else -1  # type: ignore[return-value]


@kernel
def _find_terms(
    ids: np.ndarray, offsets: np.ndarray, nodes: np.ndarray, table: Paraphrases, terms: Terms, recent: np.ndarray
) -> None:
    """Writes a phrase of several words as its node, negated.

    The trie is far larger than the processor's cache, so `recent` keeps steps in it: each a key, and then its child.
    """
    found, bounds = terms
    count = 0
    for text in range(len(offsets) - 1):
        for start in range(offsets[text], offsets[text + 1]):
            found[u64(count)] = ids[u64(start)]
            count += 1
            node = np.int64(nodes[u64(ids[u64(start)])])
            for at in range(start + 1, offsets[text + 1] if node >= 0 else 0):
                word = nodes[u64(ids[u64(at)])]
                key = node << 32 | word + 2
                slot = u64(key) * u64(0x9E3779B97F4A7C15) >> u64(32) & u64(len(recent) - 2)
                if recent[slot] != key:
                    recent[slot] = key
                    recent[slot + u64(1)] = _child(table, node, word)  # type: ignore[arg-type]
                node = recent[slot + u64(1)]
                if node < 0:
                    break
                found[u64(count)] = -node
                count += 1
            bounds[u64(start + 1)] = count


def _terms(tokens: Tokens, words: Words, table: Paraphrases) -> tuple[Terms, np.ndarray]:
    """The texts' terms, and each term's node."""
    terms = Terms(np.empty(LONGEST_PHRASE * len(tokens.ids), np.int32), np.zeros(len(tokens.ids) + 1, np.int64))
    recent = np.zeros(2 << min(len(tokens.ids).bit_length(), _RECENT_BITS), np.int64)
    _find_terms(tokens.ids, tokens.offsets, words.nodes, table, terms, recent)
    places = np.flatnonzero(terms.ids[: terms.bounds[-1]] < 0)
    longer = Numbering(len(places) // 8)
    terms.ids[places] = tokens.alphabet + longer.add(-terms.ids[places].astype(np.int64))
    return terms, np.append(words.nodes, longer.keys.astype(np.int32))


def _lengths(table: Paraphrases, nodes: np.ndarray) -> np.ndarray:
    """The number of words in each node's phrase."""
    levels = [table.children[0]]
    while len(levels) < LONGEST_PHRASE:
        levels.append(table.children[levels[-1]])
    return np.searchsorted(levels, nodes, "right") + 1


def _ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every number of every range, which range it is from, and the number."""
    return ragged.owners(ends - starts), ragged.ranges(starts, ends - starts)


def _sharing(words: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each ordered pair of different words that have a group in common, once."""
    order = groups.argsort()
    words, groups = words[order], groups[order]
    first, second = _ranges(groups.searchsorted(groups), groups.searchsorted(groups, "right"))
    first, second = words[first], words[second]
    return halves(np.unique(join(first, second)[first != second]))


def _paraphrase_pairs(table: Paraphrases, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table's entries whose two phrases are both terms: the phrase, its paraphrase, and the rank of that."""
    present = np.zeros(len(table.labels), np.bool_)
    present[nodes[nodes >= 0]] = True
    rows = table.sources[:-1].searchsorted(nodes)
    listed = np.flatnonzero(table.sources[rows] == nodes)
    starts = table.bounds[rows[listed]]
    owners, entries = _ranges(starts, table.bounds[rows[listed] + 1])
    kept = np.flatnonzero(present[table.targets[entries]])
    owners, entries, order = owners[kept], entries[kept], nodes.argsort()
    partners = order[nodes[order].searchsorted(table.targets[entries])]
    return listed[owners], partners, (entries - starts[owners]).astype(np.int64)


def link(tokens: Tokens, words: Words, table: Paraphrases) -> tuple[Terms, Links]:
    terms, nodes = _terms(tokens, words, table)
    lengths = _lengths(table, nodes)
    every = np.arange(tokens.alphabet)
    phrases, paraphrases, ranks = _paraphrase_pairs(table, nodes)
    kinds = [
        (every, every, EXACT << KIND),
        (*_sharing(every, words.stems), STEM << KIND),
        (*_sharing(np.repeat(every, words.synsets.lengths), words.synsets.ids), SYNONYM << KIND),
        (phrases, paraphrases, PARAPHRASE << KIND | lengths[phrases] << _PHRASE_LENGTH | ranks << _RANK),
        (paraphrases, phrases, _REVERSE_PARAPHRASE << KIND | ranks << _REVERSE_RANK),
    ]
    owners, partners, codes = np.concatenate([np.broadcast_arrays(*kind) for kind in kinds], axis=1)
    codes |= lengths[owners] << REFERENCE_LENGTH | lengths[partners] << LENGTH
    order = owners.argsort(kind="stable")
    bounds = owners[order].searchsorted(np.arange(len(nodes) + 1))
    return terms, Links(bounds, partners[order].astype(np.int32), codes[order])
