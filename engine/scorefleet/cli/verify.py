"""`scorefleet verify`."""

import sys
from typing import Annotated

import typer

from scorefleet.cli import output
from scorefleet.cli import parameters as p
from scorefleet.errors import InputError
from scorefleet.report.formats import to_table


def verify(
    run_dir: p.RunArgument,
    rows: Annotated[int, typer.Option(min=1, help="Rows to rescore for each system.")] = 100,
    python: Annotated[str | None, typer.Option(metavar="PATH", help="A Python that has the official packages.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the sample.")] = 0,
    test_set: p.ChosenTestSetOption = None,
) -> None:
    """Rescore a sample of the rows with the official packages, and exit 1 if a gap is past its tolerance."""
    from scorefleet.storage.run_dir import RunDir
    from scorefleet.verify.check import check_run

    checks = check_run(RunDir(run_dir), rows, python or sys.executable, seed, test_set)
    grid = [["metric", "verdict", "worst in", "rows", "largest gap", "tolerance"]]
    for check in checks:
        figures = ["", ""] if check.problem else [f"{check.gap:.1e}", f"{check.tolerance:.1e}"]
        grid.append([check.metric, check.verdict, check.where, str(check.rows), *figures])
    output.write(to_table(grid, labels=3))
    if any(check.verdict == "DIFFERS" for check in checks):
        raise typer.Exit(1)
    if problems := dict.fromkeys(f"{check.metric}: {check.problem}" for check in checks if check.problem):
        raise InputError(" ".join(problems))
