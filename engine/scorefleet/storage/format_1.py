"""What format 1 had in other forms: a file for each result, and a manifest without test sets."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.columns import matrix_of
from scorefleet.hashing import digest
from scorefleet.metrics.registry import METRICS, metric_class
from scorefleet.storage.folder import Folder
from scorefleet.storage.manifest import Broken, Manifest, MetricEntry, SystemEntry, TestSet
from scorefleet.storage.naming import test_set_for

_RESULT = re.compile(r"store/([0-9a-f]{2})/([0-9a-f]{30})\.arrow")
_CHECKSUM_BYTES = 32


def key_of(name: str) -> str | None:
    """That of a result's file."""
    found = _RESULT.fullmatch(name)
    return "".join(found.groups()) if found else None


def folder_of(key: str) -> str:
    return f"store/{key[:2]}"


def read_result(folder: Folder, key: str) -> np.ndarray | None:
    """A file is an Arrow stream, and then a hash of it. None if it is missing or damaged."""
    data = folder.read(f"{folder_of(key)}/{key[2:]}.arrow")
    if data is None or data.size <= _CHECKSUM_BYTES:
        return None
    stream = data[:-_CHECKSUM_BYTES]
    if digest(key, np.frombuffer(stream, np.uint8)).encode() != data[-_CHECKSUM_BYTES:].to_pybytes():
        return None
    return matrix_of(pa.ipc.open_stream(stream).read_all()["statistics"])


def read_manifest(fields: dict[str, Any]) -> Manifest:
    """Systems are sorted into test sets by their references. Their tables stay where they are."""
    everything = TestSet(systems=fields["systems"], current=fields.get("current", []))
    broken = [Broken(name, mark["error"], mark["swept"]) for name, mark in fields.get("broken", {}).items()]
    manifest = Manifest(scorefleet_format=1, broken=broken)
    if not everything.systems:
        return manifest
    # The first test set is that of the system that `compare` takes for its baseline.
    baseline = everything.systems[everything.default_baseline()]
    first = manifest.add_test_set(test_set_for(manifest, baseline.references, baseline.inputs))
    first.current = everything.current
    first.systems[everything.default_baseline()] = baseline
    for name, entry in everything.systems.items():
        test_set = manifest.add_test_set(test_set_for(manifest, entry.references, entry.inputs))
        test_set.systems[name] = entry
        entry.hashed_whole = True
        _mend_inverses(entry)
    first.systems = {name: entry for name, entry in everything.systems.items() if name in first.systems}
    return manifest


def _mend_inverses(entry: SystemEntry) -> None:
    """Format 1 has inverses of numbers that are not positive, which mean nothing."""
    for metric in entry.metrics:
        inverses = metric_class(metric.name).inverses if metric.name in METRICS else {}
        for shown in metric.shown:
            if shown.score in inverses:
                _mend_inverse(metric, shown.label, shown.scale, inverses[shown.score])


def _mend_inverse(metric: MetricEntry, label: str, scale: float, base_score: str) -> None:
    base = next(shown for shown in metric.shown if shown.score == base_score)
    value, low, high = ((number or 0) / base.scale for number in metric.scores[base.label])
    if min(value, low) <= 0:
        metric.scores[label] = [scale / number if number > 0 else None for number in (value, high, low)]
