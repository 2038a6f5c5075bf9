"""An input file, or a folder of parts, and its bytes."""

import lzma
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import fs

from scorefleet.errors import InputError
from scorefleet.inputs import spill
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
PIECE_BYTES = 4 << 20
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
        """Whether any range of its bytes can be read, and more than once."""
        return self.filesystem is not None and not parse_name(self.path).compression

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

    def stamp(self) -> str:
        """The size and the time of change."""
        assert self.filesystem
        info = self.filesystem.get_file_info(self.path)
        return f"{info.size} {info.mtime_ns}"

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

    def pieces(self) -> Iterator[Any]:
        """Its bytes from the start, unpacked."""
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
            while len(block := read(PIECE_BYTES)):
                yield block

    def content(self) -> np.ndarray:
        """A private copy: a file that is mapped while its writer replaces it would end the process."""
        spool = spill.Spool()
        for piece in self.pieces():
            spool.append(np.frombuffer(piece, np.uint8))
        return spool.finish()

    def random_access(self) -> pa.NativeFile:
        if self.filesystem and self.is_read_in_place:
            return self.filesystem.open_input_file(self.path)
        return pa.BufferReader(pa.py_buffer(self.content()))


class Handle:
    """A file's bytes by position, all from one version of the file. It opens again after `close`."""

    def __init__(self, file: File, copy: pa.NativeFile | None = None) -> None:
        """With a private `copy`, the file itself is not read."""
        self._file = file
        self._source = copy
        with file.reading():
            self.stamp = file.stamp() if copy is None and file.is_read_in_place else ""
            """Empty for a copy."""
            if copy is None:
                self._source = file.random_access()
            self.size: int = self.source.size()

    @property
    def source(self) -> pa.NativeFile:
        if self._source is None:
            self._source = self._file.random_access()
        return self._source

    def read(self, start: int, stop: int) -> bytes:
        size = min(stop, self.size) - start
        if size <= 0:
            return b""
        with self._file.reading():
            data: bytes = self.source.read_at(size, start)
        if len(data) < size:
            raise self._file.changed()
        return data

    def check(self) -> None:
        """Refuses a file that is no longer the one that was opened."""
        with self._file.reading():
            if self.stamp and self._file.stamp() != self.stamp:
                raise self._file.changed()

    def close(self) -> None:
        if self.stamp:
            self._source = None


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
