"""Arrow columns as the kernels read them. Text is always `large_string`, without nulls.

`pa.array` and `pa.scalar` import pandas, which is a fifth of a small job, so the usual paths convert here.
"""

import numpy as np
import pyarrow as pa

from scorefleet_kernels.lexical.texts import Texts, lower

TEXT = pa.large_string()
TEXT_LISTS = pa.large_list(TEXT)


def _offsets(column: pa.Array, buffer: pa.Buffer) -> np.ndarray:
    return np.frombuffer(buffer, np.int64, len(column) + 1, 8 * column.offset)


def bounds_of(column: pa.Array) -> np.ndarray:
    """Where each list starts in `column.flatten()`, or each text in its bytes, and where the last one ends."""
    offsets = _offsets(column, column.buffers()[1])
    return offsets - offsets[0]


def texts_of(column: pa.Array) -> Texts:
    """A text column's own bytes, not copied."""
    _, offset_buffer, data_buffer = column.buffers()
    offsets = _offsets(column, offset_buffer)
    first = offsets.item(0)
    data = np.frombuffer(data_buffer or b"", np.uint8, offsets.item(-1) - first, first)
    if first:
        offsets = offsets - first
    # Numba would compile each kernel a second time for writable arrays.
    data.setflags(write=False)
    offsets.setflags(write=False)
    return Texts(data, offsets)


def column_of(texts: Texts) -> pa.Array:
    return pa.Array.from_buffers(TEXT, len(texts.offsets) - 1, [None, *map(pa.py_buffer, (texts.offsets, texts.data))])


def scalar_of(text: str) -> pa.Scalar:
    return column_of(Texts.of_strings([text]))[0]


def arrow_of(values: np.ndarray) -> pa.Array:
    """Numbers or flags."""
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, [None, pa.py_buffer(data)])


def mask_of(flags: pa.BooleanArray) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(flags.buffers()[1], np.uint8), bitorder="little")
    return bits[flags.offset : flags.offset + len(flags)].view(np.bool_)


def lowercased(column: pa.Array) -> pa.Array:
    """As `str.lower`, which Arrow's own function is not."""
    return column_of(lower(texts_of(column)))


def matrix_column(matrix: np.ndarray) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(arrow_of(np.ascontiguousarray(matrix, np.float64)), matrix.shape[1])


def matrix_of(column: pa.ChunkedArray) -> np.ndarray:
    lists = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return np.from_dlpack(lists.flatten()).reshape(len(lists), -1)
