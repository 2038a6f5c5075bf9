"""How many words each text has, as `len(text.split())`."""

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, u64
from scorefleet_kernels.lexical.texts import Texts, decode


@inlined
def _is_ascii_space(byte: np.uint8) -> np.bool_:
    return (np.uint8(byte - 9) < 5) | (np.uint8(byte - 28) < 5)


@inlined
def _is_space(point: int) -> bool:
    if point < 0x80:
        return bool(_is_ascii_space(np.uint8(point)))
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


@kernel
def _count_words(data: np.ndarray, offsets: np.ndarray, counts: np.ndarray) -> None:
    for text in range(len(counts)):
        start = offsets[text]
        end = offsets[text + 1]
        if start == end:
            continue
        # Narrow types and no branch, so that this loop takes many bytes at a time.
        all_bits = data[u64(start)]
        count = np.int32(not _is_ascii_space(all_bits))
        for at in range(u64(start), u64(end - 1)):
            byte = data[at + u64(1)]
            all_bits = np.uint8(all_bits | byte)
            count = np.int32(count + (_is_ascii_space(data[at]) & ~_is_ascii_space(byte)))
        counts[text] = count if all_bits < 0x80 else _count_by_character(data, start, end)


def count_words(texts: Texts) -> np.ndarray:
    counts = np.zeros(len(texts.offsets) - 1, np.int32)
    _count_words(*texts, counts)
    return counts
