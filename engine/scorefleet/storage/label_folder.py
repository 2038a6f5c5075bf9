"""The folder that `label` writes. Labels can hold a report's words, so only their owner can read its files."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.files import is_in_run_directory, replacing
from scorefleet.inputs.paths import PathName, address_of

_OURS = ".scorefleet-labels"
_KEY = b"scorefleet.key"


class LabelFolder:
    """Each file has a key, which hashes its metrics and its texts. Readers of Parquet pass over `.` and `_` names."""

    def __init__(self, location: PathName) -> None:
        address = address_of(location)
        if "://" in address:
            raise InputError("Labels can hold a report's words, and are for their owner alone. Give -o a local folder.")
        self.path = Path(address)
        self._pieces = self.path / ".pieces"
        self._finished = self.path / "_SUCCESS"
        if is_in_run_directory(self.path):
            raise InputError("Labels can hold a report's words, so -o must be outside any run directory.")
        if self.path.is_file():
            raise InputError(f"{location} is a file. Give -o a folder, which gets Parquet parts.")
        if not (self.path / _OURS).exists() and any(self.path.glob("*.parquet")):
            raise InputError(f"{location} has Parquet files of its own. Give -o a new folder.")

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        (self.path / _OURS).mkdir(exist_ok=True)
        try:
            with FileLock(self.path / _OURS / "lock", timeout=0):
                self._finished.unlink(missing_ok=True)
                yield
        except Timeout:
            raise ScorefleetError(f"Another command is labelling into {self.path}. This one did nothing.") from None

    def has_part(self, number: int, key: str) -> bool:
        return _read(self._part(number), key) is not None

    def write_part(self, number: int, key: str, table: pa.Table) -> None:
        _write(self._part(number), key, table, durable=True)

    def piece(self, key: str) -> pa.Table | None:
        """The result of one task, from a run that was stopped before the task's part was whole."""
        return _read(self._pieces / key, key)

    def write_piece(self, key: str, table: pa.Table) -> None:
        _write(self._pieces / key, key, table, durable=False)

    def drop_piece(self, key: str) -> None:
        (self._pieces / key).unlink(missing_ok=True)

    def finish(self, parts: int) -> None:
        """Removes what an earlier, longer input and any kill have left."""
        for file in {*self.path.glob("part-*.parquet"), *self.path.glob(".*.tmp")} - set(map(self._part, range(parts))):
            file.unlink()
        shutil.rmtree(self._pieces, ignore_errors=True)
        self._finished.touch()

    def read(self) -> pa.Table:
        return pa.concat_tables(pq.ParquetFile(file).read() for file in sorted(self.path.glob("part-*.parquet")))

    def _part(self, number: int) -> Path:
        return self.path / f"part-{number:06}.parquet"


def _read(file: Path, key: str) -> pa.Table | None:
    """None if it is missing, damaged or of other texts."""
    try:
        with pq.ParquetFile(file, page_checksum_verification=True) as parquet:
            if (parquet.schema_arrow.metadata or {}).get(_KEY) == key.encode():
                return parquet.read().replace_schema_metadata()
    except (OSError, pa.ArrowException):
        pass
    return None


def _write(file: Path, key: str, table: pa.Table, durable: bool) -> None:
    table = table.replace_schema_metadata((table.schema.metadata or {}) | {_KEY: key})
    with replacing(file, durable) as draft:
        draft.touch(0o600)
        pq.write_table(table, draft, write_page_checksum=True, write_statistics=False)
