"""A run directory's two tables for each system: its rows' scores, and its statistics summed by bucket."""

import json
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scorefleet.columns import matrix_column, matrix_of
from scorefleet.errors import InputError
from scorefleet.stats.result import Result
from scorefleet.storage.folder import Folder
from scorefleet.storage.manifest import MetricEntry, SystemEntry


class Tables:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def write(self, result: Result, system: str, entry: SystemEntry, earlier: SystemEntry | None) -> None:
        """`earlier` is of the same texts, so its metrics stay unless a new one has taken the names of their scores."""
        sums = {"rows": result.bucket_rows}
        sums |= {job.signature: matrix_column(result.bucket_sums(n, system)) for n, job in enumerate(result.jobs)}
        taken = {label for metric in entry.metrics for label in metric.scores}
        kept: dict[str, pa.ChunkedArray] = {}
        for old in earlier.metrics if earlier else []:
            for new in (metric for metric in entry.metrics if metric.signature == old.signature):
                new.pairs_per_second = new.pairs_per_second or old.pairs_per_second
            if earlier and old.signature not in sums and taken.isdisjoint(old.scores):
                try:
                    rows, bucket_sums = self.rows(earlier, old), self.bucket_sums(earlier, old)[1]
                except InputError:
                    continue
                kept |= dict(zip(rows.column_names, rows.columns, strict=True))
                sums[old.signature] = matrix_column(bucket_sums)
                entry.metrics.append(old)
                entry.counts = earlier.counts | entry.counts

        def row_blocks() -> Iterator[pa.Table]:
            done = 0
            for block in result.row_blocks(system):
                for name, column in kept.items():
                    block = block.append_column(name, column.slice(done, len(block)))
                done += len(block)
                yield block

        self._write("rows", entry, row_blocks())
        self._write("buckets", entry, iter([pa.table(sums)]))

    def are_sound(self, entry: SystemEntry) -> bool:
        """Whether their footers are sound. An object store's are trusted: it takes a file whole or not at all."""
        try:
            for kind in ("rows", "buckets") if self._folder.local else ():
                self._read(kind, entry, entry.metrics[0], [])
        except InputError:
            return False
        return True

    def rows(self, entry: SystemEntry, metric: MetricEntry) -> pa.Table:
        return self._read("rows", entry, metric, [column.label for column in metric.columns])

    def bucket_sums(self, entry: SystemEntry, metric: MetricEntry) -> tuple[np.ndarray, np.ndarray]:
        """The rows in each bucket, and the sums of their statistics."""
        table = self._read("buckets", entry, metric, None)
        return np.from_dlpack(table["rows"].combine_chunks()), matrix_of(table[metric.signature])

    def _read(self, kind: str, entry: SystemEntry, metric: MetricEntry, columns: list[str] | None) -> pa.Table:
        try:
            with self._folder.open(f"{kind}/{entry.file}") as source:
                file = pq.ParquetFile(source, page_checksum_verification=True)
                # A run that was stopped may have replaced the table and not yet the manifest.
                texts, *signatures = json.loads(file.schema_arrow.metadata[b"scorefleet"])
                if texts == entry.texts and metric.signature in signatures:
                    return file.read(columns)
        except (OSError, KeyError, TypeError, ValueError, pa.ArrowException):
            pass
        fix = "Delete it and run the command that scored it again: stored results are reused."
        raise InputError(f"{self._folder}/{kind}/{entry.file} is missing, damaged or half replaced. {fix}")

    def _write(self, kind: str, entry: SystemEntry, blocks: Iterator[pa.Table]) -> None:
        first, stamp = next(blocks), json.dumps([entry.texts, *(metric.signature for metric in entry.metrics)])
        labels = [field.name for field in first.schema if field.type == pa.string() and field.name != "id"]
        options = {"use_dictionary": labels, "write_statistics": False, "write_page_checksum": True}
        with (
            self._folder.writing(f"{kind}/{entry.file}") as file,
            pq.ParquetWriter(file, first.schema.with_metadata({"scorefleet": stamp}), **options) as writer,
        ):
            for block in chain([first], blocks):
                writer.write_table(block)
