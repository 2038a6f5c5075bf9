"""The files below a folder, and whether they have changed or are still being written."""

import glob
import os
from contextlib import suppress
from pathlib import Path

from scorefleet.storage.folder import Folder

State = list[list[int]]
"""For each file: its size, its modification time in ns, and on a local disk its change time and its inode."""


def _status(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def list_files(folder: Folder) -> dict[str, list[int]]:
    """By path in the folder. A link to what is in the folder anyway, such as `best`, is not a second file."""
    if not folder.local:
        return {name: [info.size, info.mtime_ns] for name, info in sorted(folder.files().items())}
    root, found, linked = folder.local.resolve(), {}, set()

    def is_new(path: Path) -> bool:
        if not path.is_symlink():
            return True
        target = Path(os.path.realpath(path))
        new = not (target.is_relative_to(root) or root.is_relative_to(target) or target in linked)
        linked.add(target)
        return new

    for parent, folders, files in os.walk(root, followlinks=True):
        folders[:] = [name for name in sorted(folders) if not name.startswith(".") and is_new(Path(parent, name))]
        for path in filter(is_new, (Path(parent, name) for name in sorted(files))):
            with suppress(OSError):  # A trainer may delete a file at any moment.
                found[path.relative_to(root).as_posix()] = _status(path)
    return dict(sorted(found.items()))


def state_of(location: str) -> State | None:
    """That of a file, or of all the files in a folder."""
    place = Folder(location)
    with suppress(OSError):
        if not (info := place.filesystem.get_file_info(place.root)).is_file:
            return [state for name, state in list_files(place).items() if not is_hidden(name)] or None
        return [_status(place.local) if place.local else [info.size, info.mtime_ns]]
    return None


def is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part in ("_temporary", "_SUCCESS", "wandb") for part in name.split("/"))


def open_for_writing() -> set[str]:
    """The files that processes on this machine are writing, as far as /proc tells."""
    paths = set()
    for link in glob.glob("/proc/[0-9]*/fd/*"):  # noqa: PTH207 (Path.glob stops at a process that has just ended.)
        with suppress(OSError):
            if os.lstat(link).st_mode & 0o200:
                paths.add(str(Path(link).readlink()))
    return paths
