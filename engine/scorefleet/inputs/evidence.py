"""What the cells of a whole input say about its columns, where names alone do not settle them."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import TEXT, column_of
from scorefleet.inputs.arrays import filled
from scorefleet.inputs.formats.reader import Cells
from scorefleet.inputs.nested import follow, longest_text, python_values
from scorefleet.inputs.plan import Column
from scorefleet.inputs.table import Table
from scorefleet_kernels.lexical.texts import Texts

# Three words, or a run of a script that is written without spaces.
_PROSE = r"\pL\S*\s+(\S+\s+)*\S*\pL\S*\s+(\S+\s+)*\S*\pL|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{6}"
_LEAST_SHARE_OF_PROSE = 0.1


def _as_text(cells: Cells) -> pa.Array:
    """The longest text in each cell, whatever else it holds."""
    if isinstance(cells, pa.Array) and cells.type in (TEXT, pa.string()):
        return filled(cells.cast(TEXT))
    texts = [longest_text(cell).encode(errors="replace").decode() for cell in python_values(cells)]
    return column_of(Texts.of_strings(texts))


def _texts(table: Table, names: list[str]) -> Iterator[list[pa.Array]]:
    return (list(map(_as_text, batch)) for batch in table.batches(names, table.partitions))


def holding_prose(table: Table, names: Sequence[str]) -> list[str]:
    """Those of these columns that could be reports."""
    names = [name for name in dict.fromkeys(names) if table.may_hold_text(name)]
    if not names:
        return []
    rows = 0
    counts = np.zeros(len(names), np.int64)
    for batch in _texts(table, names):
        rows += len(batch[0])
        counts += [pc.match_substring_regex(texts, _PROSE).true_count for texts in batch]
    return [name for name, count in zip(names, counts, strict=True) if count > _LEAST_SHARE_OF_PROSE * rows]


def are_parts_of(table: Table, sections: list[str], whole: str) -> bool:
    """Whether most rows' whole text has one of their sections in it, letter case and punctuation aside."""
    rows = inside = 0
    for batch in _texts(table, [whole, *sections]):
        for text, *parts in zip(*(texts.to_pylist() for texts in batch), strict=True):
            parts = [part for part in parts if part.strip()]
            rows += bool(parts)
            inside += any(part in text or _letters(part) in _letters(text) for part in parts)
    return 2 * inside >= rows


def _letters(text: str) -> str:
    return re.sub(r"[\W\d_]+", "", text).casefold()


def is_ever_filled(table: Table, column: Column) -> bool:
    name, *steps = column
    batches = table.batches([name], table.partitions)
    return any(follow(cell, steps) is not None for (cells,) in batches for cell in python_values(cells))


def first_renamed_row(table: Table, names: list[str]) -> int | None:
    """Where no row has two of these fields, they are one under several names. Returns the first row with another."""
    having = []
    for batch in table.batches(names, table.partitions):
        having.append(np.array([[cell is not None for cell in python_values(cells)] for cells in batch]))
        if having[-1].sum(axis=0).max() > 1:
            return None
    others = np.concatenate(having, axis=1)[1:].any(axis=0) if having else np.zeros(0, np.bool_)
    return int(others.argmax()) if others.any() and not others.all() else None
