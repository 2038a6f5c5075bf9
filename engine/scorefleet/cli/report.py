"""`scorefleet report`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from scorefleet.cli import output
from scorefleet.cli import parameters as p
from scorefleet.errors import InputError


def report(
    run_dir: p.RunArgument,
    baseline: p.BaselineOption = None,
    group: p.GroupOption = None,
    by: p.ByOption = None,
    test_set: p.ChosenTestSetOption = None,
    worst: Annotated[int, typer.Option(min=0, max=1000, metavar="N", help="Show the texts of N rows. Needs -o.")] = 0,
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="FILE", help="Not RUN_DIR/report.html.")] = None,
) -> None:
    """Write RUN_DIR/report.html: one file, which opens without a network."""
    from scorefleet.files import replacing
    from scorefleet.report.comparison import Question
    from scorefleet.report.page import render_page
    from scorefleet.storage.folder import reason_of
    from scorefleet.storage.run_dir import RunDir

    run = RunDir(run_dir)
    if worst and (not out or (run.folder.local and out.resolve().is_relative_to(run.folder.local.resolve()))):
        fix = "Give -o a file outside it."
        raise InputError(f"--worst puts report text in the page, and a run directory holds none. {fix}")
    page = render_page(run, Question(baseline, (), group, by, test_set), worst)
    if out is None:
        try:
            with run.folder.writing("report.html") as file:
                file.write(page.encode())
        except OSError as error:
            raise InputError(f"Cannot write to {run.folder}: {reason_of(error)}. Give -o a file elsewhere.") from None
        output.write(f"{str(run.folder).rstrip('/')}/report.html\n")
    elif _is_standard_output(out):
        output.write(page)
    else:
        with replacing(out) as draft:
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600 if worst else 0o666)
            with os.fdopen(descriptor, "wb") as target:
                target.write(page.encode())
        output.write(f"{out}\n")


def _is_standard_output(path: Path) -> bool:
    """During a command its descriptor leads to stderr, so it cannot simply be opened."""
    from scorefleet.files import link_chain

    return Path(os.path.realpath("/dev/fd"), "1") in link_chain(path)
