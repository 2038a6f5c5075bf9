"""Reads the Indiana University chest X-ray collection as it is distributed."""

import logging
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from scorefleet.errors import InputError
from scorefleet.inputs.names import matching, shown_id
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.read import read_table

log = logging.getLogger(__name__)


class Study(NamedTuple):
    id: str
    text: str
    images: list[tuple[str, str | None]]
    """Each one's name and view. Open-i's XML gives no view."""


def study_id(name: str) -> str:
    """Open-i's `CXR12` and R2Gen's `CXR12_IM-0133` are the CSV files' `12`."""
    found = re.match(r"CXR(\d+)(_|$)", name.strip())
    return found[1] if found else name.strip()


def read_studies(reports: Path, projections: Path | None, options: ReadOptions) -> list[Study]:
    if reports.is_dir() or reports.name.lower().endswith((".xml", ".tgz", ".tar.gz", ".tar")):
        studies = [_from_xml(*file) for file in _xml_files(reports)]
    elif projections is None:
        raise InputError("The views are in the collection's second file. Give indiana_projections.csv as well.")
    else:
        rows = _rows(reports, options, "uid", "findings", "impression")
        studies = [Study(study_id(uid), _joined(*sections), []) for uid, *sections in rows]
    if not studies:
        raise InputError(f"{reports} holds no reports. Give indiana_reports.csv, or Open-i's folder or archive of XML.")
    seen: set[str] = set()
    for row, study in enumerate(studies, 1):
        if not study.id or study.id in seen:
            raise InputError(f"{reports}, report {row}, has an empty or repeated id. Give each study one report.")
        seen.add(study.id)
    if projections is not None:
        images: dict[str, list[tuple[str, str | None]]] = defaultdict(list)
        for uid, name, view in _rows(projections, options, "uid", "filename", "projection"):
            images[study_id(uid)].append((name.strip(), view.strip().lower()))
        listed = sum(study.id in images for study in studies)
        if not listed:
            raise InputError(f"No uid of {reports} is in {projections}. Check that both write them alike.")
        if listed < len(studies):
            log.warning("%s has no image for %d of the reports, which are dropped.", projections, len(studies) - listed)
        studies = [study._replace(images=images[study.id]) for study in studies]
    return studies


def read_ids(path: Path, known: set[str]) -> set[str]:
    try:
        ids = [study_id(line) for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeError):
        raise InputError(f"Cannot read {path}. Give a UTF-8 file with an id a line.") from None
    unknown = [name for name in ids if name not in known]
    if unknown:
        shown = shown_id(unknown[0])
        example = f", such as {shown}" if shown else ""
        raise InputError(f"{path} has {len(unknown)} ids that the collection lacks{example}. Give an id a line.")
    return set(ids)


def _joined(*sections: str) -> str:
    """A section ends its last sentence, with a full stop or without."""
    return " ".join(text if text.endswith((".", "!", "?")) else f"{text}." for text in map(str.strip, sections) if text)


def _rows(path: Path, options: ReadOptions, *wanted: str) -> Iterator[tuple[str, ...]]:
    table = read_table(path, options)
    missing = [name for name in wanted if not matching(table.column_names, name)]
    if missing:
        raise InputError(f"{path} has no column {missing[0]}. Give the reports first, and then the projections.")
    return zip(*(table[matching(table.column_names, name)[0]].to_pylist() for name in wanted), strict=True)


def _xml_files(path: Path) -> list[tuple[str, bytes]]:
    def wanted(name: str) -> bool:
        return name.lower().endswith(".xml") and not Path(name).name.startswith(".")

    try:
        if path.is_dir() or wanted(path.name):
            found = path.rglob("*") if path.is_dir() else [path]
            return [(str(file), file.read_bytes()) for file in sorted(found) if wanted(file.name)]
        with tarfile.open(path) as archive:
            members = (member for member in archive if member.isfile() and wanted(member.name))
            return [(member.name, archive.extractfile(member).read()) for member in members]  # type: ignore[union-attr]
    except (OSError, tarfile.TarError, EOFError):
        raise InputError(f"Cannot read {path}. Check the path, and that the archive is whole.") from None


def _from_xml(name: str, data: bytes) -> Study:
    try:
        root = ElementTree.fromstring(data)
    except ElementTree.ParseError as error:
        raise InputError(f"{name}, line {error.position[0]}, is not valid XML. Fetch the collection again.") from None
    sections = {part.get("Label", "").upper(): part.text or "" for part in root.iter("AbstractText")}
    if not sections.keys() & {"FINDINGS", "IMPRESSION"}:
        raise InputError(f"{name} has no AbstractText labelled FINDINGS or IMPRESSION. Give Open-i's reports alone.")
    uid = next((node.get("id", "") for node in root.iter("uId")), "") or Path(name).stem
    text = _joined(sections.get("FINDINGS", ""), sections.get("IMPRESSION", ""))
    return Study(study_id(uid), text, [(image.get("id", ""), None) for image in root.iter("parentImage")])
