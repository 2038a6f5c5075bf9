"""`scorefleet compare`."""

from typing import Annotated

import typer

from scorefleet.cli import output
from scorefleet.cli import parameters as p
from scorefleet.report.formats import render_comparison


def compare(
    run_dir: p.RunArgument,
    baseline: p.BaselineOption = None,
    scores: Annotated[list[str] | None, typer.Option("--score", help="Repeatable. By default, the main ones.")] = None,
    group: p.GroupOption = None,
    by: p.ByOption = None,
    test_set: p.ChosenTestSetOption = None,
    form: Annotated[p.Format, typer.Option("--format")] = p.Format.table,
) -> None:
    """Test each system against a baseline, and say which cannot be told from the best."""
    from scorefleet.report import comparison
    from scorefleet.storage.run_dir import RunDir

    question = comparison.Question(baseline, scores or (), group, by, test_set)
    output.write(render_comparison(comparison.compare(RunDir(run_dir), question), form))
