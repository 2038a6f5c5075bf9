"""Opens a file, a folder of parts or an object in memory as a sheet."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.columns import TEXT
from scorefleet.errors import InputError
from scorefleet.inputs.cells import Place, labels
from scorefleet.inputs.files import File, locate
from scorefleet.inputs.formats.arrow import read_arrow, read_parquet
from scorefleet.inputs.formats.csv import read_csv
from scorefleet.inputs.formats.json import read_json, read_json_lines
from scorefleet.inputs.formats.lines import read_lines
from scorefleet.inputs.objects import from_object
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.paths import PathName
from scorefleet.inputs.sheet import BARE, Cells, Sheet, bare


def open_file(file: File, options: ReadOptions, any_header: bool = False) -> Sheet:
    parts = file.parts()
    first = _open_part(parts[0], options, any_header)

    def batches(wanted: list[str]) -> Iterator[Sequence[Cells]]:
        for part in parts:
            sheet = first if part is parts[0] else _open_part(part, options, any_header)
            if not set(wanted) <= set(sheet.names):
                raise InputError(f"{part.name} lacks columns of {parts[0].name}. Move it out of the folder.")
            with part.reading():
                yield from _read_ahead(sheet.batches(wanted))

    return Sheet(first.names, batches, first.metadata)


def _read_ahead(batches: Iterable[Sequence[Cells]]) -> Iterator[Sequence[Cells]]:
    """Parses the next batch while the caller checks and copies this one."""
    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(next, rest := iter(batches), None)
        while (batch := following.result()) is not None:
            following = pool.submit(next, rest, None)
            yield batch


def _open_part(file: File, options: ReadOptions, any_header: bool) -> Sheet:
    form = file.format or options.input_format or "text"
    if form in ("parquet", "arrow"):
        with file.reading():
            return read_parquet(file) if form == "parquet" else read_arrow(file)
    text = file.text(options.encoding)
    if not len(text):
        raise InputError(f"{file.name} is empty. Give at least one row.")
    if form in ("csv", "tsv"):
        return read_csv(text, file.name, options, "," if form == "csv" else "\t", any_header)
    return {"text": read_lines, "json": read_json, "jsonl": read_json_lines}[form](text, file.name, options)


def open_memory(given: Any, name: str, options: ReadOptions) -> Sheet:
    """pandas and Polars are known by their attributes, so that neither is imported."""
    if isinstance(given, pa.Table | pa.RecordBatch):
        table = pa.table(given)
        return Sheet(table.column_names, lambda wanted: (batch.columns for batch in table.select(wanted).to_batches()))
    if hasattr(given, "columns"):
        if any(level and level not in given.columns for level in getattr(getattr(given, "index", 0), "names", ())):
            given = given.reset_index()
        keys = {str(key): key for key in given.columns}
        return Sheet(list(map(str, given.columns)), lambda wanted: [[_cells(given[keys[key]]) for key in wanted]])
    if isinstance(given, pa.ChunkedArray):
        return bare(given.chunks)
    if isinstance(given, Set | bytes) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        raise InputError(
            f"{name} is of type {type(given).__name__}. Give a path, a list of texts, a column or a table."
        )
    cells = given if isinstance(given, Mapping) else _cells(given)
    return bare([cells]) if isinstance(cells, pa.Array) else from_object(cells, name, options)


def _cells(column: Any) -> Cells:
    if isinstance(column, pa.Array | list | tuple):
        return column
    if isinstance(column, np.ndarray):
        return column.tolist()
    if hasattr(column, "__arrow_c_stream__"):
        try:
            chunks = pa.chunked_array(column)
            return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        except (pa.ArrowException, UnicodeError):
            pass  # A pandas column of mixed objects: the checks of Python values will name the row.
    return list(column)


def read_table(path: PathName, options: ReadOptions | None = None) -> pa.Table:
    """Every column of a file as text, under its own name. A null is an empty text, and a CSV file has a header."""
    file = locate(path, "a table")
    sheet = open_file(file, options or ReadOptions(), any_header=True)
    names = list(dict.fromkeys(sheet.names))
    schema, batches, rows = pa.schema(("text" if name == BARE else name, TEXT) for name in names), [], 0
    for batch in sheet.batches(names):
        batches.append(pa.record_batch([labels(cells, Place(file.name, None, rows)) for cells in batch], schema))
        rows += len(batch[0])
    return pa.Table.from_batches(batches, schema)
