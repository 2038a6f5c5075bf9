"""A job's report. Drawing takes seconds, so it is redone only when what it shows has changed."""

import json
import logging

import numpy as np

from scorefleet import __version__
from scorefleet.hashing import digest
from scorefleet.inputs.paths import address_of, shown_path
from scorefleet.storage.manifest import Manifest
from scorefleet.storage.run_dir import RunDir
from scorefleet.sweep.job import Job
from scorefleet.sweep.passes import Sweep

_PAGE = "report.html"
_STAMP = ".report-stamp"

log = logging.getLogger(__name__)


def update_report(job: Job, manifest: Manifest, sweeps: list[Sweep]) -> None:
    """It has the job's test sets. Others in the run directory, such as those of earlier references, are left out."""
    names = [name for sweep in sweeps for name in ([sweep.name] if sweep.name else sweep.test_sets())]
    if not manifest.test_sets.keys() & names:
        return
    run = RunDir(job.out, only=names)
    # A checkpoint that is deleted changes no score, but is no longer ranked.
    present = [list(sweep.places()) for sweep in sweeps]
    shown = json.dumps([__version__, manifest, names, present, job.best, job.report], default=vars)

    def stamp() -> bytes:
        """With the page itself, which `report` may have replaced."""
        page = run.folder.read(_PAGE)
        return digest(shown, np.frombuffer(page or b"", np.uint8)).encode()

    stored = run.folder.read(_STAMP)
    if stored is None or stored.to_pybytes() != stamp():
        _write(run, job)
        with run.folder.writing(_STAMP) as file:
            file.write(stamp())
    log.info("The report is %s/%s", shown_path(address_of(job.out)).rstrip("/"), _PAGE)


def _write(run: RunDir, job: Job) -> None:
    from scorefleet.report.page import write_report
    from scorefleet.report.question import Question

    question = Question(**job.report or {})
    if job.best:
        chosen_on = job.best.test_set or next(iter(run.scored().test_sets))
        question = question._replace(labels=(job.best.score,), chosen_on=chosen_on)
    write_report(run, question)
