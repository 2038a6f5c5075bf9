"""Texts as the words that METEOR 1.5 sees with `-norm`. The rules run once for each distinct piece of text."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

import numpy as np

from scorefleet_kernels.lexical import splitters
from scorefleet_kernels.lexical.meteor15_pieces import BLANKS, GREEDY, pieces_by_kinds
from scorefleet_kernels.lexical.rewriting import spell_out
from scorefleet_kernels.lexical.texts import Texts, every_character
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary, tokenise

_LETTERS = "A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u017e\u0400-\u0527\u1d00-\u1d7f\ua640-\ua66e\ua67e-\ua697"
_IN_WORDS = f"{_LETTERS}0-9.,'`‘’\v-"
_TRIMMED = "".join(map(chr, range(33)))
# The jar hides a row of dots behind this word. A text that holds the word itself has it turned into a dot.
_DOTS = "DOTMULTI"

_LETTER = re.compile(f"[{_LETTERS}]")
_SYMBOL = re.compile(f"[^{BLANKS}{_IN_WORDS}]")
_UNBROKEN = re.compile(f"[^{BLANKS}]+")
_WORD = re.compile("[^ \xa0\u2000-\u200a\u202f\u205f\u3000]+")
_HIDDEN_DOTS = re.compile(rf"{_DOTS}(\.+)")
_QUOTES_AND_DASHES = str.maketrans({"`": "'", "‘": "'", "’": "'", "“": '"', "”": '"', "–": "-"})


def _rule(before: str, mark: str, after: str, spaced: str) -> tuple[str, re.Pattern[str], str]:
    """A match takes up both neighbours of its mark, so that of two close marks the second can be missed."""
    return mark, re.compile(f"([{before}]){mark}([{after}])"), rf"\1{spaced}\2"


_COMMAS = [_rule("^0-9", ",", "^0-9", " , "), _rule("0-9", ",", "^0-9", " , "), _rule("^0-9", ",", "0-9", " , ")]
_HYPHENS_AND_APOSTROPHES = [
    _rule(f"{_LETTERS}0-9.", "-", f"{_LETTERS}0-9", " "),
    _rule(f"^{_LETTERS}", "'", f"^{_LETTERS}", " ' "),
    _rule(f"^{_LETTERS}0-9", "'", _LETTERS, " ' "),
    _rule(_LETTERS, "'", f"^{_LETTERS}", " ' "),
    _rule(_LETTERS, "'", _LETTERS, " '"),
    _rule("0-9", "'", "s", " '"),
]

# Whether a full stop leaves its word depends on how the next word starts.
_OTHER, _LOWER_CASE, _DIGIT = range(3)
_OPENINGS = np.array([_LOWER_CASE * (97 <= byte <= 122) + _DIGIT * (48 <= byte <= 57) for byte in range(256)], np.int8)


def _applied(rules: list[tuple[str, re.Pattern[str], str]], text: str) -> str:
    for mark, pattern, replacement in rules:
        if mark in text:
            text = pattern.sub(replacement, text)
    return text


def _hide_dots(text: str) -> str:
    text = re.sub(r"\.(\.+)", rf" {_DOTS}\1", text)
    return _HIDDEN_DOTS.sub(lambda found: f"{'DOT' * len(found[1])}{_DOTS} ", text)


def _show_dots(text: str) -> str:
    return re.sub("((?:DOT)+)MULTI", lambda found: "." * (len(found[1]) // 3), text)


@cache
def _splitter() -> splitters.Splitter:
    kinds = splitters.kinds_of(splitters.ALONE, (BLANKS, splitters.GAP))
    for run in re.finditer(f"[{_IN_WORDS}]+", every_character()[:0x10000]):
        kinds[run.start() : run.end()] = splitters.RUN
    return pieces_by_kinds(kinds)


def with_cleaned(texts: Texts, predictions: np.ndarray) -> tuple[Texts, np.ndarray]:
    """Adds the predictions that pycocoevalcap changes before the jar sees them, and says where each then is."""
    data, offsets = texts
    doubled = np.flatnonzero((data[1:] == data[:-1]) & ((data[1:] == ord("|")) | (data[1:] == ord(" "))))
    doubled = doubled[(data[doubled] == ord("|")) | GREEDY[data[doubled - 1]]]  # Other spaces change no word.
    if not len(doubled):
        return texts, predictions
    changed = np.intersect1d(offsets.searchsorted(doubled, "right") - 1, predictions)
    added = [data[offsets[i] : offsets[i + 1]].tobytes().replace(b"|||", b"").replace(b"  ", b" ") for i in changed]
    places = np.arange(len(offsets) - 1)
    places[changed] = len(places) + np.arange(len(changed))
    ends = offsets[-1] + np.cumsum([len(text) for text in added], dtype=np.int64)
    extended = Texts.of(np.frombuffer(b"".join([data.data, *added]), np.uint8), np.append(offsets, ends))
    return extended, places[predictions]


class Normaliser:
    def __init__(self, abbreviations: Iterable[str]) -> None:
        """Takes the lines of the jar's list of words that keep a full stop."""
        entries = [line.split() for line in abbreviations if line.strip() and not line.startswith("#")]
        self._only_before_digits = {word: notes[:1] == ["#NUMERIC_ONLY#"] for word, *notes in entries}
        self._words: Callable[[str, int], str] = lru_cache(1 << 16)(self._piece_words)

    def __call__(self, texts: Texts) -> tuple[Tokens, Vocabulary]:
        pieces, vocabulary = tokenise(texts, _splitter())
        starts, sizes = vocabulary.starts.astype(np.int64), vocabulary.sizes.astype(np.int64)
        following = np.append(_OPENINGS[texts.data[starts]].take(pieces.ids[1:]), np.int8(_OTHER))
        following[pieces.offsets[1:] - 1] = _OTHER
        forms = 3 * pieces.ids + following * (texts.data[starts + sizes - 1] == ord(".")).take(pieces.ids)
        spelt = vocabulary.words()
        return spell_out(
            Tokens(forms, pieces.offsets, 3 * pieces.alphabet), lambda form: self._words(spelt[form // 3], form % 3)
        )

    def _piece_words(self, piece: str, following: int) -> str:
        if piece.isascii() and piece.isalnum() and _DOTS not in piece:
            return piece.lower()
        text = _SYMBOL.sub(r" \g<0> ", f" {piece.strip(_TRIMMED)} ")
        has_dots = ".." in text or _DOTS in text
        if has_dots:
            text = _hide_dots(text)
        text = _applied(_COMMAS, text).translate(_QUOTES_AND_DASHES).replace("''", ' " ').replace("--", "-")
        words = _UNBROKEN.findall(_applied(_HYPHENS_AND_APOSTROPHES, text))
        openings = [*(_OPENINGS[min(ord(word[0]), 255)] for word in words[1:]), following]
        text = " ".join(map(self._with_stop, words, openings))
        return " ".join(_WORD.findall(_show_dots(text) if has_dots else text)).strip(_TRIMMED).lower()

    def _with_stop(self, word: str, following: int) -> str:
        rest = word[:-1]
        if not rest or word[-1] != ".":
            return word
        if "." in rest and _LETTER.search(rest):
            return word.replace(".", "")
        listed = rest in self._only_before_digits and (following == _DIGIT or not self._only_before_digits[rest])
        return word if listed or following == _LOWER_CASE else f"{rest} ."
