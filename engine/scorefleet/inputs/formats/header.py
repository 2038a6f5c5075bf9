"""Which row of a CSV file or a worksheet is its header, if any is."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from scorefleet.errors import InputError
from scorefleet.inputs.names import column_number, is_known, named_columns
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.plan import UNNAMED

log = logging.getLogger(__name__)
WITHIN_ROWS = 20
_LONGEST_NAME_WORDS = 4


class Row(NamedTuple):
    line: int
    """The number of its last line, from 1."""
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def names(self) -> list[str]:
        return [cell.strip().strip('"') for cell in self.cells]


class Header(NamedTuple):
    row: Row
    known: int
    """How many of its names are known."""
    has_title: bool

    @property
    def rank(self) -> tuple[int, bool, int]:
        return self.known, self.row.filled > 1, -self.row.line


def known_header(rows: Sequence[Row], options: ReadOptions) -> Header | None:
    """The first row with the most known names. One name is enough if the rows above are narrower, as a title is."""
    found = []
    widest_above = 0
    for row in rows:
        known = _count_known(row.names, options)
        if known and (known > 1 or widest_above < row.filled or len(row.cells) == 1):
            found.append(Header(row, known, widest_above > 0))
        widest_above = max(widest_above, row.filled)
    return max(found, key=lambda header: header.rank, default=None)


def _count_known(names: list[str], options: ReadOptions) -> int:
    """`--id-column 1` means the first column and not a cell `1`, unless the cells count as pandas' names do."""
    digits = [name for name in names if name]
    is_counting = digits == list(map(str, range(len(digits))))
    return sum(is_known(name, options) for name in digits if is_counting or not column_number(name, len(names)))


def accepts(header: Header, name: str, options: ReadOptions) -> bool:
    """Above a single column, a title cannot be told from a text."""
    if header.has_title and len(header.row.cells) == 1:
        if options.plain_lines:
            return False
        raise InputError(
            f"{name}, line {header.row.line}, looks like a header, with text above it. "
            "Remove the lines above it, or give --plain-lines if each is a text."
        )
    if header.has_title:
        log.info("%s: the header is line %d, and the lines above it are left out.", name, header.row.line)
    return True


def first_filled(rows: Sequence[Row]) -> Row:
    return next((row for row in rows if row.filled), Row(0, [""]))


def numbered_columns(options: ReadOptions, width: int) -> list[int]:
    numbers = (column_number(wanted, width) for wanted in named_columns(options))
    return [number for number in numbers if number]


def check_headerless(rows: Sequence[Row], name: str, options: ReadOptions, roles: Sequence[str]) -> None:
    """Refuses a file with no known header, unless its first row is clearly a row and its columns are clear."""
    first = first_filled(rows)
    width = len(first.cells)
    numbers = numbered_columns(options, width) if width > 1 else [1]
    if not numbers:
        raise several_columns(name, first.line, roles)
    if options.plain_lines:
        return
    flags = " and ".join(f"--{role}-column" for role in roles) if width > 1 else f"--{roles[0]}-column"
    below = [row.cells for row in rows if row.line > first.line and len(row.cells) == width]
    if any(_may_be_name(first.cells[number - 1], [row[number - 1] for row in below]) for number in numbers):
        raise InputError(
            f"{name}, line {first.line}, is unlike the lines below it, and may be a header or a text. "
            f"If it is a header, give its name with {flags}. If it is a text, give --plain-lines."
        )


def repeated(name: str) -> InputError:
    return InputError(f"{name} repeats its header among the rows, as joined files do. Remove the repeats.")


def several_columns(name: str, line: int, roles: Sequence[str]) -> InputError:
    flags = " and ".join(f"--{role}-column" for role in roles)
    return InputError(
        f"{name} has several columns, and line {line} names none that is known. Give {flags}, and --id-column if it "
        "has ids: each takes a name from the header, or without one a number from 1. "
        "If each line is one text, give the file the suffix .txt."
    )


def _may_be_name(cell: str, below: list[str]) -> bool:
    """A few bare words, above sentences."""
    words = len(cell.split())
    if words > _LONGEST_NAME_WORDS or not re.fullmatch(r"\w[\w ()/:-]*", cell.strip(), re.ASCII):
        return False
    if words == 1:
        return 2 * sum(" " in text for text in below) > len(below)
    sentences = sum(text.rstrip().endswith((".", "!", "?")) or len(text.split()) > 2 * words for text in below)
    return 2 * sentences > len(below)


def names_without_header(width: int) -> list[str]:
    return [UNNAMED] if width == 1 else [str(number) for number in range(1, width + 1)]
