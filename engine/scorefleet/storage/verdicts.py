"""One judge's verdicts, by a hash of their pair. They hold counts, and no words.

A file is an Arrow stream and then a hash of it, and never changes. Small files are written as verdicts come, and are
deleted only once a larger one has all that they had. So commands that share a run directory lose nothing.
"""

import secrets
import time
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from scorefleet.columns import matrix_column, matrix_of
from scorefleet.hashing import digest
from scorefleet.storage.folder import Folder

_LOCAL_SECONDS = 0.2
_REMOTE_SECONDS = 5.0
_MOST_NEW_FILES = 64
_CHECKSUM_BYTES = 32


class Verdicts:
    """Without a folder, they last for one call."""

    def __init__(self, run: Folder | None, judge_key: str) -> None:
        self._run = run
        self._folder = f"verdicts/{judge_key}"
        self.statistics: dict[str, np.ndarray] = {}
        self._times: dict[str, float] = {}
        """When each was given. Of two for one pair, the later counts."""
        self._earlier_files: list[str] = []
        self._new_files: list[str] = []
        self._new: list[str] = []
        self._saved = 0
        self._saved_at = 0.0
        self._load()

    def put(self, pair: str, statistics: np.ndarray) -> None:
        self.statistics[pair] = statistics
        self._times[pair] = time.time()
        self._new.append(pair)

    def commit(self) -> None:
        """Called often. It writes only now and then, which bounds what a kill loses."""
        if not self._run or self._saved == len(self._new):
            return
        if time.monotonic() - self._saved_at < (_LOCAL_SECONDS if self._run.local else _REMOTE_SECONDS):
            return
        if len(self._new_files) < _MOST_NEW_FILES:
            self._new_files.append(self._write(self._new[self._saved :], replaced=[]))
        else:
            self._new_files = [self._write(self._new, replaced=self._new_files)]
        self._saved = len(self._new)
        self._saved_at = time.monotonic()

    def close(self) -> None:
        """Leaves one file."""
        if self._run and self.statistics and (self._new or len(self._earlier_files) > 1):
            self._write(self.statistics, replaced=self._earlier_files + self._new_files)

    def _load(self) -> None:
        tried: set[str] = set()
        # A file that goes between the listing and the reading has been joined into one that the next listing shows.
        while self._run and (names := {name for name in self._run.files(self._folder) if name not in tried}):
            tried |= names
            for name in sorted(name for name in names if name.endswith(".arrow")):
                self._read(name, self._run.read(name))

    def _read(self, name: str, data: pa.Buffer | None) -> None:
        """A damaged file is passed over, and its pairs are judged again."""
        if data is None:
            return
        self._earlier_files.append(name)
        stream = data[:-_CHECKSUM_BYTES]
        if data.size <= _CHECKSUM_BYTES or data[-_CHECKSUM_BYTES:].to_pybytes() != self._checksum(stream):
            return
        table = pa.ipc.open_stream(stream).read_all()
        rows = zip(table["pair"].to_pylist(), table["time"].to_pylist(), matrix_of(table["statistics"]), strict=True)
        for pair, given, statistics in rows:
            if given >= self._times.get(pair, 0):
                self.statistics[pair] = statistics
                self._times[pair] = given

    def _write(self, pairs: Collection[str], replaced: list[str]) -> str:
        assert self._run
        columns = {
            "pair": pa.array(list(pairs), pa.string()),
            "time": pa.array([self._times[pair] for pair in pairs], pa.float64()),
            "statistics": matrix_column(np.array([self.statistics[pair] for pair in pairs])),
        }
        table = pa.table(columns)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        stream = sink.getvalue()
        name = f"{self._folder}/{secrets.token_hex(8)}.arrow"
        with self._run.writing(name) as file:
            file.write(stream)
            file.write(self._checksum(stream))
        self._run.delete(*replaced)
        return name

    def _checksum(self, stream: pa.Buffer) -> bytes:
        return digest(self._folder, np.frombuffer(stream, np.uint8)).encode()
