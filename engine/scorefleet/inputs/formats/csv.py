"""CSV and TSV. Every cell is text: `007` keeps its zeros, and `NA` is a word."""

import csv
import io
import logging
import re
from collections.abc import Iterator
from functools import reduce
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scorefleet.columns import TEXT, mask_of, scalar_of
from scorefleet.errors import InputError
from scorefleet.inputs import blocks
from scorefleet.inputs.arrays import blank, take
from scorefleet.inputs.blocks import arrow_stream, head, line_at, line_end
from scorefleet.inputs.cells import MAX_CHARACTERS
from scorefleet.inputs.formats.lines import lines_of, start_with_ids
from scorefleet.inputs.names import is_known
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.sheet import BARE, Sheet

log = logging.getLogger(__name__)
_HEADER_WITHIN_ROWS = 20
_PARSE_BYTES = 2 << 20
_QUOTE = re.compile(b'"')


class _Layout(NamedTuple):
    delimiter: str
    names: list[str]
    lines: int
    """How many lines come before the first row."""


def read_csv(text: memoryview, name: str, options: ReadOptions, usual: str, any_header: bool) -> Sheet:
    """`usual` is the delimiter that the suffix implies. With `any_header`, a header need have no known name."""
    lines = list(io.StringIO(head(text), newline=""))
    layout = _known_header(lines, name, options, usual) or _unknown_header(lines, name, options, usual, any_header)
    start = len("".join(lines[: layout.lines]).encode())
    padded = layout.lines > 0 and lines[layout.lines - 1].count(layout.delimiter + " ") == len(layout.names) - 1 > 0

    def batches(wanted: list[str]) -> Iterator[list[pa.Array]]:
        spans = _row_blocks(text, start, name, layout.delimiter, not options.literal_quotes)
        for columns in (columns for span in spans for columns in _parse(text, span, name, layout, options)):
            if padded:
                columns = [pc.ascii_ltrim(column, " ") for column in columns]
            if layout.names != [BARE]:
                _check_one_header(columns, name, layout.names)
            rows = None
            if len(columns) > 1 and blank(columns[0]).any():
                rows = np.flatnonzero(~reduce(np.logical_and, map(blank, columns)))
            yield [take(columns[layout.names.index(column)], rows) for column in wanted]

    return Sheet(layout.names, batches)


