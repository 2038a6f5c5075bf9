"""Finds a batch's words among known ones, in time that does not grow with those."""

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, u64
from scorefleet_kernels.lexical.numbering import ABSENT
from scorefleet_kernels.lexical.texts import Texts
from scorefleet_kernels.lexical.tokens import Vocabulary


@inlined
def _slot_of(slots: np.ndarray, known: np.ndarray, offsets: np.ndarray, data: np.ndarray, start: int, size: int) -> int:
    """The slot that holds this word's id, or the empty one where it belongs."""
    mixed = u64(size)
    for at in range(start, start + size):
        mixed = (mixed ^ u64(data[u64(at)])) * u64(0x9E3779B97F4A7C15)
    slot = mixed >> u64(32)
    while True:
        slot &= u64(len(slots) - 1)
        word = slots[slot]
        if word == ABSENT:
            return slot
        if offsets[word + 1] - offsets[word] == size:
            same = 0
            while same < size and known[offsets[word] + same] == data[start + same]:
                same += 1
            if same == size:
                return slot
        slot += u64(1)


@kernel
def _index(slots: np.ndarray, known: np.ndarray, offsets: np.ndarray) -> None:
    for word in range(len(offsets) - 1):
        slots[_slot_of(slots, known, offsets, known, offsets[word], offsets[word + 1] - offsets[word])] = word


@kernel
def _find(
    slots: np.ndarray,
    known: np.ndarray,
    offsets: np.ndarray,
    data: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    ids: np.ndarray,
) -> None:
    for word in range(len(ids)):
        ids[word] = slots[_slot_of(slots, known, offsets, data, starts[word], sizes[word])]


def index_words(known: Texts) -> np.ndarray:
    """A hash table of distinct words, less than half full."""
    slots = np.full(2 << len(known.offsets).bit_length(), ABSENT, np.int32)
    _index(slots, *known)
    return slots


def find_words(index: np.ndarray, known: Texts, wanted: Vocabulary) -> np.ndarray:
    """The place of each wanted word among the known, or ABSENT."""
    slots = index.view()
    slots.flags.writeable = False  # One compiled form, however the array arrives.
    ids = np.empty(len(wanted.starts), np.int32)
    _find(slots, *known, wanted.data, wanted.starts.astype(np.int64), wanted.sizes.astype(np.int64), ids)
    return ids
