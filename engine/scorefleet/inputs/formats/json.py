"""JSON and JSON Lines."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from scorefleet.columns import TEXT
from scorefleet.errors import InputError
from scorefleet.inputs import blocks, spill
from scorefleet.inputs.blocks import Text, arrow_stream, too_large_json
from scorefleet.inputs.formats.objects import ObjectReader, keys_of
from scorefleet.inputs.formats.reader import Batch, Counted, TextReader
from scorefleet.inputs.names import shown_id
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.plan import UNNAMED, Layout

_DEEPEST_TYPE = 16
_ARROW_TYPES = {str: TEXT, float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
_PLAIN_TYPES = {*_ARROW_TYPES.values(), pa.list_(TEXT)}
"""Those in which Arrow's reading of a value is Python's. It would put an object's keys in another order."""


class _RepeatedKeyError(Exception):
    """Python's parser would keep the last value of the two."""


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise _RepeatedKeyError(key)
            seen.add(key)
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, strict=False)


def _problem(error: Exception) -> str:
    if isinstance(error, _RepeatedKeyError):
        return f"has the key {shown_id(error.args[0]) or 'of an id or field'} twice. Keep one of the two."
    reason = ""
    if isinstance(error, json.JSONDecodeError):  # The parser's reasons are fixed phrases.
        reason = f" ({error.msg.removesuffix(' at')}, column {error.colno})"
    return f"is not valid JSON{reason}. Write it again with a JSON library, and check that it is not cut short."


class JsonReader(ObjectReader):
    def __init__(self, text: Text) -> None:
        name = text.name
        if len(text) > blocks.LARGEST_JSON_BYTES:
            raise too_large_json(name)
        content = str(text.block(0, len(text)), "utf-8")
        text.close()
        try:
            value = _DECODER.decode(content)
        except (ValueError, RecursionError, _RepeatedKeyError) as error:
            line = f", line {error.lineno}," if isinstance(error, json.JSONDecodeError) else ""
            raise InputError(f"{name}{line} {_problem(error)}") from None
        super().__init__(value, name)


class JsonLinesReader(TextReader):
    """Arrow parses the blocks whose rows are like the first ones, and Python any other."""

    def __init__(self, text: Text) -> None:
        super().__init__(text)
        sample: list[Any] = next(filter(None, (self._values(*span) for span in text.spans(blocks.HEAD_BYTES))), [])
        records = [record for record in sample if isinstance(record, dict)]
        self._has_records = bool(records)
        self._types = _field_types(records)
        self._parsed: dict[int, pa.Table] = {}
        """By their start, the blocks of a small file, which the search for names has parsed already."""

    def find_layout(self, options: ReadOptions, roles: Sequence[str]) -> Layout:
        return {"shape": "records" if self._has_records else "texts"}

    def close(self) -> None:
        super().close()
        self._parsed.clear()

    def names(self) -> list[str]:
        if self.layout["shape"] == "texts":
            return [UNNAMED]
        self.counted()
        return list(self._types)

    def may_have(self, rows: int) -> bool:
        return self.layout["shape"] == "records" or super().may_have(rows)

    def counted(self) -> list[Counted]:
        return super().counted() if self.layout["shape"] == "texts" else self._searched

    @cached_property
    def _searched(self) -> list[Counted]:
        """Looks through every row for fields that the first ones lack, which counts them too."""
        counted = []
        rows_before = 0
        for start, stop in self.partitions():
            table = self._table(start, stop, self._types, other_fields="error")
            if table is None:
                records = self._values(start, stop)
                late = [key for key in keys_of(records, self.name, rows_before) if key not in self._types]
                self._types |= {key: _type_of([record.get(key) for record in records]) for key in late}
            elif len(self._text) <= spill.THRESHOLD_BYTES:
                self._parsed[start] = table
            rows = len(records if table is None else table)
            counted.append(Counted(start, stop, rows))
            rows_before += rows
        return counted

    def batches(self, wanted: list[str], start: int, stop: int) -> Iterator[Batch]:
        if self.layout["shape"] == "texts":
            yield [self._values(start, stop)]
            return
        types = {key: self._types.get(key, TEXT) for key in wanted}
        table = None
        if set(types.values()) <= _PLAIN_TYPES:
            table = self._parsed.get(start)
            if table is None or not set(wanted) <= set(table.column_names):
                table = self._table(start, stop, types, other_fields="ignore")
        if table is None:
            records = self._values(start, stop)
            yield [[record.get(key) for record in records] for key in wanted]
        else:
            yield from (batch.columns for batch in table.select(wanted).to_batches())

    def _table(self, start: int, stop: int, types: dict[str, pa.DataType], other_fields: str) -> pa.Table | None:
        """Arrow's reading, unless a row needs a closer look: it is odd, or has a field of another type."""
        block = self._text.block(start, stop)
        data = np.asarray(block)
        firsts = data[np.flatnonzero(data[:-1] == ord("\n")) + 1]
        if data[0] != ord("{") or not np.isin(firsts, list(b"{\r\n")).all():  # Arrow can crash on a line `null`.
            return None
        try:
            schema = pa.schema(types.items())
            options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=other_fields)
            return pyarrow.json.read_json(arrow_stream(block), pyarrow.json.ReadOptions(self.use_threads), options)
        except (pa.ArrowException, UnicodeError):
            return None

    def _values(self, start: int, stop: int) -> list[Any]:
        values = []
        for number, line in enumerate(str(self._text.block(start, stop), "utf-8").split("\n")):
            line = line.lstrip("\ufeff").strip()
            if not line:
                continue
            try:
                values.append(_DECODER.decode(line))
            except (ValueError, RecursionError, _RepeatedKeyError) as error:
                if re.search(r"\}\r\{", line):
                    raise InputError(f"{self.name} ends its lines with CR alone. Save it with LF or CRLF.") from None
                place = f"{self.name}, line {self._text.line_at(start) + number}"
                raise InputError(f"{place}, {_problem(error)} JSON Lines has one value a line.") from None
        return values


def _field_types(records: list[dict[str, Any]], depth: int = 0) -> dict[str, pa.DataType]:
    fields = defaultdict(list)
    for record in records:
        for key, value in record.items():
            fields[key].append(value)
    return {key: _type_of(values, depth) for key, values in fields.items()}


def _type_of(values: list[Any], depth: int = 0) -> pa.DataType:
    """A guess, which only speed depends on: Arrow refuses a block that does not fit it."""
    kinds = set(map(type, values)) - {type(None)}
    if depth < _DEEPEST_TYPE and kinds == {list}:
        return pa.list_(_type_of(list(chain.from_iterable(filter(None, values))), depth + 1))
    if depth < _DEEPEST_TYPE and kinds == {dict}:
        fields = _field_types(list(filter(None, values)), depth + 1)
        return pa.struct([(key, kind) for key, kind in fields.items() if key.isprintable()])
    return next((arrow_type for kind, arrow_type in _ARROW_TYPES.items() if kind in kinds), TEXT)
