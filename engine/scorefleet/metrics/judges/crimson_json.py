"""Reads a judge's JSON, mending the slips that crimson-score 0.2.2 mends, in its order and with its results."""

import json
import re
from contextlib import suppress
from typing import Any

_CURLY_QUOTES = str.maketrans({"“": '\\"', "”": '\\"', "‘": "\\'", "’": "\\'"})
_MOST_INNER_QUOTES = 50
_QUOTE_REACH = 5
"""How far before the place of an error its cause is looked for."""


def read_json(answer: str) -> Any:
    """Raises ValueError if no repair is enough."""
    text = answer.translate(_CURLY_QUOTES)
    text = re.sub(r'\[""\s*:\s*\[', "[", text)  # A list that was begun as an object.
    text = re.sub(r'([\]}"0-9]\s*,\s*|\{\s*)([A-Za-z_][A-Za-z0-9_]*")', r'\1"\2', text)  # A key's opening quote.
    escaped = re.sub(r'\\(?=[^"\\/bfnrtu]|\Z)', r"\\\\", text)
    for attempt in (text, _without_lone_keys(text), escaped):
        with suppress(json.JSONDecodeError):
            return _parse(attempt)
    with suppress(ValueError):
        return _parse_with_inner_quotes(text)
    return _parse_with_inner_quotes(escaped)


def _parse(text: str) -> Any:
    """A repeated key keeps its first value."""
    return json.loads(text, object_pairs_hook=lambda pairs: dict(pairs) | dict(reversed(pairs)))


def _without_lone_keys(text: str) -> str:
    text = re.sub(r',\s*"[^"]*"\s*(?=[,}])', "", text)
    return re.sub(r'\{\s*"[^"]*"\s*,\s*(?=")', "{", text)


def _parse_with_inner_quotes(text: str) -> Any:
    """Escapes, one at a time, the quotation marks that end a string too soon."""
    for _ in range(_MOST_INNER_QUOTES):
        try:
            return _parse(text)
        except json.JSONDecodeError as error:
            near = range(max(0, error.pos - _QUOTE_REACH), error.pos + 1)
            place = max(place for place in near if _is_inner_quote(text, place))  # Or ValueError.
            text = f"{text[:place]}\\{text[place:]}"
    raise ValueError("too many quotation marks")


def _is_inner_quote(text: str, place: int) -> bool:
    before = text[:place]
    after = text[place + 1 :]
    if not text.startswith('"', place) or before.endswith(("\\", ":", "[", "{")) or after.startswith((":", "]", "}")):
        return False
    if before.endswith(","):
        return not (before[:-1].endswith(('"', "]", "}")) or before[-2:-1].isdigit())
    if after.startswith(","):
        return not (after[1:].startswith(('"', "[", "{")) or after[1:2].isdigit())
    return True
