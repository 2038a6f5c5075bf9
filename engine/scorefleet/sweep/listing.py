"""The files below a folder, and whether they have changed or are still being written."""

import glob
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from scorefleet.storage.folder import Folder

_SCRATCH = ("_temporary", "_SUCCESS")


class FileState(NamedTuple):
    """A manifest holds it as a list. An object store gives only the first two."""

    size: int
    modified_ns: int
    changed_ns: int = 0
    inode: int = 0


State = list[list[int]]
"""The fields of a FileState for each file of a checkpoint."""


class Listing(NamedTuple):
    """All by path in the folder."""

    files: dict[str, list[int]]
    unreadable: list[str]
    """Folders."""
    dangling: list[str]
    """Links to nothing."""


def _status(path: Path) -> list[int]:
    status = path.stat()
    return list(FileState(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def list_files(folder: Folder, enters: Callable[[str], bool] = lambda name: not is_hidden(name)) -> Listing:
    """`enters` says whether to look in a folder of some name. Links are followed, unless they lead back up."""
    if not folder.local:
        return Listing({name: [info.size, info.mtime_ns] for name, info in sorted(folder.files().items())}, [], [])
    listing = Listing({}, [], [])

    def walk(path: Path, prefix: str, above: tuple[Path, ...]) -> None:
        real = Path(os.path.realpath(path))
        if any(outer.is_relative_to(real) for outer in above):
            return
        try:
            for child in sorted(path.iterdir()):
                if not os.path.isdir(child):  # noqa: PTH112 (It never raises.)
                    add(child, prefix + child.name)
                elif enters(child.name):
                    walk(child, f"{prefix}{child.name}/", (*above, real))
        except FileNotFoundError:  # A trainer may delete a folder or a file at any moment.
            pass
        except OSError:
            listing.unreadable.append(prefix.rstrip("/") or ".")

    def add(path: Path, name: str) -> None:
        try:
            listing.files[name] = _status(path)
        except OSError:
            if path.is_symlink():
                listing.dangling.append(name)

    walk(folder.local, "", ())
    return listing._replace(files=dict(sorted(listing.files.items())))


def state_of(location: str, without: Path | None = None) -> State | None:
    """That of a file, or of all the files in a folder, less any in the local folder `without`."""
    place = Folder(location)
    with suppress(OSError):
        info = place.filesystem.get_file_info(place.root)
        if info.is_file:
            return [_status(place.local) if place.local else [info.size, info.mtime_ns]]
        files = {name: state for name, state in list_files(place).files.items() if not is_hidden(name)}
        if without and place.local:
            inside = os.path.relpath(without.resolve(), place.local.resolve()) + "/"
            files = {name: state for name, state in files.items() if not name.startswith(inside)}
        return list(files.values()) or None
    return None


def is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part in _SCRATCH for part in name.split("/"))


def open_for_writing() -> set[str]:
    """The files that processes on this machine are writing, as far as /proc tells."""
    paths = set()
    for link in glob.glob("/proc/[0-9]*/fd/*"):  # noqa: PTH207 (Path.glob stops at a process that has just ended.)
        with suppress(OSError):
            if os.lstat(link).st_mode & 0o200:
                paths.add(str(Path(link).readlink()))
    return paths
