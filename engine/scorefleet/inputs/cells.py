"""From cells of any type to text columns without nulls."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import TEXT, bounds_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import filled, is_valid, lists_of, take
from scorefleet.inputs.blocks import MAX_CHARACTERS
from scorefleet.inputs.formats.reader import Cells
from scorefleet.inputs.names import is_safe_to_show, spelled
from scorefleet.inputs.nested import LISTS, path_to_text, python_values
from scorefleet.inputs.plan import UNNAMED, Column
from scorefleet_kernels.ragged import bounds_from

_ARROW_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray, pa.ListViewArray, pa.LargeListViewArray)
_STRINGS = {TEXT, pa.string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()}
_NOT_UNICODE = "is not valid Unicode. Write it again as UTF-8."


class Place(NamedTuple):
    """Where some cells are, for messages."""

    name: str
    role: str
    cells: Cells
    """The column as it was read, before any path was followed."""
    column: Column = (UNNAMED,)
    start: int = 0
    bounds: np.ndarray | None = None
    """Where each row starts, if the cells are the items of lists."""

    def _row(self, cell: int) -> int:
        return cell if self.bounds is None else int(self.bounds.searchsorted(cell, "right")) - 1

    def error(self, cell: int, problem: str) -> InputError:
        column = f", column {spelled(self.column)}" if is_safe_to_show(self.column[0]) else ""
        return InputError(f"{self.name}{column}, row {self.start + self._row(cell) + 1}, {problem}")

    def not_text(self, cell: int, kind: str) -> InputError:
        fix = self.path_advice(cell) or "Give strings, or name another column."
        return self.error(cell, f"holds {kind} where text belongs. {fix}")

    def path_advice(self, cell: int) -> str | None:
        """The option that reaches the text inside a cell."""
        value = self.cells[self._row(cell)]
        steps = path_to_text(value.as_py() if isinstance(value, pa.Scalar) else value)
        name = self.column[0]
        is_reachable = steps and (steps[0] == "*" if name == UNNAMED else is_safe_to_show(name))
        if not steps or not is_reachable or self.role not in ("prediction", "reference", "source", "candidates"):
            return None
        if self.role == "candidates":
            steps = ["*" if step == "0" else step for step in steps]
            return f"Name the texts inside it, as with --prediction-column '{spelled((name, *steps))}'."
        option = f"--{self.role}-column '{spelled((name, *steps))}'"
        if "*" not in steps:
            return f"Name the text inside it, as with {option}."
        several = " Add --several-references if each item is a reference." if self.role == "reference" else ""
        return f"If it is one text in sentences or tokens, join them with {option}.{several}"


def texts(cells: Cells, place: Place) -> pa.Array:
    """A text a row, or a list of texts a row. Nulls and NaN are empty."""
    column = _from_arrow(cells, place) if isinstance(cells, pa.Array) else _from_python(cells, place)
    if column.type == TEXT and column.get_total_buffer_size() > MAX_CHARACTERS:
        for cell in np.flatnonzero(np.diff(bounds_of(column)) > MAX_CHARACTERS).tolist():
            size = pc.utf8_length(column[cell]).as_py()
            if size > MAX_CHARACTERS:
                raise place.error(cell, f"has {size:,} characters. Cut it to {MAX_CHARACTERS:,} or fewer.")
    return column


def single_texts(cells: Cells, place: Place) -> pa.Array:
    """A text a row. A list of one text is that text."""
    column = texts(cells, place)
    if column.type == TEXT:
        return column
    bounds = bounds_of(column)
    sizes = np.diff(bounds)
    if sizes.max(initial=0) > 1:
        row = int((sizes > 1).argmax())
        problem = f"holds a list of {sizes[row]} texts, and only references can be several."
        raise place.error(row, f"{problem} {place.path_advice(row) or 'Give one string.'}")
    return take(column.flatten(), None if sizes.all() else np.where(sizes, bounds[:-1], -1))


def lists_of_texts(cells: Cells, place: Place) -> pa.LargeListArray:
    """A list a row, in which a null keeps its place as an empty text. A null in place of a list is an empty list."""
    if isinstance(cells, _ARROW_LISTS):
        return texts(cells, place)
    rows = [() if _is_null(value) else value for value in python_values(cells)]
    for row, value in enumerate(rows):
        if not isinstance(value, LISTS):
            fix = place.path_advice(row) or "Give each row a list, or name another column with --prediction-column."
            raise place.error(row, f"holds {_described(value)} where a list of candidates belongs. {fix}")
    return _lists([text for row in rows for text in row], list(map(len, rows)), place)


def labels(cells: Cells, place: Place) -> pa.Array:
    """Ids and the like."""
    if isinstance(cells, pa.Array):
        if cells.type in _STRINGS:
            return _from_arrow(cells, place)
        if pa.types.is_integer(cells.type):
            return filled(cells.cast(TEXT))
        cells = cells.to_pylist()
    return _from_python([_label(value, place, cell) for cell, value in enumerate(cells)], place)


def _label(value: Any, place: Place, cell: int) -> str:
    if isinstance(value, (dict, *LISTS)) or _is_cell_error(value):
        raise place.not_text(cell, _described(value))
    return label_of(value)


def label_of(value: Any) -> str:
    """A whole number is its digits, even as the float that pandas or Excel makes of it."""
    if _is_null(value):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def is_one_string(cell: Any) -> bool:
    cell = cell.as_py() if isinstance(cell, pa.Scalar) else cell
    if isinstance(cell, LISTS) and len(cell) == 1:
        cell = cell[0]
    return isinstance(cell, str)


def _is_cell_error(value: Any) -> bool:
    return type(value).__name__ == "CellError"


def _described(value: Any) -> str:
    if _is_cell_error(value):
        return "a formula's error"
    return "a path" if isinstance(value, os.PathLike) else f"a value of type {type(value).__name__}"


def _is_null(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or (isinstance(value, float) and value != value)


def _from_arrow(cells: pa.Array, place: Place) -> pa.Array:
    if cells.type in _STRINGS:
        if cells.type != TEXT:
            cells = cells.cast(pa.large_binary()).view(TEXT)
        column = filled(cells)
        if not is_valid(column):
            raise place.error(next(n for n in range(len(column)) if not is_valid(column[n : n + 1])), _NOT_UNICODE)
        return column
    if isinstance(cells, pa.DictionaryArray):
        values = cells.dictionary.cast(TEXT) if cells.dictionary.type == pa.string_view() else cells.dictionary
        return _from_arrow(values.take(cells.indices), place)
    if isinstance(cells, _ARROW_LISTS) and place.bounds is None:
        sizes = pc.list_value_length(cells)
        return _lists(cells.flatten(), np.from_dlpack(sizes.fill_null(0) if sizes.null_count else sizes), place)
    cell = pc.index(cells.is_null(nan_is_null=True), False).as_py()
    if cell >= 0:
        raise place.not_text(cell, "a nested value" if cells.type.num_fields else f"a value of type {cells.type}")
    return filled(pa.nulls(len(cells), TEXT))


def _from_python(cells: Sequence[Any], place: Place) -> pa.Array:
    if not (len(cells) and isinstance(cells[0], LISTS)):
        try:
            return filled(pa.array(cells, TEXT))
        except (pa.ArrowException, UnicodeError, TypeError):
            pass
    if place.bounds is None and any(isinstance(value, LISTS) for value in cells):
        rows = [value if isinstance(value, LISTS) else (value,) for value in cells]
        return _lists([text for row in rows for text in row], list(map(len, rows)), place)
    for cell, value in enumerate(cells):
        if isinstance(value, str):
            try:
                value.encode()
            except UnicodeError:
                raise place.error(cell, _NOT_UNICODE) from None
        elif not _is_null(value):
            raise place.not_text(cell, _described(value))
    return pa.array([value if isinstance(value, str) else "" for value in cells], TEXT)


def _lists(items: Cells, sizes: Any, place: Place) -> pa.LargeListArray:
    bounds = bounds_from(sizes)
    return lists_of(texts(items, place._replace(bounds=bounds)), bounds)
