"""Sends a sweep's scores to TensorBoard, each at its checkpoint's step."""

import json
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from scorefleet.errors import InputError
from scorefleet.files import replacing
from scorefleet.hashing import digest
from scorefleet.inputs.checkpoint_names import run_and_step
from scorefleet.storage.folder import safe_path
from scorefleet.storage.manifest import Manifest


def check_installed() -> None:
    if not find_spec("tensorboardX"):
        raise InputError("--tensorboard needs tensorboardX. Install scorefleet's `tensorboard` extra.")


def log_scores(manifest: Manifest, folder: Path) -> None:
    """Each training run gets a folder of events. What was sent before is listed beside them, and is not sent again."""
    from tensorboardX import SummaryWriter

    record = folder / "scorefleet.sent"
    runs: dict[str, list[tuple[str, float, int]]] = defaultdict(list)
    sent = set(json.loads(record.read_bytes())) if record.exists() else set()
    for system, entry in manifest.systems.items():
        run, step = run_and_step(system)
        for metric in entry.metrics if step is not None else []:
            if (mark := digest(system, entry.texts, metric.signature)) not in sent:
                sent.add(mark)
                runs[run] += [
                    (f"{metric.name}/{label}", values[0], round(step or 0)) for label, values in metric.scores.items()
                ]
    for run, scalars in runs.items():
        # A suffix of its own: two passes within one second would share a file name.
        options = {"filename_suffix": "." + digest(repr(scalars))[:8]}
        with SummaryWriter(str(folder / safe_path(str(PurePosixPath(run.strip("-_=") or "run")))), **options) as writer:
            for scalar in scalars:
                writer.add_scalar(*scalar)
    if runs:
        with replacing(record) as draft:
            draft.write_text(json.dumps(sorted(sent)))
