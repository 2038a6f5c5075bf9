"""References as R2Gen's training code (Chen et al. 2020) hands them to its scorer."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from scorefleet.errors import InputError
from scorefleet.files import replacing
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.paths import PathName
from scorefleet.inputs.reports import read_reports
from scorefleet.notes import reading_quietly

Collection = Literal["iu-xray", "mimic-cxr"]

SPLITS = ("train", "val", "test")
_UNKNOWN = "<unk>"
_QUOTES_AND_SLASHES = str.maketrans("", "", "\"'/\\")
# Its pattern has the range from ":" to "[", so it takes "<", "=", ">" and "@" too, and leaves the hyphen.
_PUNCTUATION = str.maketrans("", "", ".,?;*!%^&_+():<=>@[]{}")


@dataclass(frozen=True)
class Settings:
    collection: Collection
    min_count: int
    max_length: int
    """It counts the token that opens a report, so one word fewer is kept."""


_PUBLISHED = {"iu-xray": Settings("iu-xray", 3, 60), "mimic-cxr": Settings("mimic-cxr", 10, 100)}


def clean(report: str, collection: Collection) -> list[str]:
    """A report's tokens. Each run of marks is halved a fixed number of times, so a very long one leaves several."""
    halvings = {".": 3}
    if collection == "mimic-cxr":
        report = report.replace("\n", " ")
        halvings = {"_": 7, " ": 6, ".": 8}
    for mark, times in halvings.items():
        for _ in range(times):
            report = report.replace(2 * mark, mark)
    # The numbers of a list go, and so does the end of any other number that stands before a full stop.
    report = report.replace("1. ", "")
    for before in (". ", " "):
        for number in range(2, 6):
            report = report.replace(f"{before}{number}. ", ". ")
    sentences = report.strip().lower().split(". ")
    bare = (sentence.translate(_QUOTES_AND_SLASHES).translate(_PUNCTUATION) for sentence in sentences)
    return [token for sentence in bare for token in (*sentence.split(), ".")]


def prepare(
    annotations: PathName, out: Path, collection: Collection | None, min_count: int | None, max_length: int | None
) -> tuple[Settings, dict[str, int]]:
    """Writes a file for each split. Returns the settings, and counts to show."""
    splits = {split: _read(annotations, split) for split in SPLITS}
    settings = _PUBLISHED[collection or _collection_of(splits["train"])]
    settings = replace(
        settings, min_count=min_count or settings.min_count, max_length=max_length or settings.max_length
    )
    tokens = {
        split: [clean(report, settings.collection) for report in reports.values()] for split, reports in splits.items()
    }
    frequencies = Counter(token for report in tokens["train"] for token in report)
    known = {token for token, count in frequencies.items() if count >= settings.min_count}
    for split, reports in tokens.items():
        kept = (report[: settings.max_length - 1] for report in reports)
        references = [" ".join(token if token in known else _UNKNOWN for token in report) for report in kept]
        columns = {"id": list(splits[split]), "reference": references}
        with replacing(out / f"{split}.parquet") as draft:
            draft.touch(0o600)
            pq.write_table(pa.table(columns, metadata={"scorefleet.r2gen": json.dumps(asdict(settings))}), draft)
    cut = sum(len(report) >= settings.max_length for report in tokens["test"])
    counts = {split: len(reports) for split, reports in splits.items()}
    return settings, counts | {"words in the vocabulary": len(known), "test reports that are cut": cut}


def _read(annotations: PathName, split: str) -> dict[str, str]:
    """By id. MIMIC-CXR has a record for each image, and R2Gen scores every one."""
    reports: dict[str, str] = {}
    with reading_quietly():
        for ids, texts in read_reports(
            annotations, ReadOptions(split=split, id_column="id", prediction_column="report")
        ):
            assert ids is not None, "the column was named"
            reports.update(zip(ids.to_pylist(), texts.to_pylist(), strict=True))
    return reports


def _collection_of(ids: Iterable[str]) -> Collection:
    if all(each.startswith("CXR") for each in ids):
        return "iu-xray"
    if all(len(each) == 44 and each.count("-") == 4 for each in ids):  # A DICOM id is five groups of eight digits.
        return "mimic-cxr"
    raise InputError("The ids are neither IU X-ray's nor MIMIC-CXR's. Give --collection iu-xray or mimic-cxr.")