def _rows(lines: list[str], delimiter: str, options: ReadOptions) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its last line."""
    reader = csv.reader(lines, delimiter=delimiter, quoting=csv.QUOTE_NONE if options.literal_quotes else 0)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error:  # A field is past the csv module's limit, which is above ours.
        return


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _known_header(lines: list[str], name: str, options: ReadOptions, usual: str) -> _Layout | None:
    """The first row with the most known names. One name is enough if the rows above are narrower, as a title is."""
    found = []
    for delimiter in options.delimiter or dict.fromkeys(usual + ",;\t|"):
        above = 0
        for line, row in islice(_rows(lines, delimiter, options), _HEADER_WITHIN_ROWS):
            names = [cell.strip().strip('"') for cell in row]
            known = sum(is_known(cell, options) for cell in names if cell)
            if known and (known > 1 or above < _filled(row) or len(row) == 1):
                found.append(((known, _filled(row) > 1, -line), _Layout(delimiter, names, line), above))
            above = max(above, _filled(row))
    if not found:
        return None
    _, layout, above = max(found, key=lambda candidate: candidate[0])
    if above and len(layout.names) == 1:
        if options.plain_lines:
            return None
        raise InputError(
            f"{name}, line {layout.lines}, looks like a header, with text above it. "
            "Remove the lines above it, or give --plain-lines if each is a text."
        )
    if above:
        log.info("%s: the header is line %d, and the lines above it are left out.", name, layout.lines)
    return layout


def _unknown_header(lines: list[str], name: str, options: ReadOptions, usual: str, any_header: bool) -> _Layout:
    delimiter = options.delimiter or usual
    rows = list(islice(_rows(lines, delimiter, options), _HEADER_WITHIN_ROWS))
    line, first = next(((line, row) for line, row in rows if _filled(row)), (0, [""]))
    if any_header:
        return _Layout(delimiter, [cell.strip() for cell in first], line)
    texts = [row[0] for _, row in rows if row]
    if len(first) > 1 or (not options.plain_lines and start_with_ids(texts, ";\t|,".replace(delimiter, ""))):
        raise InputError(
            f"{name} has several columns, and line {line} names none that is known. Add a header such as "
            "id,prediction, or name the columns with --id-column and --prediction-column or --reference-column. "
            "If each line is one text, give the file the suffix .txt."
        )
    sentences = sum(" " in text for text in texts)
    if not options.plain_lines and re.fullmatch(r"[\w-]+", first[0], re.ASCII) and 2 * sentences >= len(texts):
        raise InputError(
            f"{name}, line {line}, is one word, which may be a header or a text. If it is a header, name it with "
            "--prediction-column or --reference-column. If it is a text, give --plain-lines."
        )
    return _Layout(delimiter, [BARE], 0)


def _row_blocks(text: memoryview, start: int, name: str, delimiter: str, quotes: bool) -> Iterator[slice]:
    """Runs of whole rows, with their quotes checked.

    Arrow reads on past a quote that is never closed, and drops the quotes of `"No" change`, both silently.
    """
    mark = re.escape(delimiter)
    inside = rf"[^{mark}\r\n]"
    quoted, literal = rf'(?<!{inside})"[^"]*+(?:""[^"]*+)*"(?!{inside})', rf'(?<={inside})(?<!{mark} )"'
    sound = re.compile(rf'(?:[^"]*+(?:{quoted}|{literal})){{1,256}}'.encode())
    while start < len(text):
        at, end = start, line_end(text, start + blocks.BLOCK_BYTES)
        while quotes and (quote := _QUOTE.search(text, at, end)):
            # Only a field that goes on past the end of the block needs the second look.
            if not (
                found := sound.match(text, quote.start(), end) or re.compile(quoted.encode()).match(text, quote.start())
            ):
                raise InputError(
                    f"{name}, line {line_at(text, quote.start())}, has a quotation mark that does not enclose a whole "
                    "field: it is never closed, or has text or a space beside it. Write the file with a CSV library, "
                    "or give --literal-quotes if no field is quoted."
                )
            at = found.end()
            end = end if at <= end else line_end(text, at)
        yield slice(start, end)
        start = end


def _parse(text: memoryview, span: slice, name: str, layout: _Layout, options: ReadOptions) -> list[list[pa.Array]]:
    width, block = len(layout.names), text[span]
    if width == 1 and re.search(b"\n", block) and not re.search(f'["{re.escape(layout.delimiter)}]'.encode(), block):
        return [[lines] for lines in lines_of(block)]  # Arrow would also end a row at a CR within a line.
    places = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            arrow_stream(block),
            pyarrow.csv.ReadOptions(column_names=places, block_size=_PARSE_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                quote_char=not options.literal_quotes and '"',
                newlines_in_values=True,
                ignore_empty_lines=width > 1,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, TEXT), check_utf8=False),
        )
    except pa.ArrowInvalid:
        pass
    else:
        return [batch.columns for batch in table.to_batches()]
    rows = _even_rows(str(block, "utf-8"), line_at(text, span.start), name, layout, options)
    return [[pa.array([row[place] for row in rows], TEXT) for place in range(width)]]


def _even_rows(block: str, first: int, name: str, layout: _Layout, options: ReadOptions) -> list[list[str]]:
    """For a block that Arrow refuses, from line `first` on. A blank row of any width is an empty row."""
    lines, width, rows, line = list(io.StringIO(block, newline="")), len(layout.names), [], 0
    for line, row in _rows(lines, layout.delimiter, options):
        if _filled(row) and len(row) != width:
            fix = "Quote the texts that hold the delimiter or a line break, and remove lines that are not rows."
            fix += " If each line is one text, give the file the suffix .txt." if width == 1 else ""
            raise InputError(f"{name}, line {first + line - 1}, has {len(row)} fields in place of {width}. {fix}")
        rows.append(row if len(row) == width else [""] * width)
    if line < len(lines):
        raise InputError(f"{name}, line {first + line}, is too long. Cut it to {MAX_CHARACTERS:,} characters or fewer.")
    return rows


def _check_one_header(columns: list[pa.Array], name: str, names: list[str]) -> None:
    same = np.ones(len(columns[0]), np.bool_)
    for column, header in zip(columns, names, strict=True):
        if not same.any():
            return
        same &= mask_of(pc.equal(column, scalar_of(header)))
    if same.any():
        raise InputError(f"{name} repeats its header among the rows, as joined files do. Remove the repeats.")
