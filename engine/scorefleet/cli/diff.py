"""`scorefleet diff`."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from scorefleet.cli import output, pages
from scorefleet.cli import parameters as p
from scorefleet.errors import InputError

log = logging.getLogger(__name__)


def diff(
    run_dir: p.RunArgument,
    first: Annotated[str, typer.Argument(metavar="A", help="The system to compare with, such as the earlier one.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The system whose losses and gains are shown.")],
    score: Annotated[str | None, typer.Option("--score", metavar="SCORE", help="By default, the primary one.")] = None,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="Show the N largest losses, and as many gains.")] = 10,
    test_set: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the first that has both.")] = None,
    by_finding: Annotated[bool, typer.Option("--by-finding", help="Print only the counts by finding.")] = False,
    form: p.PlainFormatOption = p.Format.table,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="PAGE.html", help="Write the texts side by side.")
    ] = None,
    entity_rows: Annotated[
        str | None,
        typer.Option(metavar="N|all", help="Count the page's entities in N random rows, not just in those shown."),
    ] = None,
) -> None:
    """Show the rows on which B is worse and better than A, and the findings that each missed and invented."""
    from scorefleet.report import diff as diffs
    from scorefleet.report.diff_formats import render_diff
    from scorefleet.storage.run_dir import RunDir

    run = RunDir(run_dir)
    sample = _sample_size(entity_rows, out)
    if out:
        pages.check_place_for_text(out, run, "diff -o")
        pages.check_replaces_no_input(out, run)
    found = run.read(lambda state: diffs.diff(run, state, diffs.find_pair(state, first, second, test_set), score, top))
    if by_finding and not found.by_finding:
        raise InputError("--by-finding needs CheXbert's labels. Score both systems with -m chexbert.")
    if out:
        from scorefleet.report.diff_page import render_diff_page

        pages.write_page(render_diff_page(found, sample), out, holds_text=True)
        if pages.is_standard_output(out):
            return
        log.info("%s holds report text, and only you can read it.", out)
    output.write(render_diff(found, by_finding, form))


def _sample_size(given: str | None, out: Path | None) -> int | None:
    if given is None:
        return None
    if out is None:
        raise InputError("Entities are words of the reports, so only the page has them. Give -o PAGE.html.")
    if given != "all" and not given.isdecimal():
        raise InputError(f"--entity-rows takes a number or all, not {given!r}.")
    return sys.maxsize if given == "all" else int(given)
