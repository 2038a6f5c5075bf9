"""The file of `--explain`: the judges' words, as JSON Lines. They quote the reports, so it is its owner's alone."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scorefleet.errors import InputError
from scorefleet.files import is_in_run_directory, replacing
from scorefleet.inputs.paths import PathName

if TYPE_CHECKING:
    from scorefleet.storage.run_dir import RunDir

_OWNER_ONLY = 0o600
_LINE_START = b'{"pair": "'


def check_explain(location: PathName, run: "RunDir | None", has_judge: bool) -> None:
    """Fails now, before any scoring, if the words could not go there."""
    if not has_judge:
        raise InputError("--explain writes a judge's words, and no metric here is a judge. Add -m green or -m crimson.")
    if "://" in str(location):
        raise InputError("--explain takes a file on this machine, since it is for its owner alone.")
    path = _path_of(location)
    is_in_new_run = run and run.folder.local and path.is_relative_to(run.folder.local.resolve())
    if is_in_new_run or is_in_run_directory(path):
        raise InputError("A run directory holds no words of a report. Give --explain a file outside it.")
    try:
        if path.exists() and not _is_ours(path):
            raise InputError(f"{location} is not a file that --explain wrote. Name a new one.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise PermissionError(0, "Permission denied")
    except OSError as error:
        raise InputError(f"Cannot write {location}: {error.strerror}. Give --explain another file.") from None


class Explanations:
    """Words are appended as they come, so the file also spares a later command from asking for them again."""

    def __init__(self, location: PathName) -> None:
        self._path = _path_of(location)
        self.words: dict[str, str] = {}
        """By the hash of a judge and a pair."""
        self._path.touch(_OWNER_ONLY)
        self._path.chmod(_OWNER_ONLY)
        with self._path.open("r+b") as file:
            whole = 0
            for line in takewhile(lambda line: line.endswith(b"\n"), file):  # A kill can leave a part of a line.
                whole += len(line)
                with suppress(ValueError, LookupError, TypeError):
                    record = json.loads(line)
                    self.words[record["pair"]] = record["explanation"]
            file.truncate(whole)

    def put(self, pair: str, words: str) -> None:
        self.words[pair] = words
        with self._path.open("ab") as file:
            file.write(self._line({"pair": pair}))

    def write(self, rows: Iterable[dict[str, Any]]) -> None:
        """Replaces the file with a line for each row, which starts with its `pair`."""
        with replacing(self._path) as draft:
            draft.touch(_OWNER_ONLY)
            with draft.open("wb") as file:
                file.writelines(map(self._line, rows))

    def _line(self, row: dict[str, Any]) -> bytes:
        return json.dumps(row | {"explanation": self.words[row["pair"]]}).encode() + b"\n"


def _path_of(location: PathName) -> Path:
    return Path(location).expanduser().resolve()


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _LINE_START.startswith(file.read(len(_LINE_START)))
