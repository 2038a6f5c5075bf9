"""Dotted paths into cells that hold lists and objects."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.inputs.names import is_safe_to_show

LISTS = (list, tuple, np.ndarray)
_DEEPEST = 16


def python_values(cells: pa.Array | Sequence[Any]) -> Sequence[Any]:
    return cells.to_pylist() if isinstance(cells, pa.Array) else cells


def follow(value: Any, steps: Sequence[str], apart: bool = False) -> Any:
    """What is at the end of the path, or None. A `*` joins its texts, or with `apart` the first one lists them."""
    for place, step in enumerate(steps):
        if step != "*":
            value = _child(value, step)
        elif isinstance(value, (Mapping, *LISTS)):
            found = [follow(item, steps[place + 1 :]) for item in _items(value)]
            return found if apart else _joined(found)
    return value


def _items(value: Any) -> Any:
    return value.values() if isinstance(value, Mapping) else value


def _child(value: Any, step: str) -> Any:
    if isinstance(value, Mapping):
        return value.get(step)
    if isinstance(value, LISTS) and re.fullmatch(r"-?[0-9]{1,9}", step) and -len(value) <= int(step) < len(value):
        return value[int(step)]
    return None


def _joined(items: list[Any]) -> Any:
    """An item that is no text is returned as it is, to be refused with its row."""
    items = [item for item in items if item is not None]
    for item in items:
        if not isinstance(item, str):
            return item
    return " ".join(item for item in items if item.strip()) if items else None


def longest_text(value: Any, depth: int = 0) -> str:
    if isinstance(value, str):
        return value
    if depth == _DEEPEST or not isinstance(value, (Mapping, *LISTS)):
        return ""
    return max((longest_text(item, depth + 1) for item in _items(value)), key=len, default="")


def path_to_text(value: Any) -> list[str] | None:
    """The steps to a cell's longest text, for a message. None if it has none, or if a key could be report text."""
    steps: list[str] = []
    if not longest_text(value):
        return None
    while not isinstance(value, str):
        if not isinstance(value, Mapping):
            is_chat = isinstance(value[-1], Mapping) and "role" in value[-1] and bool(longest_text(value[-1]))
            if is_chat or (steps[-1:] == ["choices"] and longest_text(value[0])):
                steps.append("-1" if is_chat else "0")
                value = value[int(steps[-1])]
                continue
            value = dict(enumerate(value))
        key = max(value, key=lambda key: len(longest_text(value[key])))
        is_numbered = all(str(key).isdecimal() for key in value)
        if not is_numbered and not (re.fullmatch(r"[a-z_]+", str(key)) and is_safe_to_show(key)):
            return None
        steps.append("*" if is_numbered else key)
        value = value[key]
    return steps
