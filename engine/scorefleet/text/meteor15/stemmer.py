"""The English Snowball stemmer (Porter2), in the revision that METEOR 1.5 uses.

nltk's version cannot stand in: it loses track of the two regions when it replaces a suffix.
"""

import re

_IRREGULAR = {
    **{word: word for word in "andes atlas bias cosmos howe news sky".split()},
    **{"skis": "ski", "skies": "sky", "dying": "die", "lying": "lie", "tying": "tie"},
    **{"idly": "idl", "gently": "gentl", "ugly": "ugli", "early": "earli", "only": "onli", "singly": "singl"},
}
_UNINFLECTED = frozenset("inning outing canning herring earring proceed exceed succeed".split())

_VOWEL = re.compile("[aeiouy]")
_CONSONANT_Y = re.compile("(^|[aeiouy])y")
_SYLLABLE = "[^aeiouy]*+[aeiouy]++[^aeiouy]"
_REGIONS = re.compile(f"(gener|commun|arsen|{_SYLLABLE})({_SYLLABLE})?")
_SHORT_ENDING = re.compile(r"(?:[^aeiouy][aeiouy][^aeiouywxY]|^[aeiouy][^aeiouy])\Z")
_DOUBLES = tuple(letter * 2 for letter in "bdfgmnprt")


class _Step:
    """Rules, each written `suffix>replacement`. Only the one with the longest suffix that fits is tried."""

    def __init__(self, rules: str, after: dict[str, str] | None = None) -> None:
        """`after` has the letters that some suffixes must follow."""
        self._rules = dict(rule.partition(">")[::2] for rule in rules.split())
        self._suffixes = tuple(sorted(self._rules, key=len, reverse=True))
        self._after = after or {}

    def apply(self, word: str, region: int) -> str:
        if not word.endswith(self._suffixes):
            return word
        suffix = next(filter(word.endswith, self._suffixes))
        rest = word.removesuffix(suffix)
        if len(rest) < region or (suffix in self._after and rest[-1] not in self._after[suffix]):
            return word
        return rest + self._rules[suffix]


_COMPOUND_SUFFIXES = _Step(
    """tional>tion enci>ence anci>ance abli>able entli>ent izer>ize ization>ize ational>ate ation>ate ator>ate alism>al
    aliti>al alli>al fulness>ful ousli>ous ousness>ous iveness>ive iviti>ive biliti>ble bli>ble ogi>og fulli>ful
    lessli>less li""",
    after={"ogi": "l", "li": "cdeghkmnrt"},
)
_OUTER_SUFFIXES = _Step("tional>tion ational>ate alize>al icate>ic iciti>ic ical>ic ful ness ative")
_INNER_SUFFIXES = _Step(
    "al ance ence er ic able ible ant ement ment ent ism ate iti ous ive ize ion", after={"ion": "st"}
)


def _singular(word: str) -> str:
    word = word.removesuffix("'").removesuffix("'s")
    if word.endswith("sses"):
        return word[:-2]
    if word.endswith(("ied", "ies")):
        return word[:-2] if len(word) > 4 else word[:-1]
    if word.endswith("s") and not word.endswith(("us", "ss")) and _VOWEL.search(word[:-2]):
        return word[:-1]
    return word


def _without_tense(word: str, region: int) -> str:
    rest = word.removesuffix("ly")
    if rest.endswith("eed"):
        return rest[:-1] if len(rest) - 3 >= region else word
    if not rest.endswith(("ed", "ing")):
        return word
    rest = rest.removesuffix("ed" if rest.endswith("ed") else "ing")
    if not _VOWEL.search(rest):
        return word
    if rest.endswith(_DOUBLES):
        return rest[:-1]
    lost_an_e = rest.endswith(("at", "bl", "iz")) or (len(rest) == region and _SHORT_ENDING.search(rest))
    return rest + "e" if lost_an_e else rest


def stem(word: str) -> str:
    """The stem of a word in lower case."""
    if len(word) < 3 or word in _IRREGULAR:
        return _IRREGULAR.get(word, word)
    word = word.removeprefix("'")
    if "y" in word:
        word = _CONSONANT_Y.sub(r"\1Y", word)
    found = _REGIONS.match(word)
    first = found.end(1) if found else len(word)
    second = found.end(2) if found and found[2] else len(word)
    word = _singular(word)
    if word in _UNINFLECTED:
        return word
    word = _without_tense(word, first)
    if len(word) > 2 and word[-1] in "yY" and word[-2] not in "aeiouy":
        word = word[:-1] + "i"
    word = _COMPOUND_SUFFIXES.apply(word, first)
    word = _OUTER_SUFFIXES.apply(word, second if word.endswith("ative") else first)
    word = _INNER_SUFFIXES.apply(word, second)
    rest = word[:-1]
    if len(rest) >= second:
        word = rest if word.endswith(("e", "ll")) else word
    elif len(rest) >= first and word.endswith("e") and not _SHORT_ENDING.search(rest):
        word = rest
    return word.replace("Y", "y")
