"""Excel and OpenDocument workbooks. Every cell is text, as in CSV."""

import io
import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from scorefleet.errors import InputError
from scorefleet.inputs.cells import label_of
from scorefleet.inputs.files import File
from scorefleet.inputs.formats import header
from scorefleet.inputs.formats.header import Row
from scorefleet.inputs.formats.reader import Batch, Reader
from scorefleet.inputs.names import listed, matching
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.plan import Layout

log = logging.getLogger(__name__)


class ExcelReader(Reader):
    """Its layout is a `sheet`, and the `header_line` in it, which is 0 where there is no header."""

    def __init__(self, file: File) -> None:
        super().__init__(file.name)
        self._file = file
        self._sheets: dict[str, list[list[Any]]] = {}
        try:
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(file.content().data))
        except CalamineError:
            raise file.damaged() from None

    def _rows(self, sheet: str) -> list[list[Any]]:
        if sheet not in self._sheets:
            try:
                found = self._book.get_sheet_by_name(sheet, load_merged_cells=False)
                self._sheets[sheet] = found.to_python(skip_empty_area=False, preserve_errors=True)
            except CalamineError:
                raise self._file.damaged() from None
        return self._sheets[sheet]

    def _first_rows(self, sheet: str) -> list[Row]:
        rows = self._rows(sheet)[: header.WITHIN_ROWS]
        return [Row(line, list(map(label_of, cells))) for line, cells in enumerate(rows, 1)]

    def find_layout(self, options: ReadOptions, roles: Sequence[str]) -> Layout:
        sheet = self._choose_sheet(options)
        rows = self._first_rows(sheet)
        known = header.known_header(rows, options)
        if known and header.accepts(known, self.name, options):
            return {"sheet": sheet, "header_line": known.row.line}
        if not roles:
            return {"sheet": sheet, "header_line": header.first_filled(rows).line}
        header.check_headerless(rows, self.name, options, roles)
        return {"sheet": sheet, "header_line": 0}

    def _choose_sheet(self, options: ReadOptions) -> str:
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        named = matching([sheet.name for sheet in sheets], options.sheet)
        if named:
            return named[0]
        filled = [
            sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible and self._rows(sheet.name)
        ]
        if not filled:
            raise InputError(f"{self.name} is empty. Give at least one row.")
        tables = filled
        if len(filled) > 1:
            tables = [sheet for sheet in filled if header.known_header(self._first_rows(sheet), options)]
        if len(tables) != 1 or options.sheet is not None:
            raise InputError(f"{self.name} has the sheets {listed(filled)}. Choose one with --sheet.")
        if len(filled) > 1:
            log.info("%s: only the sheet %s has a known header, and it is read.", self.name, listed(tables))
        return tables[0]

    @cached_property
    def _names(self) -> list[str]:
        rows = self._first_rows(self.layout["sheet"])
        line = self.layout["header_line"]
        return rows[line - 1].names if line else header.names_without_header(len(rows[0].cells))

    def names(self) -> list[str]:
        return self._names

    def batches(self, wanted: list[str], start: int, stop: int) -> Iterator[Batch]:
        above = self.layout["header_line"]
        rows = self._rows(self.layout["sheet"])[above:]
        if sum(map(bool, self._names)) > 1:
            rows = [cells for cells in rows if any(str(cell).strip() for cell in cells)]
        if above and any(list(map(label_of, cells)) == self._names for cells in rows):
            raise header.repeated(self.name)
        yield [self._column(name, rows) for name in wanted]

    def _column(self, name: str, rows: list[list[Any]]) -> list[Any]:
        if name not in self._names:
            return [None] * len(rows)
        place = self._names.index(name)
        cells = (row[place] for row in rows)
        # An error such as #NAME? stays what it is, so that it is refused where a text or an id belongs.
        return [cell if isinstance(cell, CellError) else label_of(cell) for cell in cells]
