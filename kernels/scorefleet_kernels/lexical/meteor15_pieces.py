"""Cuts texts into pieces that METEOR 1.5's normaliser treats independently."""

import numpy as np

from scorefleet_kernels.lexical.jit import kernel, u64
from scorefleet_kernels.lexical.splitters import Splitter, by_kinds

BLANKS = " \t\n\r\f"
# The first and last bytes of the comma and the single quotes. The normaliser's patterns for these take up a character
# on each side, so two of them with one blank between compete for it.
GREEDY = np.isin(np.arange(256), [*b",'`", 0xE2, 0x98, 0x99])
_CONTROL = np.array([byte < 32 and chr(byte) not in BLANKS for byte in range(256)])


@kernel
def _rejoin(data: np.ndarray, offsets: np.ndarray, starts: np.ndarray, ends: np.ndarray, totals: np.ndarray) -> None:
    first = kept = 0
    for text in range(len(totals)):
        # Control characters are trimmed from the ends of a text, so a text that has one stays in one piece.
        whole = False
        for at in range(offsets[text], offsets[text + 1]):
            whole |= _CONTROL[data[u64(at)]]
        for piece in range(first, totals[text]):
            start, end = starts[u64(piece)], ends[u64(piece)]
            if piece > first and (whole or (GREEDY[data[u64(start)]] and GREEDY[data[ends[kept - 1] - 1]])):
                ends[kept - 1] = end
            else:
                starts[u64(kept)], ends[u64(kept)] = start, end
                kept += 1
        first, totals[text] = totals[text], kept


def pieces_by_kinds(kinds: np.ndarray) -> Splitter:
    """Splits by a table from `kinds_of`, except where the two sides affect each other."""
    plain = by_kinds(kinds)

    def split(*arrays: np.ndarray) -> None:
        plain(*arrays)
        _rejoin(*arrays)

    return split
