"""An open input: a file, a folder of parts or an object in memory, as named columns."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property
from itertools import chain
from typing import Any

from scorefleet.errors import InputError
from scorefleet.inputs.blocks import Text
from scorefleet.inputs.files import File, locate
from scorefleet.inputs.formats.arrow import arrow_reader
from scorefleet.inputs.formats.csv import CsvReader
from scorefleet.inputs.formats.json import JsonLinesReader, JsonReader
from scorefleet.inputs.formats.lines import LinesReader
from scorefleet.inputs.formats.memory import memory_reader
from scorefleet.inputs.formats.reader import Batch, Counted, Reader
from scorefleet.inputs.options import Location, ReadOptions
from scorefleet.inputs.paths import is_path
from scorefleet.inputs.plan import Layout, Partition, Plan

_DELIMITERS = {"csv": ",", "tsv": "\t"}
_FOOTERS_AT_ONCE = 16


class Table:
    """One part is open at a time, however many there are."""

    def __init__(self, name: str, path: str | None, form: str, encoding: str, parts: dict[str, File]) -> None:
        self.name = name
        """What messages call it."""
        self.path = path
        self.format = form
        self.encoding = encoding
        self.layout: Layout = {}
        self._parts = parts
        self._open: dict[str, Reader] = {}
        self._closed: dict[str, Reader] = {}
        """A reader of a file in place is small when closed, and remembers what it has found."""

    @classmethod
    def find(cls, given: Any, name: str, options: ReadOptions, roles: Sequence[str]) -> "Table":
        """Opens an input, and decides its format and its layout. `name` is for one in memory."""
        if not is_path(given):
            table = cls(name, None, "memory", options.encoding, {})
            return table._laid_out("", memory_reader(given, name), options, roles)
        file = locate(given, name)
        parts = file.parts()
        part, first = next(iter(parts.items()))
        form = first.format or options.input_format or "text"
        text = None
        if form in ("json", "jsonl") and not file.is_folder:
            text = Text(first, options.encoding, form)
            form = text.true_format()
        table = cls(file.name, file.address, form, options.encoding, parts)
        return table._laid_out(part, open_reader(first, form, options.encoding, text), options, roles)

    def _laid_out(self, part: str, reader: Reader, options: ReadOptions, roles: Sequence[str]) -> "Table":
        self.layout = reader.layout = reader.find_layout(options, roles)
        self._open = {part: reader}
        return self

    @classmethod
    def of(cls, plan: Plan) -> "Table":
        """Opens an input again, as its plan says."""
        file = locate(Location(str(plan.path)), "an input")
        table = cls(file.name, file.address, plan.format, plan.encoding, file.parts())
        table.layout = plan.layout
        return table

    def _new_reader(self, part: str) -> Reader:
        reader = open_reader(self._parts[part], self.format, self.encoding)
        reader.layout = self.layout
        return reader

    def _reader(self, part: str) -> Reader:
        if part not in self._open:
            for other, reader in self._open.items():
                self._put_away(other, reader)
            self._open = {part: self._closed.get(part) or self._new_reader(part)}
        return self._open[part]

    def _put_away(self, part: str, reader: Reader) -> None:
        reader.close()
        if reader.fingerprint:
            self._closed[part] = reader

    def _readers(self) -> Iterator[tuple[str, Reader]]:
        if self.format == "parquet":
            self._read_footers()
        return ((part, self._reader(part)) for part in self._parts or [""])

    def _read_footers(self) -> None:
        """Many at once, since each is a wait on a remote file system."""
        known = self._open.keys() | self._closed.keys()
        unread = [part for part, file in self._parts.items() if part not in known and file.is_read_in_place]
        with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
            list(pool.map(lambda part: self._put_away(part, self._new_reader(part)), unread))

    @cached_property
    def names_by_part(self) -> dict[str, list[str]]:
        return {part: reader.names() for part, reader in self._readers()}

    @cached_property
    def names(self) -> list[str]:
        """The columns of all parts. A name that a part has twice is here twice."""
        first, *others = self.names_by_part.values()
        return first + [name for name in dict.fromkeys(chain.from_iterable(others)) if name not in first]

    @cached_property
    def partitions(self) -> tuple[Partition, ...]:
        return tuple(Partition(part, *span) for part, reader in self._readers() for span in reader.partitions())

    def counted(self, fewest_rows: int) -> Iterator[tuple[str, str, list[Counted]]]:
        """Each part's name, fingerprint and partitions. Nothing unless another process could read all in place."""
        if not all(file.is_read_in_place and not file.needs_password for file in self._parts.values()):
            return
        if not all(reader.fingerprint for _, reader in self._readers()):
            return
        for part, reader in self._readers():
            if len(self._parts) > 1 or reader.may_have(fewest_rows):
                with self._parts[part].reading():
                    yield part, reader.fingerprint, reader.counted()

    def metadata(self) -> dict[str, str]:
        return next(self._readers())[1].metadata()

    def may_hold_text(self, column: str) -> bool:
        part = next(part for part, names in self.names_by_part.items() if column in names)
        return self._reader(part).may_hold_text(column)

    def batches(self, wanted: list[str], partitions: Sequence[Partition]) -> Iterator[Batch]:
        for part, start, stop in partitions:
            with self._parts[part].reading() if self._parts else nullcontext():
                reader = self._reader(part)
                yield from (batch for batch in reader.batches(wanted, start, stop) if len(batch[0]))
                reader.check_unchanged()


def open_reader(file: File, form: str, encoding: str, text: Text | None = None) -> Reader:
    if form == "parquet":
        from scorefleet.inputs.formats.parquet import ParquetReader

        with file.reading():
            return ParquetReader(file)
    if form == "arrow":
        with file.reading():
            return arrow_reader(file)
    if form == "excel":
        from scorefleet.inputs.formats.excel import ExcelReader

        return ExcelReader(file)
    if text is None:
        text = Text(file, encoding, form)
    if not len(text):
        raise InputError(f"{file.name} is empty. Give at least one row.")
    if form in _DELIMITERS:
        return CsvReader(text, _DELIMITERS[form])
    if form == "text":
        return LinesReader(text)
    return JsonReader(text) if form == "json" else JsonLinesReader(text)
