"""An input file, or a folder of parts, and its bytes."""

import codecs
import lzma
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import fs

from scorefleet.errors import InputError
from scorefleet.inputs import blocks, spill
from scorefleet.inputs.arrays import is_valid
from scorefleet.inputs.blocks import as_one_text, line_at
from scorefleet.inputs.paths import (
    PathName,
    address_of,
    by_numbers,
    is_data_file,
    parse_name,
    reach,
    shown_path,
    unreachable,
)

_FOREIGN = {".xlsx", ".xls", ".ods", ".docx", ".pdf", ".xml", ".zip", ".tar", ".tgz", ".pkl", ".pt", ".npy"}


@dataclass(frozen=True)
class File:
    name: str
    """What messages call it."""
    address: str | None
    """None for what can be read only once."""
    filesystem: fs.FileSystem | None
    path: str
    is_folder: bool = False

    @property
    def format(self) -> str | None:
        return parse_name(self.path).format

    def parts(self) -> list["File"]:
        """A folder's files, in the order of the numbers in their names. A file is its own one part."""
        if not self.is_folder or self.filesystem is None:
            return [self]
        with self.reading():
            found = self.filesystem.get_file_info(fs.FileSelector(self.path, recursive=True))
        names = [info.path.removeprefix(self.path).lstrip("/") for info in found if info.is_file and info.size]
        names = [name for name in names if not re.search(r"(^|/)[._]", name)]
        names.sort(key=by_numbers)
        for form in ("parquet", "arrow", "jsonl"):
            if chosen := [name for name in names if parse_name(name).format == form]:
                folder, path = self.name.rstrip("/"), self.path.rstrip("/")
                return [replace(self, name=f"{folder}/{n}", path=f"{path}/{n}", is_folder=False) for n in chosen]
        raise InputError(f"{self.name} is a folder with no Parquet, Arrow or JSON Lines parts. Name a file in it.")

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
            if number := getattr(error, "errno", None):
                raise InputError(f"Cannot read {self.name}: {os.strerror(number)}.") from None
            raise InputError(
                f"Cannot read {self.name}: it is cut short, damaged, out of reach or not in the format of its suffix. "
                "Write it again, or correct the suffix."
            ) from None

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
            while len(block := read(max(spill.THRESHOLD_BYTES, blocks.BLOCK_BYTES))):
                yield block

    def content(self) -> np.ndarray:
        """A private copy: a file that is mapped while its writer replaces it would end the process."""
        return _spooled(self._blocks())

    def random_access(self) -> pa.NativeFile:
        if self.filesystem and not parse_name(self.path).compression:
            return self.filesystem.open_input_file(self.path)
        return pa.BufferReader(pa.py_buffer(self.content()))

    def text(self, encoding: str) -> memoryview:
        """The file as valid UTF-8, without a byte-order mark."""
        data = self.content()
        if codecs.lookup(encoding).name != "utf-8" or not is_valid(as_one_text(data)):
            data = _spooled(self._decoded(data.data, encoding))
        text = data.data[3 if data[:3].tobytes() == codecs.BOM_UTF8 else 0 :]
        if not data.min(initial=1):
            raise InputError(
                f"{self.name}, line {line_at(text, int(data.argmin()))}, has a NUL byte, so it is not plain text. "
                "Give --encoding if it is UTF-16, or --input-format if it is Parquet or Arrow."
            )
        return text

    def _decoded(self, data: memoryview, encoding: str) -> Iterator[bytes]:
        decoder, line = codecs.getincrementaldecoder(encoding)(), 1
        for start in range(0, len(data), blocks.BLOCK_BYTES):
            end = start + blocks.BLOCK_BYTES
            try:
                block = decoder.decode(bytes(data[start:end]), final=end >= len(data)).encode()
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object[: error.start].decode(error.encoding.replace("charmap", encoding)).count("\n")
                raise InputError(
                    f"{self.name}, line {line}, is not valid {encoding}. "
                    "Save it as UTF-8, or give its --encoding, such as cp1252 or utf-16."
                ) from None
            line += block.count(b"\n")
            yield block


def locate(given: PathName, role: str) -> File:
    name = os.fspath(given)
    if name == "-":
        return File("standard input", None, None, name)
    address, shown, (filesystem, path) = address_of(name), shown_path(name), reach(name)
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
    if (suffix := PurePath(parse_name(path).stem).suffix.lower()) in _FOREIGN and not is_data_file(path):
        raise InputError(f"{shown}: {suffix} files are not read. Save the texts as CSV, JSON Lines or Parquet.")
    if kind == fs.FileType.Unknown or address.startswith(("/dev/stdin", "/dev/fd/")):
        return File(shown, None, None, path)
    return File(shown, address, filesystem, path, kind == fs.FileType.Directory)


def _spooled(pieces: Iterator[Any]) -> np.ndarray:
    spool = spill.Spool()
    for piece in pieces:
        spool.append(np.frombuffer(piece, np.uint8))
    return spool.finish()
