"""An input file, or a folder of parts, and its bytes."""

import codecs
import lzma
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import fs

from scorefleet.errors import InputError
from scorefleet.inputs import blocks, spill
from scorefleet.inputs.arrays import is_valid
from scorefleet.inputs.blocks import as_one_text, line_at, line_blocks, too_long
from scorefleet.inputs.paths import (
    PathName,
    address_of,
    by_numbers,
    has_password,
    is_data_file,
    parse_name,
    reach,
    shown_path,
    unreachable,
)

_FOREIGN = {".docx", ".pdf", ".xml", ".zip", ".tar", ".tgz", ".pkl", ".pt", ".npy"}
_UNPACKED_BYTES = 4 << 20
# What keeps a line from being endless. A whole JSON file may be one line, so there a string's end counts too.
_LINE_BREAK = re.compile(rb"\n")
_CSV_BREAK = re.compile(rb"[\r\n]")
_JSON_BREAK = re.compile(rb'["\n](?<!\\")')
_reach_again = lru_cache(16)(reach)
"""A client for a URL is slow to make."""


@dataclass(frozen=True)
class File:
    name: str
    """What messages call it."""
    address: str | None
    """None for what can be read only once."""
    filesystem: fs.FileSystem | None
    path: str
    is_folder: bool = False
    needs_password: bool = False
    """Whether the URL had one, which `address` lacks."""

    @classmethod
    def at(cls, address: str, name: str, part: str) -> "File":
        """An input's file or one of its parts, with no look at the folder."""
        file = cls(name, address, *_reach_again(address))
        return file._part(part) if part else file

    @property
    def is_read_in_place(self) -> bool:
        """Whether any range of its bytes can be read from its address alone."""
        return bool(self.address) and not self.needs_password and not parse_name(self.path).compression

    @property
    def format(self) -> str | None:
        return parse_name(self.path).format

    def parts(self) -> dict[str, "File"]:
        """A folder's files by name, in the order of the numbers in their names. A file is its own one part."""
        if not self.is_folder or self.filesystem is None:
            return {"": self}
        with self.reading():
            found = self.filesystem.get_file_info(fs.FileSelector(self.path, recursive=True))
        names = [info.path.removeprefix(self.path).lstrip("/") for info in found if info.is_file and info.size]
        names = [name for name in names if not re.search(r"(^|/)[._]", name)]
        names.sort(key=by_numbers)
        for form in ("parquet", "arrow", "jsonl"):
            chosen = [name for name in names if parse_name(name).format == form]
            if chosen:
                return {name: self._part(name) for name in chosen}
        raise InputError(f"{self.name} is a folder with no Parquet, Arrow or JSON Lines parts. Name a file in it.")

    def _part(self, part: str) -> "File":
        name = f"{self.name.rstrip('/')}/{part}"
        return replace(self, name=name, path=f"{self.path.rstrip('/')}/{part}", is_folder=False)

    def damaged(self) -> InputError:
        return InputError(
            f"Cannot read {self.name}: it is cut short, damaged, out of reach or not in the format of its suffix. "
            "Write it again, or correct the suffix."
        )

    def changed(self) -> InputError:
        return InputError(f"{self.name} changed while it was read. Let its writer finish, and start again.")

    def stamp(self, opened: pa.NativeFile) -> str:
        """The size, and for a path the time of change too: another host may have an old copy at the same path."""
        if isinstance(self.filesystem, fs.LocalFileSystem):
            return f"{opened.size()} {self.filesystem.get_file_info(self.path).mtime_ns}"
        return str(opened.size())

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Arrow's own messages can quote the data, so none is passed on."""
        try:
            yield
        except InputError:
            raise
        except (OSError, EOFError, UnicodeError, lzma.LZMAError, pa.ArrowException) as error:
            if isinstance(error, MemoryError):
                raise
            number = getattr(error, "errno", None)
            if number:
                raise InputError(f"Cannot read {self.name}: {os.strerror(number)}.") from None
            raise self.damaged() from None

    def _blocks(self) -> Iterator[Any]:
        compression = parse_name(self.path).compression
        with self.reading(), ExitStack() as stack:
            stream: Any
            if self.filesystem:
                stream = stack.enter_context(self.filesystem.open_input_stream(self.path, compression=None))
            else:
                stream = sys.stdin.buffer if self.path == "-" else stack.enter_context(Path(self.path).open("rb"))
            if compression:
                unpack = lzma.LZMAFile if compression == "xz" else partial(pa.input_stream, compression=compression)
                stream = stack.enter_context(unpack(stream))
            read = stream.read_buffer if isinstance(stream, pa.NativeFile) else stream.read
            # A file that stays in memory is read in one piece, which saves a copy.
            size = _UNPACKED_BYTES if compression else max(spill.THRESHOLD_BYTES, blocks.BLOCK_BYTES)
            while len(block := read(size)):
                yield block

    def content(self) -> np.ndarray:
        """A private copy: a file that is mapped while its writer replaces it would end the process."""
        spool = spill.Spool()
        for piece in self._blocks():
            spool.append(np.frombuffer(piece, np.uint8))
        return spool.finish()

    def random_access(self) -> pa.NativeFile:
        if self.filesystem and not parse_name(self.path).compression:
            return self.filesystem.open_input_file(self.path)
        return pa.BufferReader(pa.py_buffer(self.content()))

    def text(self, encoding: str, form: str) -> memoryview:
        """The file as valid UTF-8, without a byte-order mark."""
        pieces = self._blocks()
        if codecs.lookup(encoding).name != "utf-8":
            pieces = self._decoded(pieces, encoding)
        text = self._spooled_lines(pieces, form).data
        if text[:3] == codecs.BOM_UTF8:
            text = text[3:]
        for start, block in line_blocks(text):
            if not is_valid(as_one_text(block)):
                list(self._decoded([block], encoding, line_at(text, start)))
            data = np.asarray(block)
            if not data.min():
                raise InputError(
                    f"{self.name}, line {line_at(text, start + int(data.argmin()))}, has a NUL byte, so it is not "
                    "plain text. Give --encoding if it is UTF-16, or the suffix of its format if it has another."
                )
        return text

    def _spooled_lines(self, pieces: Iterable[Any], form: str) -> np.ndarray:
        """Stops at an endless line, before the rest of it is unpacked."""
        spool = spill.Spool()
        breaks = None
        unbroken = 0
        held: list[np.ndarray] = []
        for piece in pieces:
            data = np.frombuffer(piece, np.uint8)
            breaks = breaks or _breaks(form, data.data)
            for start in range(0, len(data), _UNPACKED_BYTES):
                stretch = data[start : start + _UNPACKED_BYTES].data
                unbroken = 0 if breaks.search(stretch) else unbroken + len(stretch)
                if unbroken > blocks.LONGEST_LINE_BYTES:
                    before = [spool.finish().data, *(part.data for part in held), data[:start].data]
                    raise too_long(self.name, 1 + sum(line_at(part, len(part)) - 1 for part in before))
            held.append(data)
            while held and not unbroken:
                spool.append(held.pop(0))
        for data in held:
            spool.append(data)
        return spool.finish()

    def _decoded(self, pieces: Iterable[Any], encoding: str, line: int = 1) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(encoding)()
        for piece in chain(pieces, [b""]):
            try:
                block = decoder.decode(bytes(piece), final=not len(piece)).encode()
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object[: error.start].decode(error.encoding.replace("charmap", encoding)).count("\n")
                raise InputError(
                    f"{self.name}, line {line}, is not valid {encoding}. "
                    "Save it as UTF-8, or give its --encoding, such as cp1252 or utf-16."
                ) from None
            line += block.count(b"\n")
            if block:
                yield block


