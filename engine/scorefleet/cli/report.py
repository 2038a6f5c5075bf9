"""`scorefleet report`."""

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
    worst: Annotated[int, typer.Option(min=0, max=1000, metavar="N", help="Show the texts of N rows. Needs -o.")] = 0,
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="FILE", help="Not RUN_DIR/report.html.")] = None,
) -> None:
    """Write RUN_DIR/report.html: one file, which opens without a network."""
    from scorefleet.files import replacing
    from scorefleet.report.page import render_page
    from scorefleet.storage.run_dir import RunDir

    run = RunDir(run_dir)
    if worst and (not out or (run.folder.local and out.resolve().is_relative_to(run.folder.local.resolve()))):
        raise InputError(
            "--worst puts report text in the page, and a run directory holds none. Give -o a file outside it."
        )
    page = render_page(run, baseline, group, by, worst).encode()
    if out:
        with replacing(out) as draft:
            draft.touch(0o600 if worst else 0o666)
            draft.write_bytes(page)
    else:
        with run.folder.writing("report.html") as file:
            file.write(page)
    output.write(f"{out}\n" if out else f"{str(run.folder).rstrip('/')}/report.html\n")
