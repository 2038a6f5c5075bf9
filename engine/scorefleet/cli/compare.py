"""`scorefleet compare`."""

import logging
from typing import Annotated

import typer

from scorefleet.cli import output
from scorefleet.cli import parameters as p
from scorefleet.report.comparison_formats import render_comparison
from scorefleet.report.formats import number, printable

log = logging.getLogger(__name__)

WORSE = 3
"""The exit code."""


def compare(
    run_dir: p.RunArgument,
    baseline: p.BaselineOption = None,
    scores: p.ScoresOption = None,
    systems: p.SystemsOption = None,
    group: p.GroupOption = None,
    by: p.SliceOption = None,
    metadata: p.MetadataOption = None,
    test_set: p.ChosenTestSetOption = None,
    fail_if_worse: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SCORE[:MARGIN]", help="Exit 3 if a system is significantly worse, by more than the margin."
        ),
    ] = None,
    form: p.PlainFormatOption = p.Format.table,
) -> None:
    """Test each system against a baseline, and say which cannot be told from the best."""
    from scorefleet.report import comparison
    from scorefleet.report.gate import parse_margins
    from scorefleet.report.question import Question
    from scorefleet.storage.run_dir import RunDir

    margins = parse_margins(fail_if_worse or ())
    question = Question(baseline, scores or (), group, by, test_set, metadata, systems or (), margins)
    records = comparison.compare(RunDir(run_dir), question)
    output.write(render_comparison(records, form))
    failed = [record for record in records if record.get("worse")]
    for record in failed:
        loss = f"{record['score']} {number(record['difference'], '+')}, margin {margins[record['score']]:g}"
        verdict = f"{record['system']} is worse than {record['baseline']} on {record['test_set']}: {loss}."
        log.warning("%s", printable(verdict))
    if failed:
        raise typer.Exit(WORSE)
