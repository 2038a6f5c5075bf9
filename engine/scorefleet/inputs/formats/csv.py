"""CSV and TSV. Every cell is text: `007` keeps its zeros, and `NA` is a word."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scorefleet.columns import TEXT, mask_of, scalar_of
from scorefleet.errors import InputError
from scorefleet.inputs import blocks
from scorefleet.inputs.arrays import blank, take
from scorefleet.inputs.blocks import Text, arrow_stream, too_long
from scorefleet.inputs.formats import header
from scorefleet.inputs.formats.header import Row
from scorefleet.inputs.formats.lines import lines_of, start_with_ids
from scorefleet.inputs.formats.reader import Batch, TextReader
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.plan import Layout
from scorefleet_kernels.csv_quotes import check_quotes

_DELIMITERS = ",;\t|"
_PARSE_BYTES = 2 << 20


def csv_layout(delimiter: str, header_line: int, options: ReadOptions) -> Layout:
    """`header_line` is 0 where there is no header."""
    return {"delimiter": delimiter, "header_line": header_line, "quotes": not options.literal_quotes}


class CsvReader(TextReader):
    def __init__(self, text: Text, usual_delimiter: str) -> None:
        super().__init__(text)
        self._usual_delimiter = usual_delimiter
        self._first_lines = _lines(text.head())

    def find_layout(self, options: ReadOptions, roles: Sequence[str]) -> Layout:
        """The delimiter is the one that gives the best header."""
        delimiters = list(options.delimiter or dict.fromkeys(self._usual_delimiter + _DELIMITERS))
        rows = {mark: self._first_rows(mark, not options.literal_quotes) for mark in delimiters}
        headers = {mark: header.known_header(rows[mark], options) for mark in delimiters}
        known = {mark: found for mark, found in headers.items() if found}
        if known:
            best = max(known, key=lambda mark: known[mark].rank)
            if header.accepts(known[best], self.name, options):
                return csv_layout(best, known[best].row.line, options)
        delimiter = delimiters[0]
        first = header.first_filled(rows[delimiter])
        if not roles:
            return csv_layout(delimiter, first.line, options)
        if len(first.cells) == 1 and not options.plain_lines:
            texts = [row.cells[0] for row in rows[delimiter] if row.cells]
            other = next((mark for mark in _DELIMITERS if mark != delimiter and start_with_ids(texts, mark)), None)
            if other and not header.numbered_columns(options, len(header.first_filled(rows.get(other, [])).cells)):
                raise header.several_columns(self.name, first.line, roles)
            delimiter = other or delimiter
        header.check_headerless(rows[delimiter], self.name, options, roles)
        return csv_layout(delimiter, 0, options)

    def _first_rows(self, delimiter: str, quotes: bool) -> list[Row]:
        return list(islice(_rows(self._first_lines, delimiter, quotes), header.WITHIN_ROWS))

    @cached_property
    def _names(self) -> list[str]:
        rows = self._first_rows(self.layout["delimiter"], self.layout["quotes"])
        for row in rows:
            if row.line == self.layout["header_line"]:
                return row.names
        return header.names_without_header(len(header.first_filled(rows).cells))

    @cached_property
    def _is_padded(self) -> bool:
        """Whether a space follows each delimiter of the header, and so belongs to no cell."""
        if not self.layout["header_line"] or len(self._names) == 1:
            return False
        line = self._first_lines[self.layout["header_line"] - 1]
        return line.count(self.layout["delimiter"] + " ") == len(self._names) - 1

    def names(self) -> list[str]:
        return self._names

    def partitions(self) -> list[tuple[int, int]]:
        return self._partitions

    @cached_property
    def _partitions(self) -> list[tuple[int, int]]:
        start = len("".join(self._first_lines[: self.layout["header_line"]]).encode())
        found = []
        while start < len(self._text):
            stop = self._text.line_end(start + blocks.BLOCK_BYTES)
            if self.layout["quotes"]:
                stop = self._past_quotes(start, stop)
            found.append((start, stop))
            start = stop
        return found

    def _past_quotes(self, start: int, stop: int) -> int:
        """Checks the quotes of some lines, and returns where their last row ends.

        Arrow reads on past a quote that is never closed, and drops the quotes of `"No" change`, both silently.
        """
        delimiter = ord(self.layout["delimiter"])
        beyond = blocks.HEAD_BYTES
        while True:
            end = self._text.line_end(stop + beyond)
            data = np.asarray(self._text.block(start, end))
            place, is_sound = check_quotes(data, 0, stop - start, delimiter, blocks.LONGEST_LINE_BYTES)
            if is_sound:
                start += place
                if start <= stop:
                    return stop
                stop = self._text.line_end(start)  # A field went on past the last line.
            elif end < len(self._text) and beyond < blocks.LONGEST_LINE_BYTES:
                beyond = blocks.LONGEST_LINE_BYTES  # The field may close further on.
            else:
                raise InputError(
                    f"{self.name}, line {self._text.line_at(start + place)}, has a quotation mark that does not "
                    "enclose a whole field: it is never closed, or has text or a space beside it. Write the file "
                    "with a CSV library, or give --literal-quotes if no field is quoted."
                )

    def batches(self, wanted: list[str], start: int, stop: int) -> Iterator[Batch]:
        for columns in self._parse(start, stop):
            if self._is_padded:
                columns = [pc.ascii_ltrim(column, " ") for column in columns]
            if self.layout["header_line"]:
                self._check_one_header(columns)
            filled_rows = None
            if len(columns) > 1 and blank(columns[0]).any():
                filled_rows = np.flatnonzero(~reduce(np.logical_and, map(blank, columns)))
            absent = pa.nulls(len(columns[0]), TEXT)
            chosen = (columns[self._names.index(name)] if name in self._names else absent for name in wanted)
            yield [take(column, filled_rows) for column in chosen]

    def _parse(self, start: int, stop: int) -> list[list[pa.Array]]:
        width = len(self._names)
        block = self._text.block(start, stop)
        delimiter = self.layout["delimiter"]
        if width == 1 and re.search(b"\n", block) and not re.search(f'["{re.escape(delimiter)}]'.encode(), block):
            return [[lines_of(block)]]  # Arrow would also end a row at a CR within a line.
        places = list(map(str, range(width)))
        try:
            table = pyarrow.csv.read_csv(
                arrow_stream(block),
                pyarrow.csv.ReadOptions(column_names=places, block_size=_PARSE_BYTES, use_threads=self.use_threads),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char=self.layout["quotes"] and '"',
                    newlines_in_values=True,
                    ignore_empty_lines=width > 1,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, TEXT), check_utf8=False),
            )
        except pa.ArrowInvalid:
            pass
        else:
            return [batch.columns for batch in table.to_batches()]
        rows = self._even_rows(start, stop)
        return [[pa.array([row[place] for row in rows], TEXT) for place in range(width)]]

    def _even_rows(self, start: int, stop: int) -> list[list[str]]:
        """For a block that Arrow refuses. A blank row of any width is an empty row."""
        lines = _lines(str(self._text.block(start, stop), "utf-8"))
        width = len(self._names)
        rows = []
        last_line = 0
        for row in _rows(lines, self.layout["delimiter"], self.layout["quotes"]):
            if row.filled and len(row.cells) != width:
                fix = "Quote the texts that hold the delimiter or a line break, and remove lines that are not rows."
                if width == 1:
                    fix += " If each line is one text, give the file the suffix .txt."
                place = f"{self.name}, line {self._text.line_at(start) - 1 + row.line}"
                raise InputError(f"{place}, has {len(row.cells)} fields in place of {width}. {fix}")
            rows.append(row.cells if len(row.cells) == width else [""] * width)
            last_line = row.line
        if last_line < len(lines):
            raise too_long(self.name, self._text.line_at(start) + last_line)
        return rows

    def _check_one_header(self, columns: list[pa.Array]) -> None:
        same = np.ones(len(columns[0]), np.bool_)
        for column, name in zip(columns, self._names, strict=True):
            if not same.any():
                return
            same &= mask_of(pc.equal(column, scalar_of(name)))
        if same.any():
            raise header.repeated(self.name)


def _lines(text: str) -> list[str]:
    return list(io.StringIO(text, newline=""))


def _rows(lines: list[str], delimiter: str, quotes: bool) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE)
    try:
        for cells in reader:
            yield Row(reader.line_num, cells)
    except csv.Error:  # A field is past the csv module's limit, which is above ours.
        return
