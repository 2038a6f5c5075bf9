"""A run directory's two tables for each system: its rows' scores, and its statistics summed by bucket.

A table that replaces another waits in staged/ until the manifest has its scores. Each is stamped with what it holds,
so a reader finds the one that its manifest describes in either place.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scorefleet.columns import TEXT, matrix_column, matrix_of
from scorefleet.errors import InputError
from scorefleet.hashing import digest
from scorefleet.stats.result import Result
from scorefleet.storage.folder import Folder
from scorefleet.storage.manifest import Manifest, MetricEntry, SystemEntry

KINDS = ("rows", "buckets")
_STAMP = b"scorefleet"
_SAMPLE_ROWS = 8192
_UNREADABLE = (OSError, KeyError, TypeError, ValueError, pa.ArrowException)


class Tables:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def write(self, result: Result, system: str, entry: SystemEntry, earlier: SystemEntry | None) -> None:
        """If `earlier` is of the same texts, its metrics stay unless a new one has taken the names of their scores."""
        sums = {"rows": result.bucket_rows}
        for number, job in enumerate(result.jobs):
            sums[job.signature] = matrix_column(result.bucket_sums(number, system))
        kept: dict[str, pa.ChunkedArray] = {}
        if earlier and earlier.texts == entry.texts:
            self._keep(earlier, entry, kept, sums)

        def row_blocks() -> Iterator[pa.Table]:
            done = 0
            for block in result.row_blocks(system):
                for name, column in kept.items():
                    block = block.append_column(name, column.slice(done, len(block)))
                done += len(block)
                yield block

        for kind, blocks in (("rows", row_blocks()), ("buckets", iter([pa.table(sums)]))):
            path = table_path(kind, entry)
            self._write(_staged(path) if earlier else path, entry, blocks)

    def publish(self, manifest: Manifest) -> None:
        """Moves the staged tables that the manifest describes to their paths."""
        staged = self._folder.files("staged")
        for entry in manifest.entries() if staged else []:
            for path in (table_path(kind, entry) for kind in KINDS):
                if _staged(path) in staged and self.stamp(_staged(path)) == _stamp_of(entry):
                    with suppress(FileNotFoundError):  # On an object store, another writer may be doing the same.
                        self._folder.move(_staged(path), path)

    def stamp(self, path: str) -> list[str] | None:
        """None unless it is a sound table of ours."""
        with suppress(*_UNREADABLE), self._folder.open(path) as source:
            return _stamp_in(pq.ParquetFile(source))
        return None

    def are_sound(self, entry: SystemEntry) -> bool:
        """Whether their footers are sound. An object store's are trusted: it takes a file whole or not at all."""
        kinds = KINDS if self._folder.local else ()
        return all(_describes(self.stamp(table_path(kind, entry)), entry, entry.metrics[0]) for kind in kinds)

    def rows(self, entry: SystemEntry, metric: MetricEntry) -> pa.Table:
        return self._read("rows", entry, metric, [column.label for column in metric.columns])

    def row_columns(self, entry: SystemEntry, metric: MetricEntry, labels: list[str]) -> pa.Table:
        """Only these, which may include `id`."""
        return self._read("rows", entry, metric, labels)

    def ids(self, entry: SystemEntry) -> pa.Array:
        return self.row_columns(entry, entry.metrics[0], ["id"])["id"].cast(TEXT).combine_chunks()

    def bucket_sums(self, entry: SystemEntry, metrics: list[MetricEntry]) -> tuple[np.ndarray, list[np.ndarray]]:
        """The rows in each bucket, and for each metric the sums of their statistics."""
        signatures = [metric.signature for metric in metrics]
        table = self._read("buckets", entry, metrics[0], ["rows", *signatures])
        return np.from_dlpack(table["rows"].combine_chunks()), [matrix_of(table[name]) for name in signatures]

    def _keep(self, earlier: SystemEntry, entry: SystemEntry, rows: dict[str, Any], sums: dict[str, Any]) -> None:
        """Adds the earlier metrics that stay to the entry, and their columns to `rows` and `sums`."""
        new = {metric.signature: metric for metric in entry.metrics}
        taken = {label for metric in entry.metrics for label in metric.scores}
        for old in earlier.metrics:
            if old.signature in new:
                new[old.signature].pairs_per_second = new[old.signature].pairs_per_second or old.pairs_per_second
            elif taken.isdisjoint(old.scores):
                try:
                    table = self.rows(earlier, old)
                    _, (bucket_sums,) = self.bucket_sums(earlier, [old])
                except InputError:
                    continue
                rows |= dict(zip(table.column_names, table.columns, strict=True))
                sums[old.signature] = matrix_column(bucket_sums)
                entry.metrics.append(old)
                entry.counts = earlier.counts | entry.counts

    def _read(self, kind: str, entry: SystemEntry, metric: MetricEntry, columns: list[str]) -> pa.Table:
        path = table_path(kind, entry)
        for place in (path, _staged(path), path):  # It may move between one look and the next.
            with suppress(*_UNREADABLE), self._folder.open(place) as source:
                file = pq.ParquetFile(source, page_checksum_verification=True)
                if _describes(_stamp_in(file), entry, metric) and set(columns) <= set(file.schema_arrow.names):
                    return file.read(columns, use_threads=False)
        fix = "Run the command that scored it again: stored results are reused."
        raise InputError(f"{self._folder}/{path} is missing or damaged. {fix}")

    def _write(self, path: str, entry: SystemEntry, blocks: Iterator[pa.Table]) -> None:
        first = next(blocks)
        schema = first.schema.with_metadata({_STAMP: json.dumps(_stamp_of(entry))})
        options = {"compression": "zstd", "write_statistics": False, "write_page_checksum": True, **_encodings(first)}
        with self._folder.writing(path) as file, pq.ParquetWriter(file, schema, **options) as writer:
            for block in chain([first], blocks):
                writer.write_table(block)


def table_path(kind: str, entry: SystemEntry) -> str:
    return f"{entry.folder}{kind}/{entry.file}"


def _staged(path: str) -> str:
    return f"staged/{digest(path)}.parquet"


def _stamp_of(entry: SystemEntry) -> list[str]:
    labels = digest(*(column.label for metric in entry.metrics for column in metric.columns))
    return [entry.texts, *(metric.signature for metric in entry.metrics), labels]


def _stamp_in(file: pq.ParquetFile) -> list[str]:
    return json.loads(file.schema_arrow.metadata[_STAMP])


def _describes(stamp: list[str] | None, entry: SystemEntry, metric: MetricEntry) -> bool:
    return stamp is not None and entry.texts in stamp and metric.signature in stamp


def _encodings(block: pa.Table) -> dict[str, list[str]]:
    """Labels and ratios of counts repeat, and a dictionary halves them. Other numbers do best byte by byte."""
    repeating: list[str] = []
    varied: list[str] = []
    for name, column in zip(block.column_names, block[:_SAMPLE_ROWS].columns, strict=True):
        if column.type == pa.float64():
            values = np.from_dlpack(column.combine_chunks()) if not column.null_count else np.empty(0)
            (repeating if 2 * len(np.unique(values)) < len(values) else varied).append(name)
        elif column.type == pa.string() and name != "id":
            repeating.append(name)
    return {"use_dictionary": repeating, "use_byte_stream_split": varied}
