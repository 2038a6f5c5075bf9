"""A file's text in blocks of whole lines, which bound what a reader holds at once."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from scorefleet.columns import column_of
from scorefleet.errors import InputError
from scorefleet.inputs import spill
from scorefleet_kernels.lexical.texts import Texts

MAX_CHARACTERS = 100_000
"""The longest text."""
LONGEST_LINE_BYTES = 32 << 20
"""Far above the longest text, since a row may hold an image too."""
BLOCK_BYTES = 16 << 20
_LINE_END = re.compile(rb"\n")


def too_long(name: str, line: int) -> InputError:
    return InputError(f"{name}, line {line}, is too long. Cut each text to {MAX_CHARACTERS:,} characters or fewer.")


def as_one_text(data: np.ndarray | memoryview) -> pa.Array:
    return column_of(Texts(np.asarray(data), np.array([0, len(data)], np.int64)))


def line_at(text: memoryview, position: int) -> int:
    starts = range(0, position, BLOCK_BYTES)
    return 1 + sum(bytes(text[start : min(start + BLOCK_BYTES, position)]).count(b"\n") for start in starts)


def line_end(text: memoryview, position: int) -> int:
    """Where the line at this position ends, after its LF."""
    found = _LINE_END.search(text, position)
    return found.end() if found else len(text)


def line_blocks(text: memoryview, size: int | None = None) -> Iterator[tuple[int, memoryview]]:
    """Runs of whole lines, each with its position."""
    start = 0
    while start < len(text):
        end = line_end(text, start + (size or BLOCK_BYTES))
        yield start, text[start:end]
        spill.release(text)
        start = end


def line_spans(text: memoryview) -> list[tuple[int, int]]:
    return [(start, start + len(block)) for start, block in line_blocks(text)]


def arrow_stream(block: memoryview) -> pa.BufferReader:
    """A copy that Arrow owns. A thread of Arrow's that lets go of Python's memory at exit aborts the process."""
    buffer = pa.allocate_buffer(len(block))
    np.frombuffer(buffer, np.uint8)[:] = block
    return pa.BufferReader(buffer)


def head(text: memoryview) -> str:
    """Enough whole lines to tell the layout by."""
    return next((str(block, "utf-8") for _, block in line_blocks(text, 1 << 16)), "")