def _breaks(form: str, start: memoryview) -> re.Pattern[bytes]:
    if form == "json" or (form == "jsonl" and re.match(rb"(\xef\xbb\xbf)?\s*\[", start)):
        return _JSON_BREAK
    return _CSV_BREAK if form in ("csv", "tsv") else _LINE_BREAK


def locate(given: PathName, role: str) -> File:
    name = os.fspath(given)
    if name == "-":
        return File("standard input", None, None, name)
    address = address_of(name)
    shown = shown_path(name)
    filesystem, path = reach(name)
    try:
        kind = filesystem.get_file_info(path).type if name else fs.FileType.NotFound
    except (OSError, ValueError, pa.ArrowException):
        if not isinstance(filesystem, fs.LocalFileSystem):
            raise unreachable(name) from None
        kind = fs.FileType.NotFound
    if kind == fs.FileType.NotFound:
        if isinstance(given, str) and not is_data_file(name) and not re.fullmatch(r"[!-~]*[/.][\w-]+/?", name):
            raise InputError(f"The string given as {role} names no file. Give texts as a list, even a single one.")
        raise InputError(f"{shown} does not exist, or may not be read. Check the path.")
    suffix = PurePath(parse_name(path).stem).suffix.lower()
    if suffix in _FOREIGN and not is_data_file(path):
        raise InputError(f"{shown}: {suffix} files are not read. Save the texts as CSV, JSON Lines or Parquet.")
    if kind == fs.FileType.Unknown or address.startswith(("/dev/stdin", "/dev/fd/")):
        return File(shown, None, None, path)
    return File(shown, address, filesystem, path, kind == fs.FileType.Directory, has_password(name))
