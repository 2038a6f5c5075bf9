"""A folder on any of pyarrow's file systems, whose files a reader sees whole or not at all."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from io import BufferedWriter
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from filelock import FileLock
from pyarrow import fs

from scorefleet.errors import InputError
from scorefleet.files import replacing
from scorefleet.hashing import digest
from scorefleet.inputs.paths import PathName, address_of, reach, shown_path

_REQUESTS_AT_ONCE = 16

T = TypeVar("T")


class Folder:
    def __init__(self, location: PathName) -> None:
        self.name = shown_path(location)
        self.address = address_of(location)
        self.filesystem, path = reach(location)
        self.root = path.rstrip("/")
        self.local = Path(path) if isinstance(self.filesystem, fs.LocalFileSystem) else None

    def __str__(self) -> str:
        return self.name

    def has(self, name: str = "") -> bool:
        return self.filesystem.get_file_info(f"{self.root}/{name}".rstrip("/")).type != fs.FileType.NotFound

    def files(self, name: str = "") -> dict[str, fs.FileInfo]:
        """Every file below, by its path in this folder."""
        selector = fs.FileSelector(f"{self.root}/{name}", allow_not_found=True, recursive=True)
        found = self.filesystem.get_file_info(selector)
        return {info.path.removeprefix(self.root).lstrip("/"): info for info in found if info.is_file}

    def read(self, name: str) -> pa.Buffer | None:
        try:
            with self.filesystem.open_input_stream(f"{self.root}/{name}", compression=None) as file:
                return file.read_buffer()
        except FileNotFoundError:
            return None

    def open(self, name: str) -> pa.NativeFile:
        return self.filesystem.open_input_file(f"{self.root}/{name}")

    @contextmanager
    def writing(self, name: str) -> Iterator[pa.NativeFile]:
        path = f"{self.root}/{name}"
        if self.local:
            with replacing(Path(path)) as draft, pa.OSFile(str(draft), "w") as file:
                yield file
            return
        # A remote stream publishes whatever it has when it is closed, so it is opened only once the file is whole.
        whole = pa.BufferOutputStream()
        yield whole
        with self.filesystem.open_output_stream(path, compression=None) as file:
            file.write(whole.getvalue())

    def create(self, name: str) -> BufferedWriter:
        """A new local file, which readers see grow."""
        path = Path(self.root, name)
        path.parent.mkdir(exist_ok=True)
        return path.open("xb")

    def move(self, name: str, target: str) -> None:
        if self.local:
            (self.local / target).parent.mkdir(parents=True, exist_ok=True)
        self.filesystem.move(f"{self.root}/{name}", f"{self.root}/{target}")

    def delete(self, *names: str) -> None:
        """Those that are there."""

        def delete_one(name: str) -> None:
            with suppress(FileNotFoundError):
                self.filesystem.delete_file(f"{self.root}/{name}")

        self.map(delete_one, names)

    def delete_folder(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(f"{self.root}/{name}")

    def clear(self, name: str, spared: Collection[str] = ()) -> None:
        """Deletes a file or a folder, but for some files in that."""
        kind = self.filesystem.get_file_info(f"{self.root}/{name}").type
        if kind == fs.FileType.File:
            self.delete(name)
        elif kind == fs.FileType.Directory and spared:
            self.delete(*self.files(name).keys() - spared)
        elif kind == fs.FileType.Directory:
            self.delete_folder(name)

    def is_folder(self, name: str) -> bool:
        return self.filesystem.get_file_info(f"{self.root}/{name}").type == fs.FileType.Directory

    def map(self, request: Callable[[str], T], names: Iterable[str]) -> list[T]:
        """On an object store, several at a time."""
        if self.local:
            return list(map(request, names))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            return list(threads.map(request, names))

    def lock(self, name: str, timeout: float = -1) -> AbstractContextManager[Any]:
        """The system's lock, which ends with its process. An object store has none."""
        if not self.local:
            return nullcontext()
        path = self.local / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(path, timeout, thread_local=False)


def safe_path(name: str) -> str:
    """A relative path for a system's name. Slashes make folders, and what a file system would act on is escaped."""

    def escape(found: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass"))

    parts = [re.sub(r'^\.|[\x00-\x1f%<>:"\\|?*]', escape, part) or "%" for part in name.split("/")]
    return "/".join(part if len(part.encode()) <= 200 else f"{part[:32]}%{digest(part)}" for part in parts)


def free_path(pattern: str, name: str, taken: set[str], unique: str) -> str:
    """`pattern` with a name in it. `taken` is casefolded, since some file systems ignore letter case.

    Where the path is taken, a hash of `unique` is added.
    """
    path = pattern.format(safe_path(name))
    return pattern.format(f"{safe_path(name)}%{digest(unique)[:8]}") if path.casefold() in taken else path


def is_gone(address: str | None) -> bool:
    """Whether a file is known not to be there. One that cannot be reached from here may still be."""
    try:
        return address is not None and not Folder(address).has()
    except (InputError, OSError):
        return False


def reason_of(error: OSError) -> str:
    return str(error.strerror or error).splitlines()[0].rstrip(".")
