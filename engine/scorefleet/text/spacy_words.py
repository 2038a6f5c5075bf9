"""Where spaCy's English tokenizer starts a token inside a word, a word being what lies between whitespace.

A sentence can start only at a token. This is asked only about the rare word in which one of PyRuSH's spans has an edge.
It knows spaCy's marks and its commonest exceptions, but not all of its abbreviations, units and emoticons.
"""

from functools import lru_cache

import regex

_QUOTE = "'\"”“`‘´’‚,„»«「」『』（）〔〕【】《》〈〉⟦⟧"
_MARK = r"…,:;!?¿؟¡()\[\]{}<>_#*&。？！，、；：～·।،۔؛٪"
_MONEY = r"(?:US|C|A)?\$|[£€¥฿﷼₠-₿]"
_UNIT = r"[kdcm]?m[²³]?|[µn]m|[kmµ]?g|[kmgt]b|[KMGT]B?|ha|yd|in|ft|t|lb|oz|m/s|km/?h|mph|h?Pa|mbar|%"
_LOWER = r"\p{Ll}\p{Lo}"
_UPPER = r"\p{Lu}\p{Lo}"
_LETTER = _LOWER + _UPPER
_ALONE = rf"\.\.+|[{_MARK}{_QUOTE}\p{{So}}—–]"

_OPENING = regex.compile(rf"{_ALONE}|[§%=]|\+(?![0-9])|{_MONEY}")
_CLOSING = regex.compile(
    rf"(?:{_ALONE}|……|['’][sS]|(?<=[0-9])(?:\+|{_MONEY}|{_UNIT})"
    rf"|(?<=[0-9{_LOWER}%²+|{_MARK}{_QUOTE}-]|[{_UPPER}]{{2}}|°[FCK])\.)\Z"
)
_INSIDE = regex.compile(
    rf"\.\.+|[…\p{{So}}]|(?<=[0-9])[-+*^](?=[0-9-])|(?<=[{_LOWER}{_QUOTE}])\.(?=[{_UPPER}{_QUOTE}])"
    rf"|(?:(?<=[{_LETTER}]),|(?<=[{_LETTER}0-9])(?:-{{1,3}}|——|[–—~:<>=/]))(?=[{_LETTER}])"
)
_ADDRESS = regex.compile(
    r"(?:[\w+.-]{2,}://)?(?:\S+@)?(?:(?:[A-Za-z0-9\xa1-\uffff][\w\xa1-\uffff-]{0,62})?[A-Za-z0-9\xa1-\uffff]\.)+"
    rf"[{_LOWER}]{{2,63}}(?::\d{{2,5}})?(?:[/?#]\S*)?"
)
_WHOLE = regex.compile(
    r"(?:[a-zäöü]|[ap]\.m|[eE]\.g|[iI]\.e|vs|co|Dr|Jr|Mrs?|Ms|Mt|St|Prof|Ph\.D|Inc|Mass|Miss"
    r"|Jan|Feb|Mar|Apr|Ju[nl]|Aug|Sept?|Oct|Nov|Dec)\."
    r"|:-?(?:\){1,3}|\({1,3}|[*/03>DOPXopx\]|}])|:1|:\(\)|[;8]-?[)D]|[()\[]-?:|\(-?;|=[()/3D\[\]|]|[(\[\]]="
    r"|<3{1,3}|-__?-|\._\.|and/or|w/o|C\+\+|\\[nt]"
)
_LONGEST_WHOLE = 6
# Peeling marks off one at a time takes time that grows with the square of a word's length.
_LONGEST_WORD = 256


@lru_cache(1 << 14)
def inner_starts(word: str) -> list[int]:
    """The places past the first at which a token starts."""
    if len(word) > _LONGEST_WORD:
        return [mark.start() + side for mark in regex.finditer(_ALONE, word) for side in (0, 1)][:-1]
    start, stop, edges = _peeled(word)
    core = word[start:stop]
    if not _WHOLE.fullmatch(core) and not _ADDRESS.fullmatch(core):
        edges |= {start + edge for mark in _INSIDE.finditer(core) if mark.start() for edge in mark.span()}
    for size in range(_LONGEST_WHOLE, 1, -1):
        for edge in sorted(edges):
            if {edge, edge + size} <= edges and _WHOLE.fullmatch(word, edge, edge + size):
                edges -= set(range(edge + 1, edge + size))
    return sorted(edges - {0, len(word)})


def _peeled(word: str) -> tuple[int, int, set[int]]:
    """What is left once marks are taken off both ends, and the edges of all these parts."""
    start = 0
    stop = len(word)
    edges = {start, stop}
    while start < stop and not _WHOLE.fullmatch(word, start, stop):
        opening = _OPENING.match(word, start, stop)
        inner_start = opening.end() if opening else start
        closing = _CLOSING.search(word[inner_start:stop])
        inner_stop = inner_start + closing.start() if closing else stop
        if opening and _WHOLE.fullmatch(word, inner_start, stop):
            inner_stop = stop
        elif closing and _WHOLE.fullmatch(word, start, inner_stop):
            inner_start = start
        if (inner_start, inner_stop) == (start, stop):
            break
        start, stop = inner_start, inner_stop
        edges |= {start, stop}
    return start, stop, edges
