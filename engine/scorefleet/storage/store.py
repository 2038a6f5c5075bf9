"""Results addressed by content: each is one system's statistics for one metric on one shard."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, takewhile
from typing import Protocol, Self

import numpy as np

from scorefleet.hashing import HASH_DIGITS, digest
from scorefleet.inputs.corpus import REFERENCES, SOURCES, Corpus, predictions_of
from scorefleet.metrics.base import Needs
from scorefleet.storage import codec, format_1, packs, sessions
from scorefleet.storage.folder import Folder
from scorefleet.storage.pack_reader import PackReader
from scorefleet.storage.pack_writers import Appender, Records, Uploader

# Both sizes are part of the run directory's format: other boundaries would miss every stored result.
# A neural shard is small because it is what an interruption costs, and on a CPU that is minutes.
LEXICAL_SHARD_ROWS = 8192
NEURAL_SHARD_ROWS = 256
_SMALL_PACK_BYTES = 1 << 20
_MOST_SMALL_PACKS = 64
_FILES_AT_ONCE = 256


def shard_rows(needs: Needs) -> int:
    return {Needs.CORE: LEXICAL_SHARD_ROWS, Needs.DEVICE: NEURAL_SHARD_ROWS}[needs]


def shards_of(rows: range, needs: Needs) -> list[range]:
    size = shard_rows(needs)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def part_key(key: str, number: int) -> str:
    """A shard that takes several tasks is stored in parts until it is whole."""
    return digest(key, f"part {number}")


class Keys:
    """The address of each result: a hash of the job and of the texts that it reads on the shard."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._digests: dict[tuple[str, range], str] = {}

    def of(self, job: str, reads_sources: bool, system: str, shard: range) -> str:
        columns = [REFERENCES, predictions_of(system)]
        if reads_sources:
            columns.append(SOURCES)
        return digest(job, *(self._digest(column, shard) for column in columns))

    def _digest(self, column: str, shard: range) -> str:
        if (column, shard) not in self._digests:
            self._digests[column, shard] = digest(self._corpus.hash_of_shard(column, shard))
        return self._digests[column, shard]


class Results(Protocol):
    """What scoring asks of a store."""

    def get(self, key: str) -> np.ndarray | None: ...

    def put(self, key: str, statistics: np.ndarray) -> None: ...

    def commit(self) -> None: ...


