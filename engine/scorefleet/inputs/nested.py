"""Dotted paths into cells that hold lists and objects."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import arrow_of, mask_of
from scorefleet.inputs.names import is_safe_to_show

LISTS = (list, tuple, np.ndarray)
_DEEPEST = 16


def python_values(cells: pa.Array | Sequence[Any]) -> Sequence[Any]:
    return cells.to_pylist() if isinstance(cells, pa.Array) else cells


def at_path(cells: pa.Array | Sequence[Any], steps: Sequence[str], apart: bool = False) -> pa.Array | Sequence[Any]:
    """What `follow` gives for each cell. Arrow takes the first steps, so that few cells become Python's objects."""
    if not steps:
        return cells
    while steps and isinstance(cells, pa.Array) and (children := _children(cells, steps[0])) is not None:
        cells = children
        steps = steps[1:]
    if not steps and isinstance(cells, pa.StringArray | pa.LargeStringArray):
        return cells
    return [follow(cell, steps, apart) for cell in python_values(cells)]


def _children(cells: pa.Array, step: str) -> pa.Array | None:
    """None unless the step is a field of structs, or a place in lists."""
    if isinstance(cells, pa.StructArray) and step != "*" and cells.type.get_field_index(step) >= 0:
        return pc.struct_field(cells, [cells.type.get_field_index(step)])
    place = _place(step)
    if place is None or type(cells) not in (pa.ListArray, pa.LargeListArray):
        return None
    bounds = np.from_dlpack(cells.offsets.cast(pa.int64()))
    wanted = place + (bounds[1:] if place < 0 else bounds[:-1])
    is_there = (bounds[:-1] <= wanted) & (wanted < bounds[1:]) & mask_of(cells.is_valid())
    return cells.values.take(pc.if_else(arrow_of(is_there), arrow_of(wanted), pa.nulls(len(cells), pa.int64())))


def follow(value: Any, steps: Sequence[str], apart: bool = False) -> Any:
    """What is at the end of the path, or None. A `*` joins its texts, or with `apart` the first one lists them."""
    for place, step in enumerate(steps):
        if step != "*":
            value = value.get(step) if type(value) is dict else _child(value, step)  # The test for a Mapping is slow.
        elif isinstance(value, (*LISTS, Mapping)):
            rest = steps[place + 1 :]
            found = [follow(item, rest) for item in _items(value)]
            return found if apart else _joined(found)
    return value


def _items(value: Any) -> Any:
    return value if isinstance(value, LISTS) else value.values()


def _child(value: Any, step: str) -> Any:
    if isinstance(value, LISTS):
        place = _place(step)
        return value[place] if place is not None and -len(value) <= place < len(value) else None
    return value.get(step) if isinstance(value, Mapping) else None


@lru_cache
def _place(step: str) -> int | None:
    return int(step) if re.fullmatch(r"-?[0-9]{1,9}", step) else None


def _joined(items: list[Any]) -> Any:
    """An item that is no text is returned as it is, to be refused with its row."""
    items = [item for item in items if item is not None]
    for item in items:
        if not isinstance(item, str):
            return item
    return " ".join(filter(str.strip, items)) if items else None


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
