"""A session is one command's scoring, from its first look at the store until the manifest records its scores.

Its packs are named after it, and it has a marker beside them until it ends. No score uses its results yet, so the
marker is what keeps `prune` from them.
"""

import secrets
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import count
from typing import NamedTuple

from filelock import Timeout

from scorefleet.storage import packs
from scorefleet.storage.folder import Folder

_MARKER = ".session"
# An object store has no lock to tell that a process has gone.
_SILENT_SECONDS = 24 * 3600


class Session:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.name = secrets.token_hex(8)
        self._numbers = count()
        self._held: ExitStack | None = None

    def new_pack_name(self) -> str:
        return pack_name(self.name, str(next(self._numbers)))

    def begin(self) -> None:
        if self._held:
            return
        held = ExitStack()
        with self._folder.lock(".lock"):  # Or a marker that is made, and not yet locked, could be taken for a dead one.
            if self._folder.local:
                held.enter_context(self._folder.lock(marker_of(self.name)))
            else:
                with self._folder.writing(marker_of(self.name)):
                    pass
        self._held = held

    def end(self) -> None:
        if self._held:
            self._held.close()
            self._folder.delete(marker_of(self.name))
        self._held = None
        self.name = secrets.token_hex(8)


class Unfinished(NamedTuple):
    running: set[str]
    stopped: set[str]


def pack_name(session: str, unique: str) -> str:
    return f"store/{session}-{unique}{packs.SUFFIX}"


def marker_of(session: str) -> str:
    return f"store/{session}{_MARKER}"


def session_of(name: str) -> str:
    """That of a pack or a marker."""
    return name.removeprefix("store/").removesuffix(_MARKER).partition("-")[0]


def unfinished(folder: Folder) -> Unfinished:
    files = folder.files("store")
    last_written: dict[str, float] = defaultdict(float)
    for name, info in files.items():
        last_written[session_of(name)] = max(last_written[session_of(name)], info.mtime_ns / 1e9)
    marked = {session_of(name) for name in files if name.endswith(_MARKER)}
    if folder.local:
        running = {session for session in marked if _is_locked(folder, marker_of(session))}
    else:
        running = {session for session in marked if time.time() - last_written[session] < _SILENT_SECONDS}
    return Unfinished(running, marked - running)


def _is_locked(folder: Folder, name: str) -> bool:
    try:
        with folder.lock(name, timeout=0):
            return False
    except Timeout:
        return True
