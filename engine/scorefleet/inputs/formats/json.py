"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from scorefleet.columns import TEXT
from scorefleet.errors import InputError
from scorefleet.inputs.blocks import arrow_stream, line_at, line_blocks
from scorefleet.inputs.names import kind_of, shown_id
from scorefleet.inputs.objects import fields_of, from_object, keys_of
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.sheet import BARE, Cells, Sheet

_SAMPLE_BYTES = 1 << 18
_TYPES = {str: TEXT, int: pa.int64(), list: pa.list_(TEXT)}
_SECTION_KEY = rb'(?i)"((?:section_)?%b)"\s*:'


class _RepeatedKeyError(Exception):
    """Python's parser would keep the last value of the two."""


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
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
    # The parser's reasons are fixed phrases.
    reason = (
        f" ({error.msg.removesuffix(' at')}, column {error.colno})" if isinstance(error, json.JSONDecodeError) else ""
    )
    return f"is not valid JSON{reason}. Write it again with a JSON library, and check that it is not cut short."


def read_json(text: memoryview, name: str, options: ReadOptions) -> Sheet:
    if re.match(rb"\s*\{[^\n]*\}\s*\n\s*\{", text):  # Hugging Face writes JSON Lines under this suffix.
        return read_json_lines(text, name, options)
    try:
        value = _DECODER.decode(str(text, "utf-8"))
    except (ValueError, RecursionError, _RepeatedKeyError) as error:
        line = f", line {error.lineno}," if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{name}{line} {_problem(error)}") from None
    return from_object(value, name, options)


def read_json_lines(text: memoryview, name: str, options: ReadOptions) -> Sheet:
    blocks = (_records(text, start, block, name) for start, block in line_blocks(text, _SAMPLE_BYTES))
    sample: list[Any] = next(filter(None, blocks), [])
    names = keys_of(sample, name) if any(isinstance(record, dict) for record in sample) else [BARE]
    names += _late_section(text, names)

    def batches(wanted: list[str]) -> Iterator[Sequence[Cells]]:
        rows, schema = 0, None if names == [BARE] else pa.schema((key, _type_of(key, sample)) for key in wanted)
        for start, block in line_blocks(text):
            if schema and (table := _table(block, schema)):
                yield from (batch.columns for batch in table.to_batches())
                rows += len(table)
            else:
                records = _records(text, start, block, name)
                yield fields_of(records, wanted, name, rows)
                rows += len(records)

    return Sheet(names, batches)


def _late_section(text: memoryview, names: list[str]) -> list[str]:
    """A writer that omits null fields may have only one of the two sections in its first rows."""
    absent = {"findings", "impression"} - set(map(kind_of, names))
    found = re.search(_SECTION_KEY % absent.pop().encode(), text) if len(absent) == 1 else None
    return [found[1].decode()] if found else []


def _type_of(key: str, sample: list[dict[str, Any]]) -> pa.DataType:
    return next((_TYPES[kind] for record in sample if (kind := type(record.get(key))) in _TYPES), TEXT)


def _table(block: memoryview, schema: pa.Schema) -> pa.Table | None:
    """Arrow's reading, unless a row needs a closer look: it is odd, lacks a field, or has a field of another type."""
    data = np.asarray(block)
    firsts = data[np.flatnonzero(data[:-1] == ord("\n")) + 1]
    if data[0] != ord("{") or not np.isin(firsts, list(b"{\r\n")).all():  # Arrow can crash on a line `null`.
        return None
    options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    try:
        table = pyarrow.json.read_json(arrow_stream(block), parse_options=options)
    except pa.ArrowException:
        return None
    expected = (table[key] for key in schema.names if kind_of(key) not in ("findings", "impression", "source"))
    return None if any(column.null_count for column in expected) else table


def _records(text: memoryview, start: int, block: memoryview, name: str) -> list[Any]:
    records = []
    for number, line in enumerate(str(block, "utf-8").split("\n")):
        if line := line.lstrip("\ufeff").strip():
            try:
                records.append(_DECODER.decode(line))
            except (ValueError, RecursionError, _RepeatedKeyError) as error:
                hint = " JSON Lines has one value a line: other JSON takes the suffix .json."
                raise InputError(f"{name}, line {line_at(text, start) + number}, {_problem(error)}{hint}") from None
    return records
