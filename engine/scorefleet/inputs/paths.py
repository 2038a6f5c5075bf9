"""Paths and URLs: what a name says of its file, and which file system has it."""

import os
import re
from pathlib import PurePath
from typing import NamedTuple

import pyarrow as pa
from pyarrow import fs

from scorefleet.errors import InputError

PathName = str | os.PathLike[str]
_FORMATS = {
    **{f".{name}": name for name in ("csv", "tsv", "json", "jsonl", "parquet", "arrow")},
    **{".txt": "text", ".tab": "tsv", ".ndjson": "jsonl", ".pq": "parquet", ".feather": "arrow", ".ipc": "arrow"},
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz"}
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


class Name(NamedTuple):
    stem: str
    """Without the suffixes that we know: `run/step-0.5.jsonl.gz` has `run/step-0.5`."""
    format: str | None
    compression: str | None


def parse_name(name: PathName) -> Name:
    name = os.fspath(name)
    if is_url(name):
        name = name.partition("?")[0]
    name, compression = _split_suffix(name, _COMPRESSIONS)
    name, form = _split_suffix(name, _FORMATS)
    return Name(name, form, compression)


def _split_suffix(name: str, meanings: dict[str, str]) -> tuple[str, str | None]:
    suffix = PurePath(name).suffix
    meaning = meanings.get(suffix.lower())
    return name.rstrip("/").removesuffix(suffix) if meaning else name, meaning


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def is_path(given: object) -> bool:
    return isinstance(given, str) or hasattr(given, "__fspath__")


def is_data_file(path: PathName) -> bool:
    return parse_name(path).format is not None


def address_of(path: PathName) -> str:
    """The absolute path, or the URL without any password."""
    name = os.fspath(path)
    if is_url(name):
        return re.sub(r"(?<=://)[^/@:]*:[^@]*@", "", name, count=1)
    return os.path.abspath(os.path.expanduser(name))  # noqa: PTH100, PTH111 (`resolve` would follow links.)


def has_password(path: str) -> bool:
    return is_url(path) and address_of(path) != path


def shown_path(path: PathName) -> str:
    """As messages name it: a path as it was given, and a URL without any password or query."""
    name = os.fspath(path)
    return address_of(name).partition("?")[0] if is_url(name) else name


def reach(path: PathName) -> tuple[fs.FileSystem, str]:
    """The file system, and the path in it."""
    name = os.fspath(path)
    if not is_url(name):
        return fs.LocalFileSystem(), address_of(name)
    try:
        return fs.FileSystem.from_uri(name)
    except (OSError, ValueError, pa.ArrowException):
        raise unreachable(name) from None


def unreachable(url: str) -> InputError:
    return InputError(f"Cannot reach {shown_path(url)}. Check the URL's scheme, and the access to it.")


def by_numbers(name: str) -> str:
    """A key that sorts `part-9` before `part-10`."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)
