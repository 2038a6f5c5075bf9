"""Local files: where ours are cached, and writing one that a reader sees whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MOST_LINKS = 40


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Gives a path to write to, and then moves that file to `path`. A link, a device or a pipe is written through."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        yield path
        return
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        yield draft
        if durable:
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def link_chain(path: Path) -> Iterator[Path]:
    """The path, and each that it leads to as a link. Links among their folders are resolved."""
    for _ in range(_MOST_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        yield path
        if not os.path.islink(path):  # noqa: PTH114 (It never raises.)
            return
        path = path.parent / path.readlink()


def is_in_run_directory(path: Path) -> bool:
    """No file that holds a report's words may be."""
    real = path.resolve()
    return any((folder / "manifest.json").exists() and (folder / ".lock").exists() for folder in (real, *real.parents))


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (folder if folder.is_absolute() else Path.home() / ".cache") / "scorefleet"
