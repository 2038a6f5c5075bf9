"""Tables and columns in memory. pandas and Polars are known by their attributes, so that neither is imported."""

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.errors import InputError
from scorefleet.inputs.formats.arrow import ArrowTableReader
from scorefleet.inputs.formats.objects import ObjectReader
from scorefleet.inputs.formats.reader import Batch, Cells, Reader
from scorefleet.inputs.plan import UNNAMED


def memory_reader(given: Any, name: str) -> Reader:
    if isinstance(given, pa.Table | pa.RecordBatch):
        return ArrowTableReader(pa.table(given), name)
    if hasattr(given, "columns"):
        return FrameReader(given, name)
    if isinstance(given, Set | bytes) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        raise InputError(
            f"{name} is of type {type(given).__name__}. Give a path, a list of texts, a column or a table."
        )
    cells = given if isinstance(given, Mapping | pa.ChunkedArray) else _cells(given)
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return ArrowTableReader(pa.Table.from_arrays([cells], [UNNAMED]), name)
    return ObjectReader(cells, name)


class FrameReader(Reader):
    def __init__(self, frame: Any, name: str) -> None:
        super().__init__(name)
        levels = getattr(getattr(frame, "index", None), "names", ())
        has_named_index = any(level and level not in frame.columns for level in levels)
        self._frame = frame.reset_index() if has_named_index else frame

    def names(self) -> list[str]:
        return list(map(str, self._frame.columns))

    def batches(self, wanted: list[str], start: int, stop: int) -> Iterator[Batch]:
        keys = {str(key): key for key in self._frame.columns}
        yield [_cells(self._frame[keys[name]]) for name in wanted]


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
