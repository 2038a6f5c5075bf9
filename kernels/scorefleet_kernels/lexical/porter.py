"""Porter's stemmer (1980) with nltk's extensions, for words in lower case.

nltk's own takes 10 microseconds a word, which on text of a wide vocabulary is ten times the rest of ROUGE.
"""

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel
from scorefleet_kernels.lexical.texts import Texts, decode

# What a rule asks of the stem before its suffix. The measure is how often a consonant follows a vowel there.
_ANY, _VOWEL, _MEASURE_1, _MEASURE_2, _AFTER_CONSONANT, _AFTER_S_OR_T, _SHORT, _LONG = range(8)
# The first rule of a step whose suffix fits ends that step, unless it fails one of these.
_EMPTY, _ONE_LETTER, _DOUBLED = range(8, 11)

# A rule is `suffix>replacement`. What stands before a `|` must be there too, and counts as stem.
_IRREGULAR = """skies>sky sky>sky dying>die lying>lie tying>tie news>news innings>inning inning>inning outings>outing
    outing>outing cannings>canning canning>canning howe>howe proceed>proceed exceed>exceed succeed>succeed"""
_COMPOUND = """ational>ate tional>tion enci>ence anci>ance izer>ize bli>ble entli>ent eli>e ousli>ous ization>ize
    ation>ate ator>ate alism>al iveness>ive fulness>ful ousness>ous aliti>al iviti>ive biliti>ble fulli>ful l|ogi>og"""
_STEPS = [
    [(_EMPTY, _IRREGULAR)],
    [(_ONE_LETTER, "ies>ie"), (_ANY, "sses>ss ies>i ss>ss s")],
    [(_ONE_LETTER, "ied>ie"), (_ANY, "ied>i"), (_MEASURE_1, "eed>ee"), (_VOWEL, "ed ing")],
    # Only after ed or ing. nltk also takes `*d`, its own sign for a doubled consonant, literally.
    [(_ANY, "at>ate bl>ble iz>ize ll>ll ss>ss zz>zz *d>d"), (_DOUBLED, ">"), (_SHORT, ">e")],
    [(_AFTER_CONSONANT, "y>i")],
    [(_MEASURE_1, "alli>al")],
    [(_MEASURE_1, _COMPOUND)],
    [(_MEASURE_1, "icate>ic ative alize>al iciti>ic ical>ic ful ness")],
    [
        (_MEASURE_2, "al ance ence er ic able ible ant ement ment ent ou ism ate iti ous ive ize"),
        (_AFTER_S_OR_T, "ion"),
    ],
    [(_LONG, "e")],
    [(_MEASURE_2, "l|l")],
]
_MENDING_STEP = 3
_S, _T, _W, _Y = b"stwy"


def _row(test: int, rule: str) -> list[int]:
    """The ending as bytes with the last one lowest, their mask, the letters cut, the replacement and the test."""
    ending, _, replacement = rule.partition(">")
    whole = ending.replace("|", "").encode()
    mask = (1 << 8 * len(whole)) - 1 & (1 << 63) - 1
    return [int.from_bytes(whole), mask, len(ending.split("|")[-1]), int.from_bytes(replacement.encode()[::-1]), test]


_ROWS = [[_row(test, rule) for test, rules in step for rule in rules.split()] for step in _STEPS]
_RULES, _BOUNDS = np.concatenate(_ROWS), np.cumsum([0, *map(len, _ROWS)])
_IS_VOWEL = np.array([chr(point) in "aeiou" for point in range(128)])


@inlined
def _holds(test: int, word: np.ndarray, size: int) -> bool:
    """Whether the first `size` letters pass the test."""
    measure, vowels, any_vowel = 0, 0, False  # `vowels` has a bit for each of the last three letters.
    for i in range(size):
        vowel = _IS_VOWEL[word[i]] if word[i] < 128 else False
        vowel |= word[i] == _Y and i > 0 and not vowels & 1
        measure += vowels & 1 and not vowel
        vowels, any_vowel = (vowels << 1 | vowel) & 7, any_vowel | vowel
    last = word[size - 1] if size else 0
    short = vowels == 2 and (size == 2 or not _W <= last <= _Y)
    consonant = size > 1 and not vowels & 1
    passed = (
        True,
        any_vowel,
        measure > 0,
        measure > 1,
        consonant,
        measure > 1 and _S <= last <= _T,
        measure == 1 and short,
        measure > 1 or (measure == 1 and not short),
        size == 0,
        size == 1,
        consonant and word[size - 2] == last,
    )
    return passed[test]


@inlined
def _stem(word: np.ndarray, size: int) -> int:
    """Rewrites the end of the word, and returns its new size."""
    fired = -1
    for step in range(len(_BOUNDS) - 1):
        if step == _MENDING_STEP and fired != _VOWEL:
            continue
        tail, fired = 0, -1
        for i in range(max(0, size - 8), size):
            tail = tail << 8 | min(word[i], 127)
        for rule in range(_BOUNDS[step], _BOUNDS[step + 1]):
            if tail & _RULES[rule, 1] == _RULES[rule, 0]:
                rest, replacement, test = size - _RULES[rule, 2], _RULES[rule, 3], _RULES[rule, 4]
                if _holds(test, word, rest):
                    size, fired = rest - (test == _DOUBLED), test
                    while replacement:
                        word[size], size, replacement = replacement & 255, size + 1, replacement >> 8
                if fired >= 0 or test < _EMPTY:
                    break
        if fired == _EMPTY:
            break
    return size


@kernel
def _stem_all(
    data: np.ndarray, offsets: np.ndarray, shortest: int, word: np.ndarray, out: np.ndarray, ends: np.ndarray
) -> None:
    written = 0
    for text in range(len(offsets) - 1):
        at, size = offsets[text], 0
        while at < offsets[text + 1]:
            word[size], width = decode(data, at)
            at, size = at + width, size + 1
        at = offsets[text]
        for i in range(_stem(word, size) if size >= shortest else size):
            # A letter outside ASCII is never moved or replaced, and so has the bytes that it came with.
            width = decode(data, at)[1] if word[i] > 127 else 1
            for byte in range(width):
                out[written + byte] = data[at + byte] if width > 1 else word[i]
            at, written = at + width, written + width
        ends[text + 1] = written


def stems(words: Texts, shortest: int = 3) -> Texts:
    """A word of fewer than `shortest` letters is its own stem."""
    out, ends = np.empty_like(words.data), np.zeros_like(words.offsets)
    _stem_all(*words, shortest, np.empty(len(words.data), np.int64), out, ends)
    return Texts.of(out[: ends[-1]], ends)
