"""`scorefleet score`."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from scorefleet.cli.parameters import Format, FormatOption, MetricOption, ReferenceOption, SourceOption, with_options
from scorefleet.inputs.options import Location, ReadOptions
from scorefleet.options import RunOptions

log = logging.getLogger(__name__)


@with_options(ReadOptions, RunOptions)
def score(
    predictions: Annotated[list[str], typer.Argument(help="A file for each system.")],
    references: ReferenceOption = None,
    metrics: MetricOption = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="RUN_DIR", help="Keep and reuse results.")] = None,
    form: FormatOption = Format.table,
    source: SourceOption = None,
    **options: Any,
) -> None:
    """Score predictions against references. The default metrics are bleu, rouge and chrf."""
    from scorefleet import api
    from scorefleet.cli.progress import ProgressBars
    from scorefleet.results.formats import printable, render_scores

    files = list(map(Location, predictions)), list(map(Location, references)) if references else None
    with ProgressBars() as bars:
        result = api.score(*files, metrics or None, sources=source, out=out, progress=bars, **options)
    for system in result.systems:
        counts = ", ".join(f"{what} {count:,}" for what, count in result.counts(system).items())
        log.info("%s: rows %s, %s", printable(system), f"{len(result.corpus):,}", counts)
    print(render_scores(result.summary.to_pylist(), result.headlines, form), end="")
