"""A run directory: the store, and the tables of every test set and system. It holds no report text."""

import json
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from scorefleet.errors import InputError
from scorefleet.hashing import MOST_ROWS_HASHED_WHOLE
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.paths import PathName
from scorefleet.stats.result import SUMMARY, Scored
from scorefleet.storage import format_1
from scorefleet.storage.folder import Folder, free_path, reason_of
from scorefleet.storage.manifest import FORMAT, Manifest, Swept, TestSet, references_digest
from scorefleet.storage.naming import can_hold, origin_of, other_names, test_set_for
from scorefleet.storage.recording import record
from scorefleet.storage.store import Store
from scorefleet.storage.tables import KINDS, Tables

TABLE_FOLDERS = (*KINDS, "test-sets", "staged")

log = logging.getLogger(__name__)

T = TypeVar("T")


class RunDir:
    """`manifest.json` is the record: a change has happened once it is written. `summary.parquet` is made from it."""

    def __init__(self, location: PathName, only: Collection[str] | None = None) -> None:
        """With `only`, readers see these test sets and no others."""
        self._only = only
        self.folder = Folder(location)
        self.store = Store(self.folder)
        self.tables = Tables(self.folder)

    def manifest(self) -> Manifest:
        try:
            data = self.folder.read("manifest.json")
            if data is None:
                return Manifest()
            fields = json.loads(data.to_pybytes())
            version = fields["scorefleet_format"]
            if version <= FORMAT:
                return Manifest(**fields) if version == FORMAT else format_1.read_manifest(fields)
        except OSError as error:
            raise InputError(f"Cannot use {self.folder} as a run directory: {reason_of(error)}.") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            fix = "If it is damaged, delete it and score again: stored results are reused. Else name another with -o."
            raise InputError(f"{self.folder}/manifest.json is not a scorefleet manifest. {fix}") from None
        raise InputError(f"{self.folder} has format {version}, from a later scorefleet. Upgrade to open it.")

    def scored(self) -> Manifest:
        manifest = self.manifest()
        if self._only is not None:
            manifest.test_sets = {name: manifest.test_sets[name] for name in self._only if name in manifest.test_sets}
        if not manifest.test_sets:
            raise InputError(f"{self.folder} holds no scores. Name a directory that `score -o` or `sweep -o` wrote.")
        return manifest

    def read(self, reader: Callable[[Manifest], T]) -> T:
        """What `reader` makes of one whole state. It takes no lock, and starts again if a writer overtakes it."""
        manifest = self.scored()
        while True:
            try:
                return reader(manifest)
            except InputError:
                newer = self.scored()
                if newer.entries() == manifest.entries():
                    raise
                manifest = newer

    def prepare(self) -> None:
        """Fails now, before any scoring, if results could not be kept here."""
        try:
            if not any(map(self.folder.has, ("manifest.json", "store"))):
                self._refuse_files_of_others()
            with self.locked() as manifest:
                if not self.folder.has("manifest.json"):
                    self._write_manifest(manifest)
        except OSError as error:
            raise InputError(f"Cannot write to {self.folder}: {reason_of(error)}. Name another with -o.") from None

    def hashes_whole(self, rows: int) -> bool:
        """Whether a corpus of so many rows must be hashed as format 1 did, for its scores to go with those here."""
        if rows <= MOST_ROWS_HASHED_WHOLE:
            return False
        return any(entry.hashed_whole and entry.rows == rows for entry in self.manifest().entries())

    def matched(self, corpus: Corpus) -> Corpus:
        return replace(corpus, hashed_whole=True) if self.hashes_whole(len(corpus)) else corpus

    def check_test_set(self, corpus: Corpus, name: str | None) -> None:
        """Refuses now what `write` would: the name of a test set that has other references."""
        if name is not None:
            test_set_for(self.manifest(), references_digest(self.matched(corpus)), origin_of(corpus), name)

    @contextmanager
    def locked(self) -> Iterator[Manifest]:
        """For a writer. What a killed one left half done is finished first."""
        with self.folder.lock(".lock"):
            manifest = self._migrated()
            self.tables.publish(manifest)
            yield manifest

    @contextmanager
    def updating(self) -> Iterator[Manifest]:
        with self.locked() as manifest:
            yield manifest
            self.commit(manifest)

    def commit(self, manifest: Manifest) -> None:
        """The caller has the lock."""
        self._write_manifest(manifest)
        self.tables.publish(manifest)
        self._write_summary(manifest)

    def write(
        self,
        scored: Scored,
        test_set: str | None = None,
        swept: Mapping[str, Swept] | None = None,
        takes_over: bool = False,
    ) -> dict[str, str]:
        """Sets the result's test set, and returns the name that each of its systems has in the run.

        With `takes_over`, a test set of this name that has other references gets another name, and keeps its scores.
        """
        with self.locked() as manifest:
            if takes_over and test_set in manifest.test_sets:
                _make_way(manifest, test_set, scored.corpus)
            names = record(scored, test_set, swept or {}, manifest, self.store, self.tables)
            self.commit(manifest)
            self.store.finish()
        return names

    def has_summary_of(self, manifest: Manifest) -> bool:
        try:
            with self.folder.open("summary.parquet") as file:
                return pq.ParquetFile(file).read().to_pylist() == manifest.records()
        except (OSError, ValueError, pa.ArrowException):
            return False

    def _refuse_files_of_others(self) -> None:
        taken = [name for name in ("summary.parquet", *TABLE_FOLDERS) if self.folder.has(name)]
        if taken and not self.folder.has("manifest.json"):  # Another command may have just begun here.
            raise InputError(f"{self.folder} has its own {taken[0]}. Name a new directory with -o.")

    def _migrated(self) -> Manifest:
        """The manifest, once the directory has this format. The caller has the lock.

        Nothing of format 1 is deleted until the manifest says format 2, and the next call finishes what a kill left.
        """
        manifest = self.manifest()
        if any(map(format_1.key_of, self.folder.files("store"))):
            self.store.list_packs()
            self.store.pack_format_1()
        keys = sorted(self.store.unpacked)
        if manifest.scorefleet_format < FORMAT:
            manifest.scorefleet_format = FORMAT
            manifest.format_1_results = self.store.put_keys(keys)
            self.store.flush()
            self._write_summary(manifest)
            self._write_manifest(manifest)
        if keys:
            self.store.flush()
            self.folder.map(self.folder.delete_folder, set(map(format_1.folder_of, keys)))
            self.store.list_packs()
        return manifest

    def _write_manifest(self, manifest: Manifest) -> None:
        with self.folder.writing("manifest.json") as file:
            file.write(json.dumps(manifest, default=vars).encode())

    def _write_summary(self, manifest: Manifest) -> None:
        with self.folder.writing("summary.parquet") as file:
            pq.write_table(pa.Table.from_pylist(manifest.records(), SUMMARY), file)


def _make_way(manifest: Manifest, name: str, corpus: Corpus) -> None:
    """No table moves, since each system's entry says where its tables are."""
    test_sets = manifest.test_sets
    if can_hold(test_sets[name], references_digest(corpus), origin_of(corpus)):
        return
    free = next(other for other in other_names(name, None) if other not in test_sets)
    taken = {test_set.folder.casefold() for test_set in test_sets.values()}
    test_sets[free] = test_sets[name]
    test_sets[name] = TestSet(free_path("test-sets/{}/", name.replace("/", "-"), taken, free))
    log.info("The references of %s have changed. Its earlier scores are kept, as the test set %s.", name, free)
