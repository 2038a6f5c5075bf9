"""Any name as text that LaTeX sets without a package."""

import re
import unicodedata

_SPECIAL = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "\N{MINUS SIGN}": "$-$",
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
}
_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi
    chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega""".split()
for _name in _GREEK:
    _case = "SMALL" if _name.islower() else "CAPITAL"
    _SPECIAL[unicodedata.lookup(f"GREEK {_case} LETTER {_name.replace('ambda', 'amda')}")] = f"$\\{_name}$"

# What pdfLaTeX's default font encoding has beyond ASCII: these, and Latin letters with these accents.
_SET_AS_IT_IS = "ßæÆœŒøØłŁı±×÷°µ²³·§†‡–—‘’“”…→←↑↓"
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_LAST_LATIN = "\u017f"


def escaped(text: str) -> str:
    """A character that would stop pdfLaTeX is written as its code point."""
    spelt = "".join(map(_escaped, unicodedata.normalize("NFC", text)))
    return re.sub(r"([-'])(?=\1)", r"\1{}", spelt)  # A pair would become a dash or a quotation mark.


def _escaped(character: str) -> str:
    if character in _SPECIAL:
        return _SPECIAL[character]
    has_accent = character <= _LAST_LATIN and unicodedata.normalize("NFD", character)[-1] in _ACCENTS
    if character.isascii() or character in _SET_AS_IT_IS or has_accent:
        return character
    return f"{{[U+{ord(character):04X}]}}"
