"""`scorefleet score`."""

import logging
from typing import Annotated, Any

import typer

from scorefleet.cli import output
from scorefleet.cli import parameters as p
from scorefleet.inputs.options import Location, ReadOptions
from scorefleet.options import RunOptions
from scorefleet.report.score_formats import counts_line, render_scores

log = logging.getLogger(__name__)


@p.with_options(ReadOptions, RunOptions)
def score(
    predictions: Annotated[list[str], typer.Argument(metavar="[NAME=]FILE...", help="A file for each system.")],
    references: p.ReferenceOption = None,
    metrics: p.MetricOption = None,
    preset: p.PresetOption = None,
    changes: p.ChangeOption = None,
    clean: p.CleanOption = None,
    out: Annotated[str | None, typer.Option("--out", "-o", metavar="RUN_DIR", help="Keep and reuse results.")] = None,
    test_set: p.TestSetOption = None,
    form: p.FormatOption = p.Format.table,
    source: p.SourceOption = None,
    explain: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the judges' words, which quote reports, as JSON Lines.")
    ] = None,
    **options: Any,
) -> None:
    """Score predictions against references. The default metrics are bleu, rouge and chrf."""
    from scorefleet.api import scoring
    from scorefleet.cli.progress import ProgressBars

    with ProgressBars() as bars:
        result = scoring.score(
            list(map(Location, predictions)),
            list(map(Location, references)) if references else None,
            metrics or None,
            sources=Location(source) if source else None,
            preset=preset,
            changes=changes or (),
            clean=clean or (),
            out=out,
            explain=explain,
            test_set=test_set,
            progress=bars,
            keep_rows=False,
            **options,
        )
    for system in result.systems:
        log.info("%s", counts_line(system, result.size, result.counts(system)))
    output.write(render_scores(result.records, result.headlines, form))
