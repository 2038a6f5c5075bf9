"""Finds the few texts that may hold markup, so that the patterns of `scorefleet.text.marks` need read no other."""

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel, load_u64, u64

_BLOCK_BYTES = 1024
_SMALL = 0x20  # The bit that makes an ASCII letter lower case.
_LESS, _SLASH, _BRACKET, _AMPERSAND, _AT, _HASH, _SPACE, _CAPITAL_A, _I, _T = b"</[&@# Ait"
_ANALYSIS = np.frombuffer(b"analysis", np.uint64)[0]
_ALL_SMALL = np.frombuffer(bytes([_SMALL] * 8), np.uint64)[0]


@inlined
def _starts_mark(first: int, second: int) -> bool:
    """Has no branch, so that the loop around it is vectorised."""
    letter = np.uint8(second | _SMALL)
    tag = (first == _LESS) & ((second >= _CAPITAL_A) | (second == _SLASH))
    bracket = (first == _BRACKET) & ((second == _SLASH) | (letter == _I) | (letter == _T))
    escape = (first == _AMPERSAND) & (second > _SPACE)
    piece = ((first == _AT) & (second <= _AT)) | ((first == _HASH) & (second == _HASH))
    shape = (first == 0xE2) & (np.uint8(second | 1) == 0x97)  # U+2580 to U+25FF, which hold ▁ and ◁.
    return tag | bracket | escape | piece | shape


@kernel
def flag_suspects(data: np.ndarray, offsets: np.ndarray, suspect: np.ndarray) -> bool:
    """Sets `suspect` for each text that may hold markup, and says whether any does."""
    found = False
    for text in range(len(suspect)):
        # What is left of a harmony channel once its special tokens are dropped.
        if offsets[text + 1] - offsets[text] >= 8 and load_u64(data, offsets[text]) | _ALL_SMALL == _ANALYSIS:
            suspect[text] = found = True
    text = 0
    for start in range(offsets[0], offsets[-1] - 1, _BLOCK_BYTES):
        end = min(start + _BLOCK_BYTES, offsets[-1] - 1)
        hits = np.uint8(0)
        for at in range(start, end):
            hits = np.uint8(hits | _starts_mark(data[u64(at)], data[u64(at + 1)]))
        if not hits:
            continue
        for at in range(start, end):
            if _starts_mark(data[u64(at)], data[u64(at + 1)]):
                while offsets[text + 1] <= at:
                    text += 1
                suspect[text] = found = True
    return found
