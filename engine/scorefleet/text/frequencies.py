"""In how many rows' references each n-gram occurs.

Only n-grams of two rows or more are kept, because CIDEr weighs one of a single row like one of none. Most n-grams of a
large corpus are of a single row, so when the tables grow large the count starts again behind a sieve that keeps most of
those out. The sieve is hashed, but errs only by letting an n-gram in: every count is exact.
"""

from collections.abc import Callable, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of, bounds_of, column_of
from scorefleet_kernels.lexical.numbering import ABSENT, Grams, Numbering, find, halves, join, longer_grams, translated
from scorefleet_kernels.lexical.rewriting import numbered
from scorefleet_kernels.lexical.texts import Texts, hash_texts
from scorefleet_kernels.lexical.tf_idf import counts_of, document_frequencies
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary
from scorefleet_kernels.lexical.word_index import find_words, index_words

ORDERS = 4
MOST_UNSIEVED = 1 << 23
_TEXT_TO_SIEVE = 3  # The sieve is a third of the references' size, which is about ten cells for each word.

Tables = dict[str, np.ndarray]
Tokenizer = Callable[[pa.Array], tuple[Tokens, Vocabulary]]


class Slice(NamedTuple):
    """The distinct n-grams of some rows, and for each order their frequencies there."""

    words: Texts
    longer: list[Grams]
    counts: list[np.ndarray]

    def hashes(self) -> list[np.ndarray]:
        hashes = [hash_texts(self.words)]
        for grams in self.longer:
            shorter = hashes[-1][grams.shorter]
            hashes.append((shorter ^ shorter >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15) + hashes[0][grams.last])
        return hashes


Slices = Callable[[], Iterator[Slice]]


def count_slice(references: pa.LargeListArray, tokenizer: Tokenizer) -> Slice:
    words, vocabulary = tokenizer(references.flatten())
    longer = list(longer_grams(words, ORDERS))
    bounds = bounds_of(references)
    counts = [document_frequencies(tokens, bounds) for tokens in (words, *(grams.tokens for grams in longer))]
    # The texts themselves are left behind, since a slice may be sent to the driver.
    no_texts = Tokens(words.ids[:0], words.offsets[:1], 0)
    return Slice(vocabulary.texts(), [grams._replace(tokens=no_texts) for grams in longer], counts)


class _Sieve:
    """Passes every n-gram of two rows or more, and those others that share a cell with another n-gram.

    A byte holds four cells. Its low bits say that they were met, and its high bits that they were met again.
    """

    def __init__(self, slices: Iterator[Slice], size: int) -> None:
        self._bytes = np.zeros(size, np.uint8)
        for part in slices:
            for (places, bits), counts in zip(self._cells(part), part.counts, strict=True):
                again = (self._bytes[places] & bits > 0) | (counts > 1)
                np.bitwise_or.at(self._bytes, places, np.where(again, bits << 4 | bits, bits))

    def passes(self, part: Slice) -> list[np.ndarray]:
        return [self._bytes[places] >> 4 & bits > 0 for places, bits in self._cells(part)]

    def _cells(self, part: Slice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for hashes in part.hashes():
            cells = (hashes % np.uint64(4 * len(self._bytes) - 1)).view(np.int64)
            yield cells >> 2, (1 << (cells & 3)).astype(np.uint8)


class _Tally:
    """The frequencies of the slices so far."""

    def __init__(self) -> None:
        self._words: dict[str, int] = {}
        self._longer = [Numbering() for _ in range(1, ORDERS)]
        self._counts = [np.zeros(0, np.int32) for _ in range(ORDERS)]

    def __len__(self) -> int:
        return len(self._words) + sum(map(len, self._longer))

    def add(self, part: Slice, passes: list[np.ndarray]) -> None:
        found = numbered(column_of(part.words).filter(arrow_of(passes[0])).to_pylist(), self._words)
        ids = words = self._count(0, part, passes[0], found)
        for order, (grams, numbering) in enumerate(zip(part.longer, self._longer, strict=True), 1):
            keys = translated(grams, ids, words)
            taken = passes[order] & (keys >= 0)
            ids = self._count(order, part, taken, numbering.add(keys[taken]))

    def _count(self, order: int, part: Slice, taken: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Adds the counts of the n-grams that were taken, and returns the id here of each one in the slice."""
        counts = self._counts[order]
        needed = int(found.max(initial=ABSENT)) + 1
        if needed > len(counts):
            counts = self._counts[order] = np.pad(counts, (0, needed + needed // 2 - len(counts)))
        counts[found] += part.counts[order][taken]
        return _spread(taken, found)

    def repeated(self) -> Tables:
        """The n-grams of two rows or more, numbered anew. This empties the tally, to free its memory on the way."""
        counts = self._counts.pop(0)
        kept = counts > 1
        data, offsets = Texts.of_strings(compress(self._words, kept.tolist()))
        fitted = {"words": data, "word_offsets": offsets, "counts_1": counts[kept]}
        fitted["derived:word_index"] = index_words(Texts(data, offsets))
        ids = words = _spread(kept, np.arange(np.count_nonzero(kept)))
        for order in range(2, ORDERS + 1):
            counts = self._counts.pop(0)
            kept = counts > 1
            shorter, last = halves(self._longer.pop(0).keys[np.flatnonzero(kept)])
            numbering = Numbering(len(last))
            ids = _spread(kept, numbering.add(join(ids[shorter], words[last])))
            fitted[f"slots_{order}"] = numbering.slots
            fitted[f"keys_{order}"] = numbering.keys
            fitted[f"counts_{order}"] = counts[kept]
        return fitted


def _spread(taken: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """`ids` in the places that are taken, and ABSENT in the others."""
    spread = np.full(len(taken), ABSENT, np.int32)
    spread[taken] = ids
    return spread


def _sieved(slices: Slices, text_bytes: int) -> _Tally:
    sieve = _Sieve(slices(), text_bytes // _TEXT_TO_SIEVE + 1)
    tally = _Tally()
    for part in slices():
        tally.add(part, sieve.passes(part))
    return tally


def merge_slices(slices: Slices, text_bytes: int) -> Tables:
    tally = _Tally()
    for part in slices():
        if len(tally) > MOST_UNSIEVED:
            del tally
            return _sieved(slices, text_bytes).repeated()
        tally.add(part, [counts > 0 for counts in part.counts])
    return tally.repeated()


def all_in_every_row(fitted: Tables, slices: Slices, rows: int) -> bool:
    """Whether each n-gram of the references is in those of every row."""
    repeated = [fitted[f"counts_{order}"] for order in range(1, ORDERS + 1)]
    if any((counts < rows).any() for counts in repeated):
        return False
    # Every row has all the repeated n-grams, so any more than those are of a single row.
    sizes = list(map(len, repeated))
    return rows == 1 or all(list(map(np.count_nonzero, part.counts)) == sizes for part in slices())


def frequencies(fitted: Tables, words: Tokens, vocabulary: Vocabulary) -> Iterator[tuple[Tokens, np.ndarray]]:
    """For each order, the texts as n-grams, and the frequency of each id, with 1 in place of 0."""
    known = Texts.of(fitted["words"], fitted["word_offsets"])
    ids = word_ids = find_words(fitted["derived:word_index"], known, vocabulary)
    yield words, counts_of(fitted["counts_1"], ids)
    for order, grams in enumerate(longer_grams(words, ORDERS), 2):
        ids = find(fitted[f"slots_{order}"], fitted[f"keys_{order}"], translated(grams, ids, word_ids))
        yield grams.tokens, counts_of(fitted[f"counts_{order}"], ids)
