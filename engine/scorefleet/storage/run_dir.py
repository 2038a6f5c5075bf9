"""A run directory: the store, and the tables of every system that has been scored into it. It holds no report text."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from scorefleet.errors import InputError
from scorefleet.hashing import digest
from scorefleet.inputs.checkpoint_names import order
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.paths import PathName
from scorefleet.stats.result import SUMMARY, Scored
from scorefleet.storage.folder import Folder, safe_path
from scorefleet.storage.manifest import FORMAT, Manifest, MetricEntry, SystemEntry, references_digest
from scorefleet.storage.store import Store
from scorefleet.storage.tables import Tables


class RunDir:
    """`manifest.json` is the record, and is written last. `summary.parquet` is made from it."""

    def __init__(self, location: PathName) -> None:
        self.folder = Folder(location)
        self.store, self.tables = Store(self.folder), Tables(self.folder)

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
                and system not in corpus.given_names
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

    def write(self, scored: Scored, swept: dict[str, list[Any]] | None = None) -> Manifest:
        result = scored.result
        references = references_digest(scored.corpus)
        with self.updating() as manifest:
            for system, texts in scored.corpus.systems.items():
                earlier = manifest.systems.get(system)
                entry = SystemEntry(
                    file=earlier.file if earlier else _free_file(system, manifest),
                    rows=len(texts),
                    inputs=scored.corpus.origins.get(system, {}),
                    predictions=digest(texts),
                    references=references,
                    counts=result.counts(system),
                    metrics=[MetricEntry.of(scored, number, system) for number in range(len(result.jobs))],
                    swept=swept[system] if swept else None,
                )
                self.tables.write(result, system, entry, earlier if earlier and earlier.texts == entry.texts else None)
                manifest.systems[system] = entry
                manifest.broken.pop(system, None)
            manifest.current = [job.signature for job in result.jobs] if swept else []
        return manifest

    def has_summary_of(self, manifest: Manifest) -> bool:
        try:
            with self.folder.open("summary.parquet") as file:
                return pq.ParquetFile(file).read().to_pylist() == manifest.records()
        except (OSError, ValueError, pa.ArrowException):
            return False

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
