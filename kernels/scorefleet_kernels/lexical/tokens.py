"""Texts as integer ids: equal ids for equal bytes, and for nothing else."""

from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, load_u64, u64
from scorefleet_kernels.lexical.splitters import GAP, RUN, SPACES, SPARE, Splitter, kinds_of
from scorefleet_kernels.lexical.texts import CODE_POINTS, Texts, decode, quick_hash
from scorefleet_kernels.ragged import bounds_from, ranges

_CHUNK_BYTES = 1 << 17  # Token ranges are made and used a chunk at a time, so that they stay in the cache.
_LEAST_WORD_BITS = 11
_LOW_BYTES = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_HEAD, _TAIL, _SIZE, _START = range(4)


class Tokens(NamedTuple):
    """Text i is `ids[offsets[i]:offsets[i + 1]]`, and every id is below `alphabet`."""

    ids: np.ndarray
    offsets: np.ndarray
    alphabet: int

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]


class Vocabulary(NamedTuple):
    """The word of each id, as a range of bytes."""

    data: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray

    def texts(self) -> Texts:
        starts, sizes = self.starts.astype(np.int64), self.sizes.astype(np.int64)
        return Texts.of(self.data[ranges(starts, sizes)], bounds_from(sizes))

    def words(self) -> list[str]:
        data = self.data.data
        return [str(data[a : a + n], "utf-8") for a, n in zip(self.starts.tolist(), self.sizes.tolist(), strict=True)]


@inlined
def _first_16_bytes(data: np.ndarray, start: int, size: int) -> tuple[int, int]:
    if start + 16 <= len(data):
        head = load_u64(data, start) & _LOW_BYTES[u64(min(size, 8))]
        return head, load_u64(data, start + 8) & _LOW_BYTES[u64(min(max(size - 8, 0), 8))]
    head = tail = u64(0)
    for i in range(size):
        if i < 8:
            head |= u64(data[start + i]) << u64(8 * i)
        else:
            tail |= u64(data[start + i]) << u64(8 * i - 64)
    return head, tail


@inlined
def _same_rest(data: np.ndarray, start: int, other: Any, size: int) -> bool:
    """Compares what follows the first 16 bytes."""
    other = np.int64(other)
    at = 16
    while at < size - 8 and load_u64(data, start + at) == load_u64(data, other + at):
        at += 8
    return at >= size - 8 and load_u64(data, start + size - 8) == load_u64(data, other + size - 8)


@kernel
def _intern(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    ids: np.ndarray,
    slots: np.ndarray,
    words: np.ndarray,
    known: int,
) -> int:
    """Fills `ids`, and returns the number of words then known, or -1 if `words` is full."""
    for token in range(len(ids)):
        start, size = starts[token], ends[token] - starts[token]
        head, tail = _first_16_bytes(data, start, size)
        mixed = head * u64(0x9E3779B97F4A7C15) ^ tail
        if size > 16:
            mixed = quick_hash(data, start, start + size)
        slot = (mixed ^ mixed >> u64(32)) * u64(0xD6E8FEB86659FD93) >> u64(32)
        while True:
            slot &= u64(len(slots) - 1)
            word = slots[slot]
            if word < 0:
                if known == len(words):
                    return -1
                word = slots[slot] = known
                words[word, _HEAD], words[word, _TAIL] = head, tail
                words[word, _SIZE], words[word, _START] = size, start
                known += 1
                break
            row = u64(word)
            same = (words[row, _HEAD] == head) & (words[row, _TAIL] == tail) & (words[row, _SIZE] == u64(size))
            if same and (size <= 16 or _same_rest(data, start, words[row, _START], size)):
                break
            slot += u64(1)
        ids[token] = word
    return known


def _tables(capacity: int) -> tuple[np.ndarray, np.ndarray]:
    """The `slots` and `words` for a number of words that is a power of two."""
    return np.full(4 * capacity, -1, np.int32), np.empty((capacity, 4), np.uint64)


