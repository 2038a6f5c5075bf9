"""`scorefleet table`."""

from typing import Annotated

import typer

from scorefleet.cli import output
from scorefleet.cli import parameters as p


def table(
    run_dir: p.RunArgument,
    scores: p.ScoresOption = None,
    systems: p.SystemsOption = None,
    seeds: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Average over this part of the names, such as 'seed_*'.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="SYSTEM_OR_ARM", help="Mark the scores that differ significantly from its.")
    ] = None,
    group: p.GroupOption = None,
    metadata: p.MetadataOption = None,
    test_set: p.ChosenTestSetOption = None,
    scales: Annotated[
        list[str] | None, typer.Option("--scale", metavar="[SCORE=]N", help="Multiply all scores, or one. Repeatable.")
    ] = None,
    digits: Annotated[
        int | None, typer.Option(min=0, max=12, metavar="N", help="After the point. By default 3, or 2 from 10 up.")
    ] = None,
    form: p.PlainFormatOption = p.Format.table,
) -> None:
    """Print a paper's main table: the best in bold, significance marks, and mean and sd over seeds."""
    from scorefleet.report import table as tables
    from scorefleet.report.question import Question
    from scorefleet.report.table_formats import render_table
    from scorefleet.storage.run_dir import RunDir

    question = Question(baseline, scores or (), group, None, test_set, metadata, systems or ())
    pattern = None if seeds is None else tables.Seeds(seeds)
    records = tables.table(RunDir(run_dir), question, pattern, tables.parse_scales(scales or ()))
    output.write(render_table(records, digits, form))
