"""What makes a token, as worked out from the outputs of the jar that pycocoevalcap runs.

At each place the rule with the longest match wins, and the earlier of two. Where a rule has a group, that is the token,
and the rest of the match is only looked at. Rules read a text's shape, in which one character stands for a whole class.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

_SYMBOLS = re.compile(
    "[\xa1\xa5-\xa9\xac\xae-\xb4\xb6-\xb9\xbf\xd7\xf7\u037e\u0387\u0589\u05be\u05c0\u05c3\u05c6\u05f3\u05f4"
    "\u0600-\u0603\u0606-\u060c\u0614\u061b\u061e\u061f\u066a\u066d\u06d4\u0700-\u070d\u07f6-\u07f8\u0964\u0965\u0e3f"
    "\u0e4f\u1fbd\u2016\u2017\u2020-\u2023\u2030-\u2038\u203b\u203e-\u2042\u207a-\u207e\u208a-\u208e\u20a4\u2100-\u214f"
    "\u2155-\u215e\u2190-\u2bff\u3001\u3002\u3012\u30fb\uff01-\uff65\uffe0\uffe1\uffe5\uffe6]"
)
_MARKS = re.compile(
    "[\xad\u02c2-\u0379\u0384\u0385\u03f6\u0483-\u0487\u055a-\u055f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"
    "\u0615-\u061a\u064b-\u065e\u0670\u06d6-\u06fe\u070f-\u074c\u07a6-\u07b0\u07eb-\u07f3\u0900-\u0903\u093c-\u094e"
    "\u0951-\u0955\u0962\u0963\u0981-\u0983\u09bc-\u09c4\u09c7\u09c8\u09cb-\u09cd\u09d7\u09e2\u09e3\u0a01-\u0a03\u0a3c"
    "\u0a3e-\u0a4f\u0a81-\u0a83\u0abc-\u0acf\u0b82\u0bbe-\u0bc2\u0bc6-\u0bc8\u0bca-\u0bcd\u0c01-\u0c03\u0c3e-\u0c56"
    "\u0d3e-\u0d44\u0d46-\u0d48\u0e31-\u0e3a\u0e47-\u0e4e\u0eb1-\u0ebc\u0ec8-\u0ecd]"
)
_QUOTES = {
    **dict.fromkeys("`‘‛‹\x91", "`"),
    **dict.fromkeys("’›\x92", "'"),
    **dict.fromkeys("“«\x93", "``"),
    **dict.fromkeys("”»\x94", "''"),
    **{mark: mark for mark in "„‚‟"},
}
_RESPELT = {
    **dict.fromkeys("\x80¤₠€", "$"),
    **dict.fromkeys([*"\x96\x97–—―", "&mdash;", "&ndash;"], "--"),
    **{"£": "#", "¢": "cents", "…": "...", "¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3"},
    **{"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"},
    **{'"': "''", "&quot;": "''", "&apos;": "'", "&amp;": "&", "&lt;": "<", "&gt;": ">", "&nbsp;": ""},
}
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_SUBSCRIPTS = "₀₁₂₃₄₅₆₇₈₉"
_NAMED_IN_RULES = {*_QUOTES, *_RESPELT, *_SUPERSCRIPTS, *_SUBSCRIPTS, *"\xa0\xad‐‑⁄⁺⁻₊₋"}


@cache
def shape_of(character: str) -> str:
    """Beyond ASCII: é for a letter, ٣ for a digit, ˘ for a mark, § for a symbol, and NUL for what is dropped."""
    if character in _NAMED_IN_RULES:
        return character
    if character.isspace():
        return " " if character == " " else "\t"
    if character.isascii():
        return character
    if character > "\uffff":
        return "\0"
    category = unicodedata.category(character)
    if category[0] == "L" or category == "Nd":
        return "٣" if category == "Nd" else "é"
    if _MARKS.match(character):
        return "˘"
    return "§" if _SYMBOLS.match(character) else "\0"


def _any_word(words: str) -> str:
    """In either case."""
    return f"(?i:{'|'.join(map(re.escape, sorted(words.split(), key=len, reverse=True)))})"


def _capitalised(words: str) -> str:
    return f"(?=[A-Z]){_any_word(words)}"


# Words after which the jar was seen to keep a full stop.
_TITLES = """adj adm adv alex assoc asst attys ave brig capt cf cie cmdr col comdr cpl dept det dr drs elec ens ft gen
    gov govs hon insp jos lieut lt maj messrs mlle mme mr mrs ms msgr mt natl pfc ph pres prof profs pvt rep reps rev
    sen sens sfc sgt spc st ste supt treas vs wm"""
_SHORT_FORMS = """al ala apr ariz assn aug bhd bldg blvd bros calif co colo conn corp cos ct dak dec ed.d esq est etc
    ext feb fla fri ga inc ind intl jan jr jul jun kan kans ky ltd mar md mich minn mo mon mont neb nev nov oct okla
    penn ph.d plc rd rt sep sept seq sq sr sys tel tenn thu thurs tue tues univ va vt wed wis wisc wyo"""
_ALSO_WORDS = "ark az del ill la mass miss ore pa tex wash"
_NUMBERED = "art ca fig figs no nos op pp prop"
_TWO_WORDS = "cannot gonna wanna gotta lemme gimme"
BEFORE_A_NUMBER = _any_word(_NUMBERED)
# Words before which the stop after a single letter was seen to end a sentence.
_OPENERS = """a about according additionally after an as at but earlier he her here however if in it last many more mr.
    ms. now once one other our she since so some such that the their then there these they this we what when while yet
    you"""
OPENS_SENTENCE = _capitalised(_OPENERS)
_LISTS = _TITLES, _SHORT_FORMS, _ALSO_WORDS, _NUMBERED, _TWO_WORDS, _OPENERS, "pte pty mfg mtg"
SPECIAL_WORDS = frozenset(word.removesuffix(".") for words in _LISTS for word in words.split())
"""Any other word of two letters or more is one token, and loses the punctuation after it."""
_FILE_TYPES = _any_word("bmp c doc docx exe gif gz h htm html jpeg jpg mp3 pdf png ppt py tar txt wav x xml zip")

# Rules that can read far and then fail give up after this much, which keeps a text without spaces linear.
_FAR = "{0,200}"
_SPACE = "[ \t\xa0]"
_GAP = "[ \xa0]"
_LETTER = "(?:[A-Za-zé˘\xad]|&[aeiouAEIOU](?:acute|grave|uml);)"
_ALNUM = "[A-Za-zé0-9٣]"
_APOSTROPHE = "(?:['’\x92]|&apos;)"
_ANY_APOSTROPHE = "(?:['’\x92`‘‛\x91]|&apos;)"
_CLITIC = "(?i:[smd]|re|ve|ll)"
_WORD = rf"{_LETTER}(?:{_LETTER}|\d)*+(?:[.!?]{_LETTER}(?:{_LETTER}|\d)*+)*+"
_PART = f"(?:[dDoOlL]{_ANY_APOSTROPHE}{_ALNUM})?{_ALNUM}++"
_COMPOUND = f"{_PART}(?:[-_‐‑]{_PART})*+"
_INITIALS = r"[A-Za-z](?:\.[A-Za-z]){1,100}\."
_DOTTED_COMPOUND = f"[A-Za-z0-9][A-Za-z0-9.,\xad]{_FAR}+(?:-(?:{_INITIALS}|[A-Za-z0-9\xad]++))++"
_FIRM = "[A-Z]++(?:(?:&amp;|[+&])[A-Z]++)++"
_SLASHED_PART = "[A-Za-z0-9]++(?:-[A-Za-z]++){0,2}"
_TAG_NAME = "[A-Za-z][A-Za-z0-9_:.-]*+"
_ATTRIBUTE = f"""{_TAG_NAME}(?: *+= *+(?:"[^"]{_FAR}+"|'[^']{_FAR}+'))?"""
_TAG = f"<(?:[!?][A-Za-z-][^>]{_FAR}+|{_TAG_NAME}(?: ++{_ATTRIBUTE})*+ *+/?|/{_TAG_NAME}) *+>"
_NOT_IN_ADDRESS = ' \t"<>|()'
_PATH = f"(?:/[^{_NOT_IN_ADDRESS}]+[^{_NOT_IN_ADDRESS}.!?{{}},-])?"
_MAILBOX = f"[^{_NOT_IN_ADDRESS}\xa0{{}}"
_EYE = "[-^x=~<>']"


def _one_token(token: str) -> str:
    return token.replace(" ", "\xa0").replace("(", "-lrb-").replace(")", "-rrb-")


def _plain_quotes(token: str) -> str:
    return "".join(_QUOTES.get(character, character) for character in token.replace("&apos;", "'"))


def _without_soft_hyphens(token: str) -> str:
    return token.replace("\xad", "")


def _respelt(token: str) -> str:
    return _RESPELT.get(token.lower(), token)


class Rule(NamedTuple):
    pattern: str
    spell: Callable[[str], str] = str


RULES = [
    # cannot, gonna, 'tis
    Rule("(?i:(can(?=not)|gon(?=na)|wan(?=na)|got(?=ta)|lem(?=me)|gim(?=me))(?:not|..))"),
    Rule("(?i:('t)(?:is|was))"),
    Rule(_TAG, lambda tag: tag.replace(" ", "\xa0")),
    # Words, and the clitics that come off them: man 's, do n't.
    Rule(f"({_WORD}){_APOSTROPHE}{_CLITIC}", _without_soft_hyphens),
    Rule(f"([A-Za-z\xad]*[A-MO-Za-mo-z])[nN]{_ANY_APOSTROPHE}[tT]", _without_soft_hyphens),
    Rule(_WORD, _without_soft_hyphens),
    Rule(f"'{_CLITIC}(?![A-Za-z])|(?:[’\x92]|&apos;){_CLITIC}|[nN]{_ANY_APOSTROPHE}[tT]", _plain_quotes),
    # Words that keep an apostrophe.
    Rule(rf"{_APOSTROPHE}(?i:n{_APOSTROPHE}|em|till?|cause|[2-9]0s|\d\d(?={_SPACE}))|'[nN](?={_SPACE})|’[nN]"),
    Rule(f"{_any_word('dunkin somethin ol l d j')}{_APOSTROPHE}"),
    Rule(f"([yY]{_APOSTROPHE})[A-Za-zé]"),
    Rule(f"[A-HJ-XZn]{_ANY_APOSTROPHE}[A-Za-zé]{{2,}}"),
    Rule(f"[A-Za-zé]+[aeiouyAEIOUY]{_ANY_APOSTROPHE}[aeiouA-Z][A-Za-zé]*"),
    Rule(_any_word("c'mon e'er li'l s'mores ev'ry nat'l cont'd. o'o c'est nor'easter")),
    # Addresses and handles.
    Rule(f"(?i:https?)://[^{_NOT_IN_ADDRESS}{{}}]+[^{_NOT_IN_ADDRESS}.!?{{}},-]"),
    Rule(rf"(?i:www)\.(?:[^{_NOT_IN_ADDRESS}.!?{{}},]{{1,200}}+\.){{1,20}}[A-Za-z]{{2,4}}{_PATH}"),
    Rule(rf"(?:[^{_NOT_IN_ADDRESS}`'!{{}}$,-_]{{1,200}}+\.){{1,20}}(?i:com|net|org|edu){_PATH}"),
    Rule(rf"<?[A-Za-z0-9]{_MAILBOX}]{_FAR}@(?:{_MAILBOX}.]++\.)*{_MAILBOX}.]++>?"),
    Rule(f"@[A-Za-z_][A-Za-z_0-9]*|#{_LETTER}+"),
    # Numbers.
    Rule(r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}"),
    Rule("[-+]?(?:\\d*+(?:[.:,\xad]\\d++)++|\\d++)", _without_soft_hyphens),
    Rule(f"[⁺⁻₊₋]?(?:[{_SUPERSCRIPTS}]+|[{_SUBSCRIPTS}]+)"),
    Rule("(?:\\d{1,4}[- \xa0])?\\d{1,4}(?:\\\\?/|⁄)\\d{1,4}", _one_token),
    Rule(
        rf"(?:\(\d{{2,3}}\){_GAP}?|\+{{0,2}}(?:\d{{2,4}}(?:-|{_GAP}))?\d{{2,4}}(?:-|{_GAP}))"
        rf"\d{{3,4}}(?:-|{_GAP})?\d{{3,5}}",
        _one_token,
    ),
    # Full stops that stay. After some abbreviations, one more letter does not make a longer word: CT.A.
    Rule(rf"((?:{_any_word(_SHORT_FORMS)}|{_capitalised(_ALSO_WORDS)}|[Pp]t[ey])\.)(?s:..)"),
    Rule(rf"(?:{_any_word(_TITLES)}|[Mm][ft]g)\."),
    Rule(rf"([A-Za-z])\.{_SPACE}++(?:{OPENS_SENTENCE}|{_TAG}){_SPACE}"),
    Rule(rf"{_INITIALS}|[A-Za-z]\."),
    Rule(rf"({BEFORE_A_NUMBER}\.){_SPACE}?\d"),
    *(Rule(rf"({word}\.)[,;:]", _without_soft_hyphens) for word in (_WORD, _COMPOUND, _DOTTED_COMPOUND, _FIRM)),
    Rule(rf"((?:{_ALNUM}++\.){{1,20}}{_FILE_TYPES})(?:{_SPACE}|[.?!,])"),
    # Compounds.
    Rule(_COMPOUND),
    Rule(_DOTTED_COMPOUND, _without_soft_hyphens),
    Rule(rf"{_SLASHED_PART}(?:\\?/{_SLASHED_PART}){{1,2}}"),
    Rule(_FIRM, lambda firm: firm.replace("&amp;", "&")),
    Rule(rf"(?i:-[lr][rsc]b-|pro-|anti-|c\+\+|[cf]#|s&p-500|(?:non|sino)-u\.s(?={_SPACE}))|[A-Z]+\$"),
    # Faces.
    Rule(r"([<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]])[^A-Za-z0-9]", _one_token),
    Rule(rf"{_EYE}_{_EYE}|\({_EYE}[-_.]?{_EYE}\)", _one_token),
    # Punctuation and symbols.
    Rule(rf"\.{{3,}}|\.(?:{_GAP}\.){{2,4}}", lambda dots: "..."),
    Rule("-+", lambda dashes: "--" if len(dashes) < 5 else dashes),
    Rule(r"[?!]+|\*+|(?:\\\*){1,3}|@+|#+|_+|<<|>>|''|&#\d+;"),
    Rule(f"[{''.join(_QUOTES)}]{{1,2}}", _plain_quotes),
    Rule("|".join([*(f"(?i:{re.escape(mark)})" for mark in _RESPELT), "[!-~§⁄⁺⁻₊₋]"]), _respelt),
]
