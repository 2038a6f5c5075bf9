"""A run directory: the store, and the tables of every system that has been scored into it. It holds no report text."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from scorefleet.columns import digest, matrix_column
from scorefleet.errors import InputError
from scorefleet.files import replacing, safe_path
from scorefleet.inputs.corpus import Corpus
from scorefleet.results.result import SUMMARY, Result
from scorefleet.results.store import Store

FORMAT = 1


class RunDir:
    """`manifest.json` is the record, and is written last. `summary.parquet` is made from it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = Store(path / "store")

    def systems(self) -> dict[str, dict[str, Any]]:
        file = self.path / "manifest.json"
        if not file.exists():
            return {}
        try:
            manifest = json.loads(file.read_bytes())
            version, systems = manifest["scorefleet_format"], manifest["systems"]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{file} is not a scorefleet manifest. Name another directory with -o.") from None
        if version > FORMAT:
            raise InputError(f"{self.path} has format {version}, from a later scorefleet. Upgrade to open it.")
        return systems

    def prepare(self) -> None:
        """Fails now, before any scoring, if results could not be kept here."""
        try:
            if not (self.path / "manifest.json").exists():
                if taken := [name for name in ("summary.parquet", "rows", "buckets") if (self.path / name).exists()]:
                    raise InputError(f"{self.path} has its own {taken[0]}. Name a new directory with -o.")
                with self._lock():
                    self._write_manifest(self.systems())
            with self._lock():
                self.systems()
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror}. Name another directory with -o."
            ) from None

    def free_names(self, corpus: Corpus) -> dict[str, str]:
        """A name for each system that does not replace the scores of another file with the same stem."""
        earlier, names = self.systems(), {}
        for system, texts in corpus.systems.items():
            name, path = system, _predictions_path(corpus.origins.get(system, {}))
            folders = list(Path(path).parts[1:-1]) if path else []
            while folders and name in earlier:
                if _predictions_path(earlier[name]["inputs"]) == path or earlier[name]["predictions"] == digest(texts):
                    break
                name = f"{folders.pop()}/{name}"
            names[system] = name
        return names

    def write(self, result: Result) -> None:
        with self._lock():
            systems = self.systems()
            for system in result.systems:
                systems[system] = self._write_system(result, system, systems)
            records = [
                {"system": system, "score": score, **values, "rows": entry["rows"], "signature": metric["signature"]}
                for system, entry in systems.items()
                for metric in entry["metrics"]
                for score, values in metric["scores"].items()
            ]
            self._write_table(pa.Table.from_pylist(records, SUMMARY), "summary.parquet")
            self._write_manifest(systems)

    def _write_system(self, result: Result, system: str, systems: dict[str, dict[str, Any]]) -> dict[str, Any]:
        corpus, earlier = result.corpus, systems.get(system)
        sides = [corpus.references, *(side for side in (corpus.ids, corpus.sources) if side is not None)]
        entry: dict[str, Any] = {
            "file": earlier["file"] if earlier else _free_file(system, systems),
            "rows": len(corpus),
            "inputs": corpus.origins.get(system, {}),
            "predictions": digest(corpus.systems[system]),
            "references": digest(*sides),
            "counts": result.counts(system),
            "metrics": [_metric_entry(result, number, system) for number in range(len(result.jobs))],
        }
        rows, sums = result.rows_of(system), pa.table({"rows": result.bucket_rows})
        for number, job in enumerate(result.jobs):
            sums = sums.append_column(job.signature, matrix_column(result.bucket_sums(number, system)))
        if earlier and all(earlier[key] == entry[key] for key in ("predictions", "references")):
            rows, sums = self._keep_other_metrics(earlier, entry, rows, sums)
        self._write_table(rows, f"rows/{entry['file']}")
        self._write_table(sums, f"buckets/{entry['file']}")
        return entry

    def _keep_other_metrics(
        self, earlier: dict[str, Any], entry: dict[str, Any], rows: pa.Table, sums: pa.Table
    ) -> tuple[pa.Table, pa.Table]:
        """The texts are the same, so an earlier metric stays unless a new one has taken its scores' names."""
        taken = set(rows.column_names)
        for metric in earlier["metrics"]:
            for again in (new for new in entry["metrics"] if new["signature"] == metric["signature"]):
                again["pairs_per_second"] = again["pairs_per_second"] or metric["pairs_per_second"]
            if taken.isdisjoint(metric["columns"]):
                old_rows = self._read_table(f"rows/{entry['file']}", metric["columns"])
                old_sums = self._read_table(f"buckets/{entry['file']}", [metric["signature"]])
                if old_rows is None or old_sums is None:
                    continue
                entry["metrics"].append(metric)
                rows, sums = (
                    pa.table({**dict(zip(new.column_names, new.columns, strict=True)), **old})
                    for new, old in ((rows, old_rows), (sums, old_sums))
                )
                entry["counts"] = earlier["counts"] | entry["counts"]
        return rows, sums

    def _read_table(self, name: str, columns: list[str]) -> dict[str, pa.ChunkedArray] | None:
        try:
            table = pq.ParquetFile(self.path / name).read()
            return {column: table[column] for column in columns}
        except (OSError, KeyError, pa.ArrowException):
            return None

    def _write_table(self, table: pa.Table, name: str) -> None:
        with replacing(self.path / name) as draft:
            pq.write_table(table, draft, use_dictionary=False)

    def _write_manifest(self, systems: dict[str, dict[str, Any]]) -> None:
        with replacing(self.path / "manifest.json") as draft:
            draft.write_text(json.dumps({"scorefleet_format": FORMAT, "systems": systems}, indent=1))

    def _lock(self) -> FileLock:
        return FileLock(self.path / ".lock")


def _predictions_path(origin: dict[str, Any]) -> str | None:
    return (origin.get("predictions") or {}).get("path")


def _free_file(system: str, systems: dict[str, dict[str, Any]]) -> str:
    """Some file systems ignore letter case."""
    file = f"{safe_path(system)}.parquet"
    if file.casefold() in {entry["file"].casefold() for entry in systems.values()}:
        return f"{safe_path(system)}%{digest(system)[:8]}.parquet"
    return file


def _metric_entry(result: Result, number: int, system: str) -> dict[str, Any]:
    job = result.jobs[number]
    records = [r for r in result.summary.to_pylist() if r["system"] == system and r["signature"] == job.signature]
    columns = job.metric.row_columns(result.statistics.of(number, system)[:1])
    return {
        "name": job.metric.name,
        "options": job.metric.options,
        "signature": job.signature,
        "pairs_per_second": result.statistics.pairs_per_second(number),
        "columns": [shown.label for shown in job.shown(list(columns))],
        "shown": job.shown(list(result.totals(number, system))),
        "scores": {record["score"]: {key: record[key] for key in ("value", "low", "high")} for record in records},
    }