class Store:
    """Its records are statistics, and lists of the keys that a score is made from."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._session = sessions.Session(folder)
        self._reader = PackReader(folder)
        self._writer = (Appender if folder.local else Uploader)(folder, self._session.new_pack_name)
        self._uncommitted: Records = []
        self._unlisted: dict[str, int] = {}
        """The generations of the keys that were put since the packs were listed."""
        self._is_listed = False
        self.unpacked: set[str] = set()
        """The keys of format 1's files."""

    @contextmanager
    def scoring(self) -> Iterator[Self]:
        """What is put in this block is written by its end. Until `finish`, `prune` keeps it."""
        self.refresh()
        try:
            yield self
        finally:
            self.flush()

    def refresh(self) -> None:
        self._session.begin()
        self.list_packs()

    @property
    def session(self) -> str:
        return self._session.name

    def places_of(self, keys: Iterable[str]) -> dict[str, np.ndarray]:
        """Each pack's index, cut down to these keys and their stored parts, as of the last listing."""
        wanted = []
        for key in keys if self._reader.indexes else ():
            parts = (part_key(key, number) for number in count())
            wanted += [key, *takewhile(self.has, parts)]
        return self._reader.indexes_of(map(bytes.fromhex, wanted))

    def get(self, key: str) -> np.ndarray | None:
        """None if the result is missing or damaged. Either way it is worked out again."""
        body = self._read(key)
        if body is None and key in self.unpacked:
            statistics = format_1.read_result(self._folder, key)
            if statistics is not None:
                return statistics
            self.list_packs()  # Another command may have just packed it.
            body = self._read(key)
        return None if body is None else codec.decode(body)

    def has(self, key: str) -> bool:
        """As of the last listing."""
        return self._generation(key) > 0

    def put(self, key: str, statistics: np.ndarray) -> None:
        """It replaces any earlier result of this key."""
        self._add(key, codec.encode(statistics))

    def get_keys(self, key: str) -> list[str] | None:
        body = self._read(key)
        if body is None:
            return None
        digits = body.hex()
        return [digits[start : start + HASH_DIGITS] for start in range(0, len(digits), HASH_DIGITS)]

    def put_keys(self, keys: Iterable[str]) -> str:
        """Returns the key of the list."""
        digits = "".join(keys)
        key = digest("keys", digits)
        if key not in self._unlisted and self._read(key) is None:
            self._add(key, bytes.fromhex(digits))
        return key

    def commit(self) -> None:
        """Called after each task. What has been put must survive a kill, without the driver waiting for a network."""
        records = self._uncommitted
        self._uncommitted = []
        if records:
            self._writer.commit(records)

    def flush(self) -> None:
        self.commit()
        self._writer.close()

    def finish(self) -> None:
        """Called under the run's lock, once the manifest has the scores. Many small packs are joined."""
        self._session.end()
        small = [name for name, size in self._reader.sizes.items() if size < _SMALL_PACK_BYTES]
        if len(small) > _MOST_SMALL_PACKS:
            running, stopped = sessions.unfinished(self._folder)
            self.repack([name for name in small if sessions.session_of(name) not in running])
            self._folder.delete(*map(sessions.marker_of, stopped))

    def list_packs(self) -> dict[str, np.ndarray]:
        """Looks at what there is now, and returns each pack's index."""
        self.flush()
        tried = None
        while True:
            files = self._folder.files("store")
            sizes = {name: info.size for name, info in files.items() if name.endswith(packs.SUFFIX)}
            try:
                self._reader.load(sizes)
                break
            except FileNotFoundError:  # A pack goes only once a newer one has its records.
                if sizes == tried:
                    raise
                tried = sizes
        self.unpacked = set(filter(None, map(format_1.key_of, files)))
        self._unlisted.clear()
        self._is_listed = True
        return self._reader.indexes

    def repack(self, names: Collection[str], wanted: Collection[bytes] | None = None) -> None:
        """Puts new packs in place of these, with the wanted records or else all."""
        copied: dict[bytes, int] = {}
        for name in names:
            data = self._folder.read(name)
            for _, record in packs.scan(data.to_pybytes() if data else b""):
                if record.generation > copied.get(record.key, 0) and (wanted is None or record.key in wanted):
                    copied[record.key] = record.generation
                    self._uncommitted.append(record)
            self.commit()
        self.flush()
        self._folder.delete(*names)

    def pack_format_1(self) -> None:
        """Copies its files' results into packs."""
        keys = sorted(key for key in self.unpacked if self._reader.read(bytes.fromhex(key)) is None)
        for start in range(0, len(keys), _FILES_AT_ONCE):
            some = keys[start : start + _FILES_AT_ONCE]
            results = self._folder.map(lambda key: format_1.read_result(self._folder, key), some)
            for key, statistics in zip(some, results, strict=True):
                if statistics is not None:
                    self.put(key, statistics)
            self.commit()

    def _generation(self, key: str) -> int:
        if not self._is_listed:
            self.list_packs()
        return self._unlisted.get(key) or self._reader.generation(bytes.fromhex(key))

    def _add(self, key: str, body: bytes) -> None:
        generation = self._generation(key) + 1
        self._uncommitted.append(packs.Record(bytes.fromhex(key), generation, body))
        self._unlisted[key] = generation

    def _read(self, key: str) -> bytes | None:
        if not self._is_listed or key in self._unlisted:
            self.list_packs()
        while True:
            with suppress(FileNotFoundError):
                return self._reader.read(bytes.fromhex(key))
            listed = self._reader.sizes
            self.list_packs()
            if self._reader.sizes == listed:
                return None
