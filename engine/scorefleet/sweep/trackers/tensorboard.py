"""TensorBoard takes a step that is out of order for a restart, and drops the steps after it.

So when a checkpoint comes late or changes, all of its run is written again. A file's name says which points it brings
the run up to.
"""

import re
import tempfile
from pathlib import Path

from scorefleet.hashing import digest
from scorefleet.inputs.paths import address_of
from scorefleet.storage.folder import Folder, safe_path
from scorefleet.sweep.trackers.points import Curves, Point


class TensorBoard:
    """Each training run gets a folder of events. Those of a trainer or another run directory are left alone."""

    name = "TensorBoard"

    def __init__(self, folder: str, run_folder: Folder) -> None:
        self._folder = Path(folder).expanduser()
        self._mark = f".scorefleet-{digest(address_of(run_folder.name))[:8]}"

    def update(self, curves: Curves) -> None:
        for run, points in curves.items():
            self._update_run(points, self._folder / safe_path(run))

    def _update_run(self, points: list[Point], folder: Path) -> None:
        files = {file: re.search(rf"{re.escape(self._mark)}-(\d+)-\w+$", file.name) for file in folder.glob("events.*")}
        counts = {file: int(found[1]) for file, found in files.items() if found}
        can_append = all(file.name.endswith(self._suffix(points[:count])) for file, count in counts.items())
        written = max(counts.values(), default=0) if can_append else 0
        if written == len(points):
            return
        from tensorboardX import SummaryWriter

        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as drafts:
            with SummaryWriter(drafts, filename_suffix=self._suffix(points)) as writer:
                for step, tag, value in points[written:]:
                    writer.add_scalar(tag, value, step)
            if not can_append:
                for file in counts:
                    file.unlink()
            for draft in Path(drafts).iterdir():
                draft.replace(folder / draft.name)

    def _suffix(self, points: list[Point]) -> str:
        return f"{self._mark}-{len(points):08}-{digest(repr(points))[:16]}"
