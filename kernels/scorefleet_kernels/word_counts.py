"""How many words each text has, as `len(text.split())`, and a quick hash to tell which texts are equal."""

import numpy as np

from scorefleet_kernels.lexical.jit import bytes_between, bytes_with, inlined, kernel, popcount, u64
from scorefleet_kernels.lexical.texts import Texts, decode, quick_hash

_NOT_ASCII = -1


@inlined
def _is_space(point: int) -> bool:
    if point < 0x80:
        return 9 <= point <= 13 or 28 <= point <= 32
    if point < 0x2000:
        return point in (0x85, 0xA0, 0x1680)
    return point <= 0x200A or point in (0x2028, 0x2029, 0x202F, 0x205F, 0x3000)


@inlined
def _count_by_character(data: np.ndarray, start: int, end: int) -> int:
    count = 0
    after_space = True
    while start < end:
        point, size = decode(data, start)
        is_space = _is_space(point)
        count += after_space and not is_space
        after_space = is_space
        start += size
    return count


@inlined
def _count_by_block(data: np.ndarray, start: int, end: int) -> int:
    """It reads up to 63 bytes past the end."""
    count = 0
    after_space = u64(1)
    for at in range(start, end, 64):
        inside = ~u64(0) >> u64(max(0, at + 64 - end))
        if bytes_with(data, at, np.uint8(0x80)) & inside:
            return _NOT_ASCII
        spaces = bytes_between(data, at, np.uint8(9), np.uint8(13))
        spaces |= bytes_between(data, at, np.uint8(28), np.uint8(32))
        count += popcount((spaces << u64(1) | after_space) & ~spaces & inside)
        after_space = spaces >> u64(63)
    return count


@kernel
def _survey(data: np.ndarray, offsets: np.ndarray, counts: np.ndarray, hashes: np.ndarray) -> None:
    for text in range(len(counts)):
        start = offsets[text]
        end = offsets[text + 1]
        count = _count_by_block(data, start, end) if end + 64 <= len(data) else _NOT_ASCII
        counts[text] = _count_by_character(data, start, end) if count == _NOT_ASCII else count
        if len(hashes):
            hashes[text] = quick_hash(data, start, end)


def count_words(texts: Texts) -> np.ndarray:
    counts = np.empty(len(texts.offsets) - 1, np.int32)
    _survey(*texts, counts, np.empty(0, np.uint64))
    return counts


def count_words_and_hash(texts: Texts) -> tuple[np.ndarray, np.ndarray]:
    """In one pass. Nothing that is stored depends on these hashes."""
    counts = np.empty(len(texts.offsets) - 1, np.int32)
    hashes = np.empty(len(counts), np.uint64)
    _survey(*texts, counts, hashes)
    return counts, hashes
