"""A file's text in blocks of whole lines, which bound what a reader holds at once."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.columns import column_of
from scorefleet.errors import InputError
from scorefleet.inputs import spill
from scorefleet.inputs.arrays import is_valid
from scorefleet.inputs.files import PIECE_BYTES, File, Handle
from scorefleet_kernels.lexical.texts import Texts

MAX_CHARACTERS = 100_000
"""The longest text."""
LONGEST_LINE_BYTES = 32 << 20
"""Far above the longest text, since a row may hold an image too."""
LARGEST_JSON_BYTES = 1 << 30
"""A JSON file is parsed whole, into several times its size."""
BLOCK_BYTES = 16 << 20
HEAD_BYTES = 1 << 16
_LINE_END = re.compile(rb"\n")
# What keeps a line from being endless. A whole JSON file may be one line, so there a string's end counts too.
_CSV_BREAK = re.compile(rb"[\r\n]")
_JSON_BREAK = re.compile(rb'["\n](?<!\\")')


class Text:
    """UTF-8 without a byte-order mark, by the positions of its bytes. Only the last block is kept in memory.

    A plain file is read in place. Any other is first unpacked and decoded into a private copy.
    """

    def __init__(self, file: File, encoding: str, form: str) -> None:
        self.name = file.name
        self._form = form
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        if is_utf8 and file.is_read_in_place:
            self.handle = Handle(file)
        else:
            pieces = file.pieces() if is_utf8 else _decoded(file.pieces(), file.name, encoding)
            self.handle = Handle(file, _spooled(pieces, file.name, form))
        self._mark_bytes = len(codecs.BOM_UTF8) if self.handle.read(0, 3) == codecs.BOM_UTF8 else 0
        self._block_start = 0
        self._block = memoryview(b"")

    def __len__(self) -> int:
        return self.handle.size - self._mark_bytes

    def close(self) -> None:
        self.handle.close()
        self._block = memoryview(b"")

    def unchecked(self, start: int, stop: int) -> memoryview:
        """Any bytes, which may cut a character or not be text at all."""
        return memoryview(self.handle.read(start + self._mark_bytes, stop + self._mark_bytes))

    def block(self, start: int, stop: int) -> memoryview:
        """Whole characters, checked to be text."""
        if start < self._block_start or stop > self._block_start + len(self._block):
            block = self.unchecked(start, stop)
            self.handle.check()
            self._check(block, start)
            self._block_start = start
            self._block = block
        return self._block[start - self._block_start : stop - self._block_start]

    def _check(self, block: memoryview, start: int) -> None:
        if not is_valid(as_one_text(block)):
            list(_decoded([block], self.name, "utf-8", self.line_at(start)))
        data = np.asarray(block)
        if not data.min(initial=1):
            raise InputError(
                f"{self.name}, line {self.line_at(start + int(data.argmin()))}, has a NUL byte, so it is not "
                "plain text. Give --encoding if it is UTF-16, or the suffix of its format if it has another."
            )

    def line_at(self, position: int) -> int:
        """For messages: it reads all that comes before."""
        starts = range(0, position, BLOCK_BYTES)
        return 1 + sum(line_ends(self.unchecked(start, min(start + BLOCK_BYTES, position))) for start in starts)

    def line_end(self, position: int) -> int:
        """Where the line at this position ends, after its LF."""
        size = HEAD_BYTES
        unbroken = 0
        while position < len(self):
            stretch = self.unchecked(position, position + size)
            if found := _LINE_END.search(stretch):
                return position + found.end()
            unbroken = 0 if self._form in ("csv", "tsv") and _CSV_BREAK.search(stretch) else unbroken + len(stretch)
            if unbroken > LONGEST_LINE_BYTES:
                raise too_long(self.name, self.line_at(position))
            position += size
            size = PIECE_BYTES
        return len(self)

    def spans(self, size: int) -> Iterator[tuple[int, int]]:
        """The start and the stop of each run of whole lines of about this size."""
        start = 0
        while start < len(self):
            stop = self.line_end(start + size)
            yield start, stop
            start = stop

    @cached_property
    def partitions(self) -> list[tuple[int, int]]:
        return list(self.spans(BLOCK_BYTES))

    def head(self) -> str:
        """Enough whole lines to tell the layout by."""
        return str(self.block(0, self.line_end(HEAD_BYTES)), "utf-8")

    def true_format(self) -> str:
        start = self.unchecked(0, HEAD_BYTES)
        if not re.match(rb"\s*\S[^\n]*\n\s*\S", start):  # The second line is further on, if there is one.
            start = self.unchecked(0, LONGEST_LINE_BYTES + HEAD_BYTES)
        return _true_format(start, self._form)


def _true_format(start: bytes | memoryview, by_suffix: str) -> str:
    """Hugging Face writes JSON Lines as `.json`, and many scripts dump one array as `.jsonl`."""
    if by_suffix == "json":
        return "jsonl" if re.match(rb"\s*\{[^\n]*\}\s*\n\s*\{", start) else "json"
    if by_suffix != "jsonl":
        return by_suffix
    if re.match(rb"\s*\{\s*?\n", start):
        return "json"
    is_one_array = re.match(rb"\s*\[", start) and not re.match(rb"\s*\[[^\n]*\][^\S\n]*\n\s*\S", start)
    return "json" if is_one_array else "jsonl"


def too_large_json(name: str) -> InputError:
    return InputError(
        f"{name} is one JSON value of more than {LARGEST_JSON_BYTES / 2**30:g} GiB, which cannot be read in parts. "
        "Write it as JSON Lines, a record a line, with the suffix .jsonl."
    )


def too_long(name: str, line: int) -> InputError:
    return InputError(f"{name}, line {line}, is too long. Cut each text to {MAX_CHARACTERS:,} characters or fewer.")


def as_one_text(data: np.ndarray | memoryview) -> pa.Array:
    return column_of(Texts(np.asarray(data), np.array([0, len(data)], np.int64)))


def line_ends(data: memoryview) -> int:
    return int(np.count_nonzero(np.asarray(data) == ord("\n")))


def arrow_stream(block: memoryview) -> pa.BufferReader:
    """A copy that Arrow owns. A thread of Arrow's that lets go of Python's memory at exit aborts the process."""
    buffer = pa.allocate_buffer(len(block))
    np.frombuffer(buffer, np.uint8)[:] = block
    return pa.BufferReader(buffer)


def _spooled(pieces: Iterable[Any], name: str, form: str) -> pa.NativeFile:
    """Stops at an endless line, or in a JSON file that is too large, before the rest of it is unpacked."""
    spool = spill.Spool()
    first = b""
    breaks = _LINE_END
    unbroken = 0
    line = 1
    for piece in pieces:
        data = np.frombuffer(piece, np.uint8)
        if not first:
            first = data.tobytes().removeprefix(codecs.BOM_UTF8)
            breaks = _breaks(form, first)
        unbroken = 0 if breaks.search(data.data) else unbroken + len(data)
        if unbroken > LONGEST_LINE_BYTES:
            raise too_long(name, line)
        line += line_ends(data.data)
        spool.append(data)
        if spool.size > LARGEST_JSON_BYTES and _true_format(first, form) == "json":
            raise too_large_json(name)
    return spool.as_file()


def _breaks(form: str, start: bytes) -> re.Pattern[bytes]:
    if form == "json" or (form == "jsonl" and re.match(rb"\s*\[", start)):
        return _JSON_BREAK
    return _CSV_BREAK if form in ("csv", "tsv") else _LINE_END


def _decoded(pieces: Iterable[Any], name: str, encoding: str, line: int = 1) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    for piece in chain(pieces, [b""]):
        try:
            block = decoder.decode(bytes(piece), final=not len(piece)).encode()
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].decode(error.encoding.replace("charmap", encoding)).count("\n")
            raise InputError(
                f"{name}, line {line}, is not valid {encoding}. "
                "Save it as UTF-8, or give its --encoding, such as cp1252 or utf-16."
            ) from None
        line += block.count(b"\n")
        if block:
            yield block
