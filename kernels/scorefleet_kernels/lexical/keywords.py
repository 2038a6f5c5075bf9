"""Which of up to 64 keywords each text has as whole words, in one pass of an automaton over its characters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scorefleet_kernels.lexical.jit import kernel, u64
from scorefleet_kernels.lexical.texts import Texts, decode

OTHER, GAP, DELETED, LAST = range(26, 30)
"""A character's symbol is one of these, or a letter from 0 to 25. OTHER is part of a word that is then no keyword, and
LAST also ends that word."""

_SYMBOLS = 32
_BETWEEN_WORDS, _IN_OTHER_WORD = range(2)


class Keywords(NamedTuple):
    steps: np.ndarray
    """The state after `state + symbol`. States are multiples of _SYMBOLS."""
    first_found: int
    """The states from this one on follow the end of each keyword, in their order."""

    @classmethod
    def of(cls, keywords: Sequence[str]) -> "Keywords":
        prefixes = sorted({word[:size] for word in keywords for size in range(1, len(word) + 1)})
        states = {"": _BETWEEN_WORDS} | {prefix: state for state, prefix in enumerate(prefixes, 2)}
        first_found = len(prefixes) + 2
        steps = np.full((first_found + len(keywords), _SYMBOLS), _IN_OTHER_WORD)
        steps[:, [GAP, LAST]] = _BETWEEN_WORDS
        steps[:, DELETED] = np.arange(len(steps))
        for prefix in prefixes:
            steps[states[prefix[:-1]], ord(prefix[-1]) - ord("a")] = states[prefix]
        steps[[states[word] for word in keywords], GAP] = first_found + np.arange(len(keywords))
        steps[first_found:] = steps[_BETWEEN_WORDS]
        return cls((_SYMBOLS * steps).astype(np.uint16).reshape(-1), _SYMBOLS * first_found)


@kernel
def _find_keywords(
    data: np.ndarray, offsets: np.ndarray, symbols: np.ndarray, steps: np.ndarray, first_found: int, sets: np.ndarray
) -> None:
    for text in range(len(sets)):
        at = offsets[text]
        end = offsets[text + 1]
        state = found = u64(0)
        while at <= end:
            point, size = decode(data, at) if at < end else (32, 1)
            state = u64(steps[state + u64(symbols[u64(point)])])
            if state >= u64(first_found):
                found |= u64(1) << (state - u64(first_found)) // u64(_SYMBOLS)
            at += size
        sets[text] = found


def find_keywords(texts: Texts, symbols: np.ndarray, keywords: Keywords) -> np.ndarray:
    """For each text, a bit for each keyword that it has. `symbols` has each code point's, and a space is a GAP."""
    sets = np.empty(len(texts.offsets) - 1, np.uint64)
    _find_keywords(*texts, symbols, *keywords, sets)
    return sets