def _grown(data: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Larger tables, in which the same words have the same ids."""
    starts, tables = words[:, _START].astype(np.int64), _tables(4 * len(words))
    _intern(data, starts, starts + words[:, _SIZE].astype(np.int64), np.empty(len(words), np.int32), *tables, 0)
    return tables


def _chunks(offsets: np.ndarray) -> tuple[list[int], int]:
    """The texts at which chunks start and the last ends, and the most tokens that one can have."""
    texts = len(offsets) - 1
    most_tokens = offsets.item(-1) + texts
    if 0 < most_tokens <= _CHUNK_BYTES:
        return [0, texts], most_tokens
    room = offsets + np.arange(len(offsets))
    cuts = sorted({*room.searchsorted(np.arange(0, most_tokens, _CHUNK_BYTES)).tolist(), 0, texts})
    return cuts, int(np.diff(room[cuts]).max(initial=0))


def tokenise(texts: Texts, split: Splitter) -> tuple[Tokens, Vocabulary]:
    """Splits texts and numbers their words."""
    data, offsets = texts
    slots, words = _tables(1 << max(_LEAST_WORD_BITS, len(data).bit_length() - 9))
    cuts, most_in_a_chunk = _chunks(offsets)
    starts = np.empty(most_in_a_chunk + SPARE, np.int64)
    ends = np.empty(most_in_a_chunk + SPARE, np.int64)
    parts = [np.empty(0, np.int32)]
    totals = np.zeros(len(offsets), np.int64)
    known = 0
    for first, last in pairwise(cuts):
        split(data, offsets[first : last + 1], starts, ends, totals[first + 1 : last + 1])
        parts.append(np.empty(totals.item(last), np.int32))
        if first:
            totals[first + 1 : last + 1] += totals[first]
        while (known := _intern(data, starts, ends, parts[-1], slots, words, known)) < 0:
            known, (slots, words) = len(words), _grown(data, words)
    return Tokens(np.concatenate(parts), totals, known), Vocabulary(data, words[:known, _START], words[:known, _SIZE])


def number_ranges(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """An id for each `data[start:end]`, counting up in order of first appearance."""
    ids = np.empty(len(starts), np.int32)
    _intern(Texts.of(data, ends).data, starts, ends, ids, *_tables(1 << len(starts).bit_length()), 0)
    return ids


@kernel
def _characters(
    data: np.ndarray, offsets: np.ndarray, kinds: np.ndarray, numbers: np.ndarray, ids: np.ndarray, totals: np.ndarray
) -> int:
    """`numbers` is empty if every text is ASCII."""
    count, alphabet = 0, 0x80
    for text in range(len(offsets) - 1):
        at, end = offsets[text], offsets[text + 1]
        if not len(numbers):
            for place in range(at, end):
                byte = data[u64(place)]
                ids[u64(count)] = byte
                count += kinds[byte]
            at = end
        while at < end:
            point, size = decode(data, at)
            kept = kinds[u64(point)]
            if size > 1:
                if numbers[point] == 0:
                    numbers[point] = alphabet
                    alphabet += 1
                point = numbers[point]
            ids[u64(count)] = point
            count += kept
            at += size
        totals[text + 1] = count
    return alphabet


@cache
def _kept_characters(spaces: bool) -> np.ndarray:
    return kinds_of(RUN, ("" if spaces else SPACES, GAP))


def characters(texts: Texts, spaces: bool) -> Tokens:
    """Each character as a token, with or without the whitespace."""
    ids, totals = np.empty(len(texts.data), np.int32), np.zeros(len(texts.offsets), np.int64)
    numbers = np.zeros(0 if texts.is_ascii() else CODE_POINTS, np.int32)
    alphabet = _characters(*texts, _kept_characters(spaces), numbers, ids, totals)
    return Tokens(ids[: totals[-1]], totals, alphabet)
