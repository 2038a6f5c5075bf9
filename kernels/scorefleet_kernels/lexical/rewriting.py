"""Rewrites tokenised texts by rules that run once for each distinct token, so that the rules can be plain Python."""

from collections.abc import Callable, Iterable

import numpy as np

from scorefleet_kernels.lexical.jit import kernel, u64
from scorefleet_kernels.lexical.splitters import spaces
from scorefleet_kernels.lexical.texts import Texts
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary, number_ranges, tokenise


def numbered(forms: Iterable[str], numbers: dict[str, int]) -> np.ndarray:
    """Each form's id in `numbers`. A new form is added with the next id."""
    return np.array([numbers.setdefault(form, len(numbers)) for form in forms], np.int32)


def number_texts(texts: Texts) -> np.ndarray:
    """An id for each text, counting up in order of first appearance."""
    bounds = texts.offsets.copy()  # Writable, as `tokenise` compiles the kernel for.
    return number_ranges(texts.data, bounds[:-1], bounds[1:])


def merge_words(tokens: Tokens, forms: Texts) -> Tokens:
    """Gives one id to the words that have one form, such as a stem. Word i has form i."""
    return Tokens(number_texts(forms).take(tokens.ids), tokens.offsets, tokens.alphabet)


@kernel
def _expand(
    pieces: np.ndarray, offsets: np.ndarray, words: np.ndarray, bounds: np.ndarray, ids: np.ndarray, totals: np.ndarray
) -> None:
    count = 0
    for text in range(len(offsets) - 1):
        for at in range(offsets[text], offsets[text + 1]):
            piece = u64(pieces[u64(at)])
            for word in range(bounds[piece], bounds[piece + u64(1)]):
                ids[u64(count)] = words[u64(word)]
                count += 1
        totals[text + 1] = count


def expand(pieces: Tokens, words: Tokens) -> Tokens:
    """Replaces each piece i by text i of `words`."""
    ids, totals = np.empty(words.lengths.take(pieces.ids).sum(), np.int32), np.zeros(len(pieces.offsets), np.int64)
    _expand(pieces.ids, pieces.offsets, words.ids, words.offsets, ids, totals)
    return Tokens(ids, totals, words.alphabet)


def spell_out(pieces: Tokens, words_of: Callable[[int], str]) -> tuple[Tokens, Vocabulary]:
    """Replaces each piece by the words that `words_of` gives for its id, which have spaces between them."""
    present = np.zeros(pieces.alphabet, np.bool_)
    present[pieces.ids] = True
    spelt = list(map(words_of, np.flatnonzero(present).tolist()))
    words, vocabulary = tokenise(Texts.of_strings(spelt), spaces())
    places = (np.cumsum(present, dtype=np.int32) - 1).take(pieces.ids)
    return expand(Tokens(places, pieces.offsets, len(spelt)), words), vocabulary


def spell_out_except(
    pieces: Tokens, words_of: Callable[[int], str], whole: dict[int, str]
) -> tuple[Tokens, Vocabulary]:
    """As `spell_out`, but the texts in `whole` get the words given there. Each of those must have a piece."""
    blank = pieces.alphabet
    added = ["", *whole.values()]
    ids = pieces.ids.copy() if whole else pieces.ids
    for piece, text in enumerate(whole, blank + 1):
        start, end = pieces.offsets[text : text + 2]
        ids[start] = piece
        ids[start + 1 : end] = blank
    return spell_out(
        Tokens(ids, pieces.offsets, blank + len(added)),
        lambda piece: words_of(piece) if piece < blank else added[piece - blank],
    )
