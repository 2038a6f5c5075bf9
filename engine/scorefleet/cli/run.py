"""`scorefleet run`."""

from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

from scorefleet.cli import parameters as p


def run(
    job_file: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="Its paths are relative to its folder.")],
    watch: p.WatchOption = False,
    interval: p.IntervalOption = 5,
    form: Annotated[p.Format | None, typer.Option("--format", help="In place of the job's `format`.")] = None,
) -> None:
    """Score what is new in a job's test sets, pick the best checkpoint, and update the report and the trackers."""
    from scorefleet.cli.job_output import run_and_show
    from scorefleet.cli.progress import ProgressBars
    from scorefleet.sweep.job_file import job_of, read_job_file

    root = read_job_file(job_file)
    bars = ProgressBars()
    # That serves every path alike, even a model's among a metric's options.
    with chdir(job_file.parent), bars:
        job, own_form = job_of(root, bars)
        run_and_show(job, interval if watch else None, form or p.Format(own_form))
