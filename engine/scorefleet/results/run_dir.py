"""A run directory: the store, and the tables of every system that has been scored into it. It holds no report text."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scorefleet.columns import digest, matrix_column, matrix_of
from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.files import PathName
from scorefleet.results.folder import Folder, safe_path
from scorefleet.results.manifest import FORMAT, Manifest, MetricEntry, SystemEntry, references_digest
from scorefleet.results.result import SUMMARY, Result
from scorefleet.results.steps import order
from scorefleet.results.store import Store


class RunDir:
    """`manifest.json` is the record, and is written last. `summary.parquet` is made from it."""

    def __init__(self, location: PathName) -> None:
        self.folder = Folder(location)
        self.store = Store(self.folder)

    def manifest(self) -> Manifest:
        try:
            if (data := self.folder.read("manifest.json")) is None:
                return Manifest()
            fields = json.loads(data.to_pybytes())
            if (version := fields["scorefleet_format"]) <= FORMAT:
                return Manifest(**fields)
        except OSError as error:
            raise InputError(f"Cannot use {self.folder} as a run directory: {_reason(error)}.") from None
        except (ValueError, KeyError, TypeError):
            fix = "If it is damaged, delete it and score again: stored results are reused. Else name another with -o."
            raise InputError(f"{self.folder}/manifest.json is not a scorefleet manifest. {fix}") from None
        raise InputError(f"{self.folder} has format {version}, from a later scorefleet. Upgrade to open it.")

    def scored(self) -> Manifest:
        if not (manifest := self.manifest()).systems:
            raise InputError(f"{self.folder} holds no scores. Name a directory that `score -o` or `sweep -o` wrote.")
        return manifest

    def prepare(self) -> None:
        """Fails now, before any scoring, if results could not be kept here."""
        try:
            if not any(map(self.folder.has, ("manifest.json", "store"))):
                if taken := [name for name in ("summary.parquet", "rows", "buckets") if self.folder.has(name)]:
                    raise InputError(f"{self.folder} has its own {taken[0]}. Name a new directory with -o.")
                with self.folder.lock(".lock"):
                    self._write_manifest(self.manifest())
            with self.folder.lock(".lock"):
                self.manifest()
        except OSError as error:
            raise InputError(f"Cannot write to {self.folder}: {_reason(error)}. Name another with -o.") from None

    def free_names(self, corpus: Corpus) -> dict[str, str]:
        """A name for each system that does not replace the scores of another file with the same stem."""
        earlier, names = self.manifest().systems, {}
        for system, texts in corpus.systems.items():
            name, path = system, (corpus.origins.get(system, {}).get("predictions") or {}).get("path")
            folders = list(PurePath(path).parts[1:-1]) if path else []
            while (
                folders
                and name in earlier
                and earlier[name].path != path
                and earlier[name].predictions != digest(texts)
            ):
                name = f"{folders.pop()}/{name}"
            names[system] = name
        return names if len(set(names.values())) == len(names) else dict(zip(names, names, strict=True))

    @contextmanager
    def updating(self) -> Iterator[Manifest]:
        with self.folder.lock(".lock"):
            yield (manifest := self.manifest())
            if all(entry.swept for entry in manifest.systems.values()):
                manifest.systems = {name: manifest.systems[name] for name in sorted(manifest.systems, key=order)}
            with self.folder.writing("summary.parquet") as file:
                pq.write_table(pa.Table.from_pylist(manifest.records(), SUMMARY), file)
            self._write_manifest(manifest)

    def write(self, result: Result, swept: dict[str, list[Any]] | None = None) -> None:
        references = references_digest(result.corpus)
        with self.updating() as manifest:
            for system, texts in result.corpus.systems.items():
                earlier = manifest.systems.get(system)
                entry = SystemEntry(
                    file=earlier.file if earlier else _free_file(system, manifest),
                    rows=len(texts),
                    inputs=result.corpus.origins.get(system, {}),
                    predictions=digest(texts),
                    references=references,
                    counts=result.counts(system),
                    metrics=[MetricEntry.of(result, number, system) for number in range(len(result.jobs))],
                    swept=swept[system] if swept else None,
                )
                self._write_tables(result, system, entry, earlier if earlier and earlier.texts == entry.texts else None)
                manifest.systems[system] = entry
                manifest.broken.pop(system, None)
            manifest.current = [job.signature for job in result.jobs] if swept else []

    def _write_tables(self, result: Result, system: str, entry: SystemEntry, earlier: SystemEntry | None) -> None:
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

        self._write_table("rows", entry, row_blocks())
        self._write_table("buckets", entry, iter([pa.table(sums)]))

    def has_tables(self, entry: SystemEntry) -> bool:
        """Whether their footers are sound. An object store's are trusted: it takes a file whole or not at all."""
        try:
            for kind in ("rows", "buckets") if self.folder.local else ():
                self._read_table(kind, entry, entry.metrics[0], [])
        except InputError:
            return False
        return True

    def has_summary(self) -> bool:
        try:
            with self.folder.open("summary.parquet") as file:
                return pq.ParquetFile(file).read().to_pylist() == self.manifest().records()
        except (OSError, ValueError, pa.ArrowException):
            return False

    def rows(self, entry: SystemEntry, metric: MetricEntry) -> pa.Table:
        return self._read_table("rows", entry, metric, [column.label for column in metric.columns])

    def bucket_sums(self, entry: SystemEntry, metric: MetricEntry) -> tuple[np.ndarray, np.ndarray]:
        """The rows in each bucket, and the sums of their statistics."""
        table = self._read_table("buckets", entry, metric, None)
        return np.from_dlpack(table["rows"].combine_chunks()), matrix_of(table[metric.signature])

    def _read_table(self, kind: str, entry: SystemEntry, metric: MetricEntry, columns: list[str] | None) -> pa.Table:
        try:
            with self.folder.open(f"{kind}/{entry.file}") as source:
                file = pq.ParquetFile(source, page_checksum_verification=True)
                # A run that was stopped may have replaced the table and not yet the manifest.
                texts, *signatures = json.loads(file.schema_arrow.metadata[b"scorefleet"])
                if texts == entry.texts and metric.signature in signatures:
                    return file.read(columns)
        except (OSError, KeyError, TypeError, ValueError, pa.ArrowException):
            pass
        fix = "Delete it and run the command that scored it again: stored results are reused."
        raise InputError(f"{self.folder}/{kind}/{entry.file} is missing, damaged or half replaced. {fix}")

    def _write_table(self, kind: str, entry: SystemEntry, blocks: Iterator[pa.Table]) -> None:
        first, stamp = next(blocks), json.dumps([entry.texts, *(metric.signature for metric in entry.metrics)])
        labels = [field.name for field in first.schema if field.type == pa.string() and field.name != "id"]
        options = {"use_dictionary": labels, "write_statistics": False, "write_page_checksum": True}
        with (
            self.folder.writing(f"{kind}/{entry.file}") as file,
            pq.ParquetWriter(file, first.schema.with_metadata({"scorefleet": stamp}), **options) as writer,
        ):
            for block in chain([first], blocks):
                writer.write_table(block)

    def _write_manifest(self, manifest: Manifest) -> None:
        with self.folder.writing("manifest.json") as file:
            file.write(json.dumps(manifest, default=vars).encode())


def _reason(error: OSError) -> str:
    return str(error.strerror or error).splitlines()[0].rstrip(".")


def _free_file(system: str, manifest: Manifest) -> str:
    """Some file systems ignore letter case."""
    file = f"{safe_path(system)}.parquet"
    if file.casefold() in {entry.file.casefold() for entry in manifest.systems.values()}:
        return f"{safe_path(system)}%{digest(system)[:8]}.parquet"
    return file
