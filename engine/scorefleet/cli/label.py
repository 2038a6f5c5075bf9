"""`scorefleet label`."""

from typing import Annotated, Any

import typer

from scorefleet.cli import output
from scorefleet.cli import parameters as p
from scorefleet.inputs.options import Location, ReadOptions
from scorefleet.options import RunOptions


@p.with_options(ReadOptions, RunOptions, hidden=(*p.FOR_SCORING, "source_column"))
def label(
    reports: Annotated[str, typer.Argument(help="A file, or a folder of parts, with a report a row.")],
    out: Annotated[str, typer.Option("--out", "-o", metavar="DIR", help="Gets Parquet parts, in the rows' order.")],
    metrics: p.MetricOption = None,
    **options: Any,
) -> None:
    """Write a clinical metric's findings or entities for reports. Run it again to resume."""
    from scorefleet.api.labelling import label_parts
    from scorefleet.cli.progress import ProgressBars
    from scorefleet.storage.label_folder import LabelFolder

    with ProgressBars() as bars:
        label_parts(Location(reports), metrics, LabelFolder(out), bars, **options)
    output.write(f"{out}\n")
