"""Results addressed by content: one file is one system's statistics for one metric on one shard."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

import numpy as np
import pyarrow as pa

from scorefleet.columns import matrix_column, matrix_of
from scorefleet.hashing import digest
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Needs
from scorefleet.storage.folder import Folder

# Both sizes are part of the run directory's format: other boundaries would miss every stored result.
# A neural shard is small because it is what an interruption costs, and on a CPU that is minutes.
LEXICAL_SHARD_ROWS, NEURAL_SHARD_ROWS = 8192, 256
_UPLOADS = 16


def shard_rows(needs: Needs) -> int:
    return {Needs.CORE: LEXICAL_SHARD_ROWS, Needs.DEVICE: NEURAL_SHARD_ROWS}[needs]


def shards_of(rows: range, needs: Needs) -> list[range]:
    size = shard_rows(needs)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class Keys:
    """The address of each result: a hash of the job and of the texts that it reads on the shard."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._digests: dict[tuple[int, range], str] = {}

    def of(self, job: str, reads_sources: bool, system: str, shard: range) -> str:
        columns = [self._corpus.references, self._corpus.systems[system], *[self._corpus.sources] * reads_sources]
        return digest(job, *(self._digest(column, shard) for column in columns))

    def _digest(self, column: pa.Array, shard: range) -> str:
        if (key := (id(column), shard)) not in self._digests:
            self._digests[key] = digest(column[shard.start : shard.stop])
        return self._digests[key]


def _name(key: str) -> str:
    return f"store/{key[:2]}/{key[2:]}.arrow"


class Store:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._listed: set[str] | None = None
        self._uploads: deque[Future[None]] = deque()

    def refresh(self) -> None:
        """On an object store, one listing is quicker than a request for each result that is not there."""
        self._listed = None if self._folder.local else set(self._folder.files("store"))

    def get(self, key: str) -> np.ndarray | None:
        """None if the result is missing or damaged. Either way it is worked out again."""
        if (self._listed is not None and _name(key) not in self._listed) or not (data := self._folder.read(_name(key))):
            return None
        # The hash is of the whole stream, and is checked before Arrow reads a byte of it.
        stream, written = data[:-32], data[-32:].to_pybytes()
        if data.size <= 32 or digest(key, np.frombuffer(stream, np.uint8)).encode() != written:
            return None
        return matrix_of(pa.ipc.open_stream(stream).read_all()["statistics"])

    def put(self, key: str, statistics: np.ndarray) -> None:
        if self._folder.local:
            return self._write(key, statistics)
        self.flush(keep=4 * _UPLOADS)
        return self._uploads.append(self._uploaders.submit(self._write, key, statistics))

    def commit(self) -> None:
        """Called after each task. What has been put must survive a kill, without the driver waiting for a network."""

    def flush(self, keep: int = 0) -> None:
        while len(self._uploads) > keep:
            self._uploads.popleft().result()

    @cached_property
    def _uploaders(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(_UPLOADS)

    def _write(self, key: str, statistics: np.ndarray) -> None:
        table, sink = pa.table({"statistics": matrix_column(statistics)}), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        # The hash catches what a power cut leaves behind, so no shard waits for the disk.
        with self._folder.writing(_name(key), durable=False) as file:
            file.write(stream := sink.getvalue())
            file.write(digest(key, np.frombuffer(stream, np.uint8)).encode())
