"""Cuts one text into PTB tokens."""

import re

from scorefleet.text.ptb.rules import RULES, shape_of

# pycocoevalcap's list also has four names of brackets. They are in capitals, and so never match.
_DROPPED = frozenset(["", "''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])
_MATCHERS = [re.compile(rule.pattern).match for rule in RULES]
# Most of any text: what no rule joins to a neighbour, or splits.
_PLAIN = re.compile(r"(?:(?!(?i:cannot|[gw][oa]nna|gotta|lemme|gimme))[A-Za-z]++,?[ \t]++|[ \t\xa0\0]++)++")
# The jar would see the next row. Here a word follows that changes nothing.
_AFTER = "\tx"


def _longest_match(shape: str, at: int) -> tuple[int, re.Match[str] | None]:
    """With the place of its rule."""
    winner = 0
    longest = None
    end = at
    for place, match_at in enumerate(_MATCHERS):
        match = match_at(shape, at)
        if match and match.end() > end:
            winner = place
            longest = match
            end = match.end()
    return winner, longest


def ptb_words(text: str) -> str:
    """The tokens, with a space between them. One that had a space in it has U+00A0 there."""
    text = re.sub("[\n\r\v\f\x85\u2028\u2029]", " ", text)
    shape = (text if text.isascii() else "".join(map(shape_of, text))) + _AFTER
    tokens = []
    at = 0
    while at < len(text):
        plain = _PLAIN.match(shape, at)
        if plain:
            tokens += re.findall("[A-Za-z]+", plain[0])
            at = plain.end()
            continue
        rule, match = _longest_match(shape, at)
        if match is None:
            at += 1
            continue
        end = match.end(match.lastindex or 0)
        tokens.append(RULES[rule].spell(text[at:end]))
        at = end
    return " ".join(token.lower() for token in tokens if token not in _DROPPED)
