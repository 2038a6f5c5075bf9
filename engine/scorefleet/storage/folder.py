"""A folder on any of pyarrow's file systems, whose files a reader sees whole or not at all."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock
from pyarrow import fs

from scorefleet.files import replacing
from scorefleet.hashing import digest
from scorefleet.inputs.paths import PathName, reach, shown_path


class Folder:
    def __init__(self, location: PathName) -> None:
        self.name, (self.filesystem, path) = shown_path(location), reach(location)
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
    def writing(self, name: str, durable: bool = True) -> Iterator[pa.NativeFile]:
        path = f"{self.root}/{name}"
        if self.local:
            with replacing(Path(path), durable) as draft, pa.OSFile(str(draft), "w") as file:
                yield file
            return
        # A remote stream publishes whatever it has when it is closed, so it is opened only once the file is whole.
        whole = pa.BufferOutputStream()
        yield whole
        with self.filesystem.open_output_stream(path, compression=None) as file:
            file.write(whole.getvalue())

    def lock(self, name: str, timeout: float = -1) -> AbstractContextManager[Any]:
        """The system's lock, which ends with its process. An object store has none."""
        if not self.local:
            return nullcontext()
        self.local.mkdir(parents=True, exist_ok=True)
        return FileLock(self.local / name, timeout)


def safe_path(name: str) -> str:
    """A relative path for a system's name. Slashes make folders, and what a file system would act on is escaped."""

    def escape(found: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass"))

    parts = [re.sub(r'^\.|[\x00-\x1f%<>:"\\|?*]', escape, part) or "%" for part in name.split("/")]
    return "/".join(part if len(part.encode()) <= 200 else f"{part[:32]}%{digest(part)}" for part in parts)
