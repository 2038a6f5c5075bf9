"""Texts as Arrow lays them out, and what is done to them a character at a time."""

import sys
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, load_u64, u64
from scorefleet_kernels.ragged import bounds_over

CODE_POINTS = sys.maxunicode + 1


class Texts(NamedTuple):
    """Valid UTF-8, end to end: text i is `data[offsets[i]:offsets[i + 1]]`."""

    data: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, data: np.ndarray, offsets: np.ndarray) -> "Texts":
        """Takes read-only views. Numba would compile each kernel a second time for writable arrays."""
        data, offsets = data.view(), offsets.view()
        data.flags.writeable = offsets.flags.writeable = False
        return cls(data, offsets)

    @classmethod
    def of_strings(cls, strings: Iterable[str]) -> "Texts":
        encoded = list(map(str.encode, strings))
        return cls.of(np.frombuffer(b"".join(encoded), np.uint8), bounds_over(encoded))

    def is_ascii(self) -> bool:
        return bool(self.data.max(initial=0) < 0x80)


@inlined
def decode(data: np.ndarray, at: int) -> tuple[int, int]:
    """The code point that starts at `at`, and its size in bytes."""
    first = np.int64(data[u64(at)])
    if first < 0x80:
        return first, 1  # type: ignore[return-value]
    size = 2 + (first >= 0xE0) + (first >= 0xF0)
    point = first & (0x7F >> size)
    for i in range(at + 1, at + size):
        point = point << 6 | (data[u64(i)] & 0x3F)
    return point, size  # type: ignore[return-value]


@cache
def every_character() -> str:
    """The string whose character i is code point i."""
    return np.arange(CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@kernel
def _count_marked(data: np.ndarray, offsets: np.ndarray, marked: np.ndarray, counts: np.ndarray) -> None:
    for text in range(len(counts)):
        at, count = offsets[text], 0
        while at < offsets[text + 1]:
            point, size = decode(data, at)
            count += marked[u64(point)]
            at += size
        counts[text] = count


def count_marked(texts: Texts, marked: np.ndarray) -> np.ndarray:
    """How many of each text's code points are true in the table `marked`."""
    counts = np.empty(len(texts.offsets) - 1, np.int64)
    _count_marked(*texts, marked, counts)
    return counts


@kernel
def _lower_ascii(data: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(data)):
        out[i] = data[i] | (np.uint8(data[i] - 65) < 26) << 5


@kernel
def _lower_others(data: np.ndarray, offsets: np.ndarray, table: np.ndarray, unsure: np.ndarray) -> None:
    for text in range(len(unsure)):
        at = offsets[text]
        while at < offsets[text + 1]:
            point, size = decode(data, at)
            if size > 1 and point < len(table) and table[point] != point:
                point = table[point]
                unsure[text] |= point < 0
                for i in range(at + size - 1, at, -1):
                    data[i] = 0x80 | point & 0x3F
                    point >>= 6
                data[at] = 0xFF00 >> size | point
            at += size


@cache
def _lower_case_table() -> np.ndarray:
    """Python's lower case of each code point, or -1 where it has another size or depends on the neighbours."""
    table = np.arange(0x20000)  # No later plane has letter case.
    blocks = (every_character()[start : start + 256] for start in range(0, len(table), 256))
    for character in "".join(block for block in blocks if block != block.lower()):
        if (lower := character.lower()) != character:
            simple = len(lower) == 1 and len(lower.encode()) == len(character.encode()) and character != "Σ"
            table[ord(character)] = ord(lower) if simple else -1
    return table


def lower(texts: Texts) -> Texts:
    """Each text as `str.lower` gives it."""
    data, offsets = np.empty_like(texts.data), texts.offsets
    _lower_ascii(texts.data, data)
    if texts.is_ascii():
        return Texts.of(data, offsets)
    unsure = np.zeros(len(offsets) - 1, np.bool_)
    _lower_others(data, offsets, _lower_case_table(), unsure)
    if not unsure.any():
        return Texts.of(data, offsets)
    sizes, parts, done = np.diff(offsets, prepend=0), [], 0
    for text in np.flatnonzero(unsure):
        start, end = offsets[text : text + 2]
        parts += [data[done:start].tobytes(), texts.data[start:end].tobytes().decode().lower().encode()]
        sizes[text + 1], done = len(parts[-1]), end
    return Texts.of(np.frombuffer(b"".join([*parts, data[done:].tobytes()]), np.uint8), np.cumsum(sizes))


@inlined
def _mixed(eight_bytes: int, place: int) -> int:
    value = (eight_bytes ^ u64(place + 1) * u64(0xD6E8FEB86659FD93)) * u64(0x9E3779B97F4A7C15)
    return (value ^ value >> u64(29)) * u64(0xBF58476D1CE4E5B9)


@inlined
def quick_hash(data: np.ndarray, start: int, end: int) -> int:
    """A sum, so that no step waits for the one before. Nothing that is stored may depend on it."""
    last = u64(0)
    if end - start >= 8:
        last = load_u64(data, end - 8)
    else:
        for at in range(start, end):
            last = last << u64(8) | u64(data[u64(at)])
    total = _mixed(last, end - start)
    for at in range(start, end - 8, 8):
        total += _mixed(load_u64(data, at), at - start)
    return total


@kernel
def _hash_texts(data: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    for text in range(len(hashes)):
        at, end = offsets[text], offsets[text + 1]
        state = u64(end - at) * u64(0xD6E8FEB86659FD93)
        while at < end:
            size = 8 if at + 8 <= end else 1
            state = (state ^ (load_u64(data, at) if size == 8 else u64(data[at]))) * u64(0x9E3779B97F4A7C15)
            state, at = state ^ state >> u64(32), at + size
        hashes[text] = state


def hash_texts(texts: Texts) -> np.ndarray:
    """A 64-bit hash of each text. Stored bucket sums depend on it, so it is part of a run directory's format."""
    hashes = np.empty(len(texts.offsets) - 1, np.uint64)
    _hash_texts(*texts, hashes)
    return hashes
