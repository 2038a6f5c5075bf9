"""Finds the checkpoints' files, and tells whether they have changed or are still being written."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pyarrow import fs

from scorefleet.errors import InputError
from scorefleet.inputs.files import address_of, is_data_file, strip_suffixes
from scorefleet.results.folder import Folder
from scorefleet.results.steps import order

# What trainers save beside their predictions.
_NOT_PREDICTIONS = re.compile(
    r"(.*[_.-])?(config|args|h?params|options|state|tokenizer|vocab|merges|special_tokens_map|added_tokens|index|"
    r"metrics|scores|history|logs?|metadata|requirements|readme|refs?|references?|gts?|labels|targets)|"
    r"(all|train|eval|test|predict)_results|report_scores",
    re.IGNORECASE,
)
_PART = re.compile(r"part[-_.]?\d+.*")


class Checkpoint(NamedTuple):
    location: str
    state: list[Any]
    """The size, times and inode of each of its files."""
    modified: float


def _state(infos: Iterable[fs.FileInfo], local: bool) -> tuple[list[Any], float]:
    states, modified = [], 0.0
    for info in sorted(infos, key=lambda info: info.path):
        status = Path(info.path).stat() if local else None
        states.append([info.size, info.mtime_ns, *([status.st_ctime_ns, status.st_ino] if status else [])])
        modified = max(modified, (info.mtime_ns or 0) / 1e9)
    return states, modified


def state_of(location: str) -> list[Any] | None:
    """That of a file or of all files in a folder, or None if there is none."""
    place = Folder(location)
    try:
        info = place.filesystem.get_file_info(place.root)
        return _state([info] if info.is_file else place.files().values(), bool(place.local))[0] or None
    except OSError:
        return None


def _matches(parts: list[str], pattern: list[str]) -> bool:
    if pattern[:1] == ["**"]:
        return any(_matches(parts[skipped:], pattern[1:]) for skipped in range(len(parts) + 1))
    return parts == pattern or (
        bool(parts and pattern) and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
    )


def find_checkpoints(pattern: str, excluded: list[str], known: dict[str, str | None]) -> dict[str, Checkpoint]:
    """By name, in the order of their steps. `known` has the location of each name that is already in use."""
    path, mark, query = pattern.partition("?") if re.match(r"\w+://[^*]*[^?]*\?\w+=", pattern) else (pattern, "", "")
    parts = path.rstrip("/").split("/")
    fixed = (
        len(parts) if Path(path).is_dir() else next((n for n, p in enumerate(parts) if glob.has_magic(p)), len(parts))
    )
    base, wanted = "/".join(parts[:fixed]) or ("/" if path.startswith("/") else "."), parts[fixed:]
    folder = Folder(base + mark + query)
    if folder.filesystem.get_file_info(folder.root or "/").type != fs.FileType.Directory:
        raise InputError(f"{folder} is not a folder. Give the folder of the checkpoints, or a quoted glob.")
    files, groups = folder.files(), defaultdict(list)
    runs = tuple(
        name.partition(".lock")[0]
        for name in files
        if PurePosixPath(name).name == ".lock" and name.replace(".lock", "manifest.json") in files
    )
    others = [address_of(location).partition("?")[0].rstrip("/") + "/" for location in excluded]
    for name, info in files.items():
        file = PurePosixPath(name)
        if (
            re.search(r"(^|/)[._]", name)
            or name.startswith(runs)
            or f"{address_of(base)}/{name}/".startswith(tuple(others))
        ):
            continue
        whole = next((str(p) for p in file.parents[:-1] if is_data_file(p) or _PART.fullmatch(file.name)), name)
        if wanted and not any(_matches(each.split("/"), wanted) for each in (name, whole)):
            continue
        if wanted or (is_data_file(name) and not _NOT_PREDICTIONS.fullmatch(strip_suffixes(file.name))):
            groups[whole].append(info)
    found: dict[str, Checkpoint] = {}
    for whole, infos in sorted(groups.items()):
        location, name = f"{base}/{whole}{mark}{query}", strip_suffixes(whole)
        # Two files that differ in their suffix alone: the one that came second keeps it.
        holder = PurePosixPath((known.get(name) or whole).partition("?")[0]).name
        if name in found or (
            holder != PurePosixPath(whole).name and str(PurePosixPath(whole).with_name(holder)) in groups
        ):
            name = whole
        with suppress(FileNotFoundError):
            found[name] = Checkpoint(location, *_state(infos, bool(folder.local)))
    return {name: found[name] for name in sorted(found, key=order)}


def open_for_writing() -> set[str]:
    """The files that processes on this machine are writing, as far as /proc tells."""
    paths = set()
    for link in glob.glob("/proc/[0-9]*/fd/*"):  # noqa: PTH207 (Path.glob stops at a process that has just ended.)
        with suppress(OSError):
            if os.lstat(link).st_mode & 0o200:
                paths.add(str(Path(link).readlink()))
    return paths
