"""`scorefleet report`."""

from pathlib import Path
from typing import Annotated

import typer

from scorefleet.cli import output, pages
from scorefleet.cli import parameters as p


def report(
    run_dir: p.RunArgument,
    baseline: p.BaselineOption = None,
    scores: Annotated[
        list[str] | None,
        typer.Option("--score", metavar="SCORE", help="Rank by this, not by the primary score. More add columns."),
    ] = None,
    systems: p.SystemsOption = None,
    group: p.GroupOption = None,
    by: p.SliceOption = None,
    metadata: p.MetadataOption = None,
    test_set: p.ChosenTestSetOption = None,
    worst: Annotated[int, typer.Option(min=0, max=1000, metavar="N", help="Show the texts of N rows. Needs -o.")] = 0,
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="FILE", help="Not RUN_DIR/report.html.")] = None,
) -> None:
    """Write RUN_DIR/report.html: one file, which opens without a network."""
    from scorefleet.report.page import render_page, write_report
    from scorefleet.report.question import Question
    from scorefleet.storage.run_dir import RunDir

    run = RunDir(run_dir)
    question = Question(baseline, scores or (), group, by, test_set, metadata, systems or ())
    if worst:
        pages.check_place_for_text(out, run, "--worst")
    if out is None:
        output.write(f"{write_report(run, question)}\n")
        return
    pages.check_replaces_no_input(out, run, metadata)
    pages.write_page(render_page(run, question, worst), out, holds_text=bool(worst))
    if not pages.is_standard_output(out):
        output.write(f"{out}\n")
