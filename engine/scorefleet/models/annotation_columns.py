"""Annotations' Arrow columns from NumPy arrays and back, without copies."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of, mask_of


def vector_column(matrix: np.ndarray) -> pa.FixedSizeListArray:
    """A row of the matrix for each text, in the matrix's own type. `columns.matrix_of` reads it."""
    return pa.FixedSizeListArray.from_arrays(arrow_of(matrix), matrix.shape[1])


def flags_of(column: pa.ChunkedArray) -> np.ndarray:
    return mask_of(_whole(column))


def record_lists(bounds: np.ndarray, **fields: np.ndarray | pa.Array) -> pa.ListArray:
    """List i has the records from `bounds[i]` up to `bounds[i + 1]`."""
    arrays = [arrow_of(values) if isinstance(values, np.ndarray) else values for values in fields.values()]
    return pa.ListArray.from_arrays(arrow_of(bounds.astype(np.int32)), pa.StructArray.from_arrays(arrays, list(fields)))


class Records(NamedTuple):
    """The records of all a column's lists, end to end."""

    bounds: np.ndarray
    fields: dict[str, np.ndarray]

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Records":
        lists = _whole(column)
        offsets = np.from_dlpack(lists.offsets).astype(np.int64)
        records = lists.flatten()
        fields = {field.name: np.from_dlpack(records.field(field.name)) for field in records.type}
        return cls(offsets - offsets[0], fields)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
