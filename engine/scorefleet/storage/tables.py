"""A run directory's two tables for each system: its rows' scores, and its statistics summed by bucket.

A table that replaces another waits in staged/ until the manifest has its scores. Each is stamped with what it holds,
so a reader finds the one that its manifest describes in either place. Where workers write the rows, that table is a
folder of parts.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scorefleet.columns import TEXT, matrix_column, matrix_of
from scorefleet.errors import InputError
from scorefleet.hashing import digest
from scorefleet.stats.result import Result, part_name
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

        tables = {"buckets": iter([pa.table(sums)])}
        if entry.parts is None:
            tables["rows"] = _with_columns(result.row_blocks(system), kept)
        elif kept:  # The workers' parts lack those columns.
            parts = list(map(_staged_part, entry.parts.names))
            tables["rows"] = _with_columns(self._taken(parts), kept)
            entry.parts = None
        for kind, blocks in tables.items():
            path = table_path(kind, entry)
            self._write(_staged(path) if earlier else path, _stamp_of(entry), blocks)

    def write_part(self, token: str, number: int, rows: pa.Table) -> None:
        """A worker's rows wait in staged/ until the manifest names them."""
        self._write(_staged_part(part_name(token, number)), [token], iter([rows]))

    def publish(self, manifest: Manifest) -> None:
        """Moves the staged tables that the manifest describes to their paths."""
        staged = self._folder.files("staged")
        for entry in manifest.entries() if staged else []:
            moves = {source: path for path, source in _part_paths(entry).items() if source in staged}
            if moves:
                self._folder.clear(table_path("rows", entry), spared=set(_part_paths(entry)))
            for path in _file_paths(entry):
                if _staged(path) in staged and self.stamp(_staged(path)) == _stamp_of(entry):
                    moves[_staged(path)] = path
                    if self._folder.is_folder(path):
                        self._folder.delete_folder(path)
            self._folder.map(partial(self._move, moves), moves)

    def _move(self, targets: dict[str, str], source: str) -> None:
        with suppress(FileNotFoundError):  # On an object store, another writer may be doing the same.
            self._folder.move(source, targets[source])

    def _taken(self, paths: list[str]) -> Iterator[pa.Table]:
        """Each table, which is deleted once it is read."""
        for path in paths:
            with self._folder.open(path) as source:
                table = pq.ParquetFile(source, page_checksum_verification=True).read()
            self._folder.delete(path)
            yield table

    def stamp(self, path: str) -> list[str] | None:
        """None unless it is a sound table of ours."""
        with suppress(*_UNREADABLE), self._folder.open(path) as source:
            return _stamp_in(pq.ParquetFile(source))
        return None

    def are_sound(self, entry: SystemEntry) -> bool:
        """Whether their footers are sound. An object store's are trusted: it takes a file whole or not at all."""
        paths = paths_of(entry) if self._folder.local else []
        return all(_describes(self.stamp(path), entry, entry.metrics[0]) for path in paths)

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
        files = _part_paths(entry) if kind == "rows" and entry.parts else {path: _staged(path)}
        return pa.concat_tables(self._read_file(path, staged, entry, metric, columns) for path, staged in files.items())

    def _read_file(
        self, path: str, staged: str, entry: SystemEntry, metric: MetricEntry, columns: list[str]
    ) -> pa.Table:
        for place in (path, staged, path):  # It may move between one look and the next.
            with suppress(*_UNREADABLE), self._folder.open(place) as source:
                file = pq.ParquetFile(source, page_checksum_verification=True)
                if _describes(_stamp_in(file), entry, metric) and set(columns) <= set(file.schema_arrow.names):
                    return file.read(columns, use_threads=False)
        fix = "Run the command that scored it again: stored results are reused."
        raise InputError(f"{self._folder}/{path} is missing or damaged. {fix}")

    def _write(self, path: str, stamp: list[str], blocks: Iterator[pa.Table]) -> None:
        first = next(blocks)
        schema = first.schema.with_metadata({_STAMP: json.dumps(stamp)})
        options = {"compression": "zstd", "write_statistics": False, "write_page_checksum": True, **_encodings(first)}
        with self._folder.writing(path) as file, pq.ParquetWriter(file, schema, **options) as writer:
            for block in chain([first], blocks):
                writer.write_table(block)


def table_path(kind: str, entry: SystemEntry) -> str:
    return f"{entry.folder}{kind}/{entry.file}"


def paths_of(entry: SystemEntry) -> list[str]:
    """Of all its files, once they are published."""
    return [*_file_paths(entry), *_part_paths(entry)]


def _file_paths(entry: SystemEntry) -> list[str]:
    """Of its tables that are one file each."""
    return [table_path(kind, entry) for kind in KINDS if kind != "rows" or not entry.parts]


def _part_paths(entry: SystemEntry) -> dict[str, str]:
    """Each part's path, and where it waits before it is published."""
    names = entry.parts.names if entry.parts else []
    return {f"{table_path('rows', entry)}/{name}": _staged_part(name) for name in names}


def _staged_part(name: str) -> str:
    return f"staged/{name}"


def _with_columns(blocks: Iterator[pa.Table], columns: dict[str, pa.ChunkedArray]) -> Iterator[pa.Table]:
    done = 0
    for block in blocks:
        for name, column in columns.items():
            block = block.append_column(name, column.slice(done, len(block)))
        done += len(block)
        yield block


def _staged(path: str) -> str:
    return f"staged/{digest(path)}.parquet"


def _stamp_of(entry: SystemEntry) -> list[str]:
    labels = digest(*(column.label for metric in entry.metrics for column in metric.columns))
    return [entry.texts, *(metric.signature for metric in entry.metrics), labels]


def _stamp_in(file: pq.ParquetFile) -> list[str]:
    return json.loads(file.schema_arrow.metadata[_STAMP])


def _describes(stamp: list[str] | None, entry: SystemEntry, metric: MetricEntry) -> bool:
    if entry.parts and stamp == [entry.parts.token]:
        return True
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
