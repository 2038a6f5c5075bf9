"""Dense ids for pairs of ids, and through them for n-grams: an n-gram is its first n - 1 tokens and its last."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, prefetch, u64
from scorefleet_kernels.lexical.tokens import Tokens

ABSENT = -1


def join(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The key of each pair of ids. It is negative if either is ABSENT."""
    return left.astype(np.int64) << 32 | right


def halves(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


@inlined
def _home(slots: np.ndarray, key: int) -> int:
    return u64(key) * u64(0x9E3779B97F4A7C15) >> u64(32) & u64(len(slots) - 1)


@inlined
def _slot_of(slots: np.ndarray, keys: np.ndarray, wanted: np.ndarray, at: int) -> int:
    """The slot that holds the id of `wanted[at]`, or the empty one where it belongs."""
    if at + 32 < len(wanted):  # The tables outgrow the cache, so what later keys will read is fetched ahead.
        prefetch(slots, np.int64(_home(slots, wanted[u64(at + 32)])))
        prefetch(keys, slots[_home(slots, wanted[u64(at + 16)])])
    key, mask = wanted[u64(at)], u64(len(slots) - 1)
    slot = _home(slots, key)
    while slots[slot] != ABSENT and keys[u64(slots[slot])] != key:
        slot = (slot + u64(1)) & mask
    return slot


@kernel
def _add(slots: np.ndarray, keys: np.ndarray, known: int, wanted: np.ndarray, ids: np.ndarray) -> tuple[int, int]:
    """Goes on until `keys` is full. Returns how many keys are then known, and how many of `wanted` have their id."""
    for at in range(len(wanted)):
        slot = _slot_of(slots, keys, wanted, at)
        if slots[slot] == ABSENT:
            if known == len(keys):
                return known, at
            slots[slot], keys[u64(known)] = known, wanted[at]
            known += 1
        ids[at] = slots[slot]
    return known, len(wanted)


@kernel
def _find(slots: np.ndarray, keys: np.ndarray, wanted: np.ndarray, ids: np.ndarray) -> None:
    for at in range(len(wanted)):
        ids[at] = slots[_slot_of(slots, keys, wanted, at)]


def find(slots: np.ndarray, keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The id of each wanted key, or ABSENT, from the arrays of a Numbering."""
    slots, keys, ids = slots.view(), keys.view(), np.empty(len(wanted), np.int32)
    slots.flags.writeable = keys.flags.writeable = False  # One compiled form, however the arrays arrive.
    _find(slots, keys, wanted, ids)
    return ids


class Numbering:
    """Numbers keys in the order in which they first come. Its table grows, and is never more than a quarter full."""

    def __init__(self, expected: int = 0) -> None:
        self._known = 0
        self._allocate(1 << max(expected - 1, 1).bit_length())

    def __len__(self) -> int:
        return self._known

    @property
    def keys(self) -> np.ndarray:
        """The key of each id."""
        return self._keys[: self._known]

    def add(self, wanted: np.ndarray) -> np.ndarray:
        """The id of each wanted key."""
        ids, done = np.empty(len(wanted), np.int32), 0
        while True:
            self._known, more = _add(self.slots, self._keys, self._known, wanted[done:], ids[done:])
            if (done := done + more) == len(wanted):
                return ids
            keys, self._known = self.keys, 0
            self._allocate(2 * len(keys))
            self.add(keys)

    def _allocate(self, room: int) -> None:
        self.slots, self._keys = np.full(4 * room, ABSENT, np.int32), np.empty(room, np.int64)


class Grams(NamedTuple):
    """The n-grams of one order as tokens."""

    tokens: Tokens
    keys: np.ndarray
    """For each id, that of its first n - 1 words, joined to that of its last word."""

    @property
    def shorter(self) -> np.ndarray:
        return halves(self.keys)[0]

    @property
    def last(self) -> np.ndarray:
        return halves(self.keys)[1]


@kernel
def _lengthen(
    grams: np.ndarray, bounds: np.ndarray, ids: np.ndarray, offsets: np.ndarray, keys: np.ndarray, totals: np.ndarray
) -> None:
    count = 0
    for text in range(len(offsets) - 1):
        ahead = offsets[text + 1] - bounds[text + 1] + 1
        for at in range(bounds[text], bounds[text + 1] - 1):
            keys[u64(count)] = np.int64(grams[u64(at)]) << 32 | ids[u64(at + ahead)]
            count += 1
        totals[text + 1] = count


@kernel
def _translate(keys: np.ndarray, shorter_ids: np.ndarray, word_ids: np.ndarray, translated: np.ndarray) -> None:
    for at in range(len(keys)):
        translated[at] = np.int64(shorter_ids[u64(keys[at] >> 32)]) << 32 | word_ids[u64(keys[at] & 0xFFFFFFFF)]


def translated(grams: Grams, shorter_ids: np.ndarray, word_ids: np.ndarray) -> np.ndarray:
    """Each n-gram's key in another numbering, from the ids there of the shorter n-grams and of the words."""
    keys = np.empty(len(grams.keys), np.int64)
    _translate(grams.keys, shorter_ids, word_ids, keys)
    return keys


def longer_grams(words: Tokens, orders: int) -> Iterator[Grams]:
    """The n-grams of each order from 2 to `orders`."""
    grams, keys = words, np.empty(len(words.ids), np.int64)
    # Most n-grams of a large batch repeat. In a small one, growing the table would take longer than filling it.
    expected = max(len(keys) // 8, min(len(keys), 4096))
    for _ in range(1, orders):
        offsets = np.zeros(len(words.offsets), np.int64)
        numbering = Numbering(expected)
        _lengthen(grams.ids, grams.offsets, words.ids, words.offsets, keys, offsets)
        grams = Tokens(numbering.add(keys[: offsets[-1]]), offsets, len(numbering))
        yield Grams(grams, numbering.keys)
