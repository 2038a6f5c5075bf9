"""The file that `select` writes. It holds reports, so only its owner can read it."""

import csv
import json
import os
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from scorefleet.errors import InputError
from scorefleet.files import is_in_run_directory, replacing
from scorefleet.inputs.paths import PathName, address_of


def _json_lines(table: pa.Table, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in table.to_pylist())


def _json(table: pa.Table, path: Path) -> None:
    path.write_text(json.dumps(table.to_pylist(), ensure_ascii=False, indent=1) + "\n", "utf-8")


def _csv(table: pa.Table, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, table.column_names)
        writer.writeheader()
        writer.writerows(table.to_pylist())


def _parquet(table: pa.Table, path: Path) -> None:
    import pyarrow.parquet as pq

    pq.write_table(table, path)


_WRITERS: dict[str, Callable[[pa.Table, Path], None]] = {
    ".jsonl": _json_lines,
    ".json": _json,
    ".csv": _csv,
    ".parquet": _parquet,
}


class ChoiceFile:
    """It is checked when it is named, so that a wrong path costs no work."""

    def __init__(self, location: PathName, candidates: PathName) -> None:
        address = address_of(location)
        if "://" in address:
            raise InputError("The chosen texts are for their owner alone. Give -o a local file.")
        self._path = Path(address)
        if self._path.suffix.lower() not in _WRITERS or self._path.is_dir():
            raise InputError(f"Give -o a file whose name ends in one of {', '.join(_WRITERS)}.")
        if is_in_run_directory(self._path):
            raise InputError("A run directory holds no text, so -o must be outside any.")
        real = self._path.resolve()
        if real.is_relative_to(Path(address_of(candidates)).resolve()):
            raise InputError("-o would replace the candidates, or be read among them. Give it another path.")
        nearest = next(folder for folder in real.parents if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"{nearest} is no folder that you can write to. Give -o another path.")

    def write(self, table: pa.Table) -> None:
        with replacing(self._path) as draft:
            draft.touch(0o600)
            _WRITERS[self._path.suffix.lower()](table, draft)
