"""Where a file is, what its name says of it, and its bytes."""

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

from scorefleet.columns import column_of
from scorefleet.errors import InputError
from scorefleet.inputs import spill
from scorefleet.inputs.arrays import is_valid
from scorefleet_kernels.lexical.texts import Texts

PathName = str | os.PathLike[str]
BLOCK_BYTES = 16 << 20
_FORMATS = {
    **{f".{name}": name for name in ("csv", "tsv", "json", "jsonl", "parquet", "arrow")},
    **{".txt": "text", ".tab": "tsv", ".ndjson": "jsonl", ".pq": "parquet", ".feather": "arrow", ".ipc": "arrow"},
}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz"}
_FOREIGN = {".xlsx", ".xls", ".ods", ".docx", ".pdf", ".xml", ".zip", ".tar", ".tgz", ".pkl", ".pt", ".npy"}
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_LINE_END = re.compile(rb"\n")


def _parse(name: PathName) -> tuple[str, str | None, str | None]:
    """The name without the suffixes that we know, its format and its compression."""
    name = os.fspath(name)
    name, found = name.partition("?")[0] if _URL.match(name) else name, []
    for table in (_COMPRESSIONS, _FORMATS):
        suffix = PurePath(name).suffix
        found.append(table.get(suffix.lower()))
        name = name.rstrip("/").removesuffix(suffix) if found[-1] else name
    return name, found[1], found[0]


def is_data_file(path: PathName) -> bool:
    return _parse(path)[1] is not None


def strip_suffixes(name: PathName) -> str:
    """`run/step-0.5.jsonl.gz` is `run/step-0.5`."""
    return _parse(name)[0]


def address_of(path: PathName) -> str:
    """The absolute path, or the URL without any password."""
    name = os.fspath(path)
    if _URL.match(name):
        return re.sub(r"(?<=://)[^/@:]*:[^@]*@", "", name, count=1)
    return os.path.abspath(os.path.expanduser(name))  # noqa: PTH100, PTH111 (`resolve` would follow links.)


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
        return _parse(self.path)[1]

    def parts(self) -> list["File"]:
        """A folder's files, in the order of the numbers in their names. A file is its own one part."""
        if not self.is_folder or self.filesystem is None:
            return [self]
        with self.reading():
            found = self.filesystem.get_file_info(fs.FileSelector(self.path, recursive=True))
        names = [info.path.removeprefix(self.path).lstrip("/") for info in found if info.is_file and info.size]
        names = [name for name in names if not re.search(r"(^|/)[._]", name)]
        names.sort(key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name))
        for form in ("parquet", "arrow", "jsonl"):
            if chosen := [name for name in names if _parse(name)[1] == form]:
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
        compression = _parse(self.path)[2]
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
            while len(block := read(max(spill.THRESHOLD_BYTES, BLOCK_BYTES))):
                yield block

    def content(self) -> np.ndarray:
        """A private copy: a file that is mapped while its writer replaces it would end the process."""
        return _spooled(self._blocks())

    def random_access(self) -> pa.NativeFile:
        if self.filesystem and not _parse(self.path)[2]:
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
        for start in range(0, len(data), BLOCK_BYTES):
            end = start + BLOCK_BYTES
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
    address = address_of(name)
    shown = address.partition("?")[0] if _URL.match(name) else name
    try:
        filesystem, path = fs.FileSystem.from_uri(name) if _URL.match(name) else (fs.LocalFileSystem(), address)
        kind = filesystem.get_file_info(path).type if name else fs.FileType.NotFound
    except (OSError, ValueError, pa.ArrowException):
        if _URL.match(name):
            raise InputError(f"Cannot reach {shown}. Check the URL's scheme, and the access to it.") from None
        kind = fs.FileType.NotFound
    if kind == fs.FileType.NotFound:
        if isinstance(given, str) and not is_data_file(name) and not re.fullmatch(r"[!-~]*[/.][\w-]+/?", name):
            raise InputError(f"The string given as {role} names no file. Give texts as a list, even a single one.")
        raise InputError(f"{shown} does not exist, or may not be read. Check the path.")
    if (suffix := PurePath(strip_suffixes(path)).suffix.lower()) in _FOREIGN and not is_data_file(path):
        raise InputError(f"{shown}: {suffix} files are not read. Save the texts as CSV, JSON Lines or Parquet.")
    if kind == fs.FileType.Unknown or address.startswith(("/dev/stdin", "/dev/fd/")):
        return File(shown, None, None, path)
    return File(shown, address, filesystem, path, kind == fs.FileType.Directory)


def _spooled(blocks: Iterator[Any]) -> np.ndarray:
    spool = spill.Spool()
    for block in blocks:
        spool.append(np.frombuffer(block, np.uint8))
    return spool.finish()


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
        start = end


def arrow_stream(block: memoryview) -> pa.BufferReader:
    """A copy that Arrow owns. A thread of Arrow's that lets go of Python's memory at exit aborts the process."""
    buffer = pa.allocate_buffer(len(block))
    np.frombuffer(buffer, np.uint8)[:] = block
    return pa.BufferReader(buffer)


def head(text: memoryview) -> str:
    """Enough whole lines to tell the layout by."""
    return next((str(block, "utf-8") for _, block in line_blocks(text, 1 << 16)), "")
