"""Sends a sweep's scores to TensorBoard, each at its checkpoint's step.

TensorBoard takes a step that is out of order for a restart, and drops the steps after it. So when a checkpoint comes
late or changes, all of its run is written again. A file's name says which points it brings the run up to.
"""

import re
import tempfile
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from scorefleet.errors import InputError
from scorefleet.hashing import digest
from scorefleet.inputs.checkpoint_names import run_and_step
from scorefleet.inputs.paths import address_of
from scorefleet.storage.folder import safe_path
from scorefleet.storage.manifest import Manifest

# TensorBoard's steps are whole numbers, so a run with fractional epochs counts in parts of one.
_PARTS_OF_AN_EPOCH = (1, 1000, 1_000_000)


class _Point(NamedTuple):
    step: float
    tag: str
    value: float


def check_installed() -> None:
    if not find_spec("tensorboardX"):
        raise InputError("--tensorboard needs tensorboardX. Install scorefleet's `tensorboard` extra.")


def log_scores(manifest: Manifest, run_dir: str, folder: Path) -> None:
    """Each training run gets a folder of events. Those of a trainer or another run directory are left alone."""
    owner = digest(address_of(run_dir))[:8]
    for run, points in _points_by_run(manifest).items():
        _log_run(_with_whole_steps(points), folder / run, f".scorefleet-{owner}")


def _points_by_run(manifest: Manifest) -> dict[str, list[_Point]]:
    values: dict[str, dict[tuple[float, str], float]] = defaultdict(dict)
    for name, test_set in manifest.test_sets.items():
        prefix = f"{name}/" if test_set.folder else ""
        for system, entry in test_set.systems.items():
            run, step = run_and_step(system)
            if step is None:
                continue
            run_folder = safe_path(str(PurePosixPath(run.strip("-_=") or "run")))
            for metric in entry.metrics:
                for label, (value, _, _) in metric.scores.items():
                    if value is not None:
                        values[run_folder][step, f"{prefix}{metric.name}/{label}"] = value
    return {run: sorted(_Point(*key, value) for key, value in own.items()) for run, own in values.items()}


def _with_whole_steps(points: list[_Point]) -> list[_Point]:
    fitting = (parts for parts in _PARTS_OF_AN_EPOCH if all(round(p.step * parts, 6).is_integer() for p in points))
    parts = next(fitting, _PARTS_OF_AN_EPOCH[-1])
    return [point._replace(step=round(point.step * parts)) for point in points]


def _log_run(points: list[_Point], folder: Path, mark: str) -> None:
    from tensorboardX import SummaryWriter

    files = {file: re.search(rf"{re.escape(mark)}-(\d+)-\w+$", file.name) for file in folder.glob("events.*")}
    counts = {file: int(found[1]) for file, found in files.items() if found}
    is_start = all(file.name.endswith(_suffix(mark, points[:count])) for file, count in counts.items())
    sent = max(counts.values(), default=0) if is_start else 0
    if sent == len(points):
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as drafts:
        with SummaryWriter(drafts, filename_suffix=_suffix(mark, points)) as writer:
            for step, tag, value in points[sent:]:
                writer.add_scalar(tag, value, step)
        for file in [] if is_start else counts:
            file.unlink()
        for draft in Path(drafts).iterdir():
            draft.replace(folder / draft.name)


def _suffix(mark: str, points: list[_Point]) -> str:
    return f"{mark}-{len(points):08}-{digest(repr(points))[:16]}"
