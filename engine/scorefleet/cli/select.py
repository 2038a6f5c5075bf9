"""`scorefleet select`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from scorefleet.cli import output
from scorefleet.cli import parameters as p
from scorefleet.errors import InputError
from scorefleet.inputs.options import Location, ReadOptions
from scorefleet.options import RunOptions


@p.with_options(ReadOptions, RunOptions, hidden=p.FOR_SCORING)
def select(
    candidates: Annotated[str, typer.Argument(help="A file with the columns id and candidates, a list of texts.")],
    out: Annotated[
        str, typer.Option("--out", "-o", metavar="FILE", help="Gets id, index, utility and prediction for each row.")
    ],
    metrics: Annotated[
        list[str] | None,
        typer.Option("--metric", "-m", metavar="NAME[:KEY=VALUE,...]", help="A metric or a score. By default, chrf."),
    ] = None,
    clean: p.CleanOption = None,
    fit_on: Annotated[
        str | None, typer.Option("--fit-on", metavar="FILE", help="The references that cider or idf learns from.")
    ] = None,
    **options: Any,
) -> None:
    """Choose for each row the candidate that scores best against the others (minimum Bayes risk)."""
    import numpy as np
    import pyarrow as pa

    from scorefleet.api import selection
    from scorefleet.cli.progress import ProgressBars
    from scorefleet.columns import arrow_of
    from scorefleet.inputs.paths import address_of
    from scorefleet.storage.choices import ChoiceFile

    metric, *others = metrics or ["chrf"]
    if others:
        raise InputError("select chooses by one metric. Give -m once.")
    if fit_on and Path(address_of(out)).resolve().is_relative_to(Path(address_of(fit_on)).resolve()):
        raise InputError("-o would replace the references of --fit-on, or be read among them. Give it another path.")
    file = ChoiceFile(out, candidates)
    references = Location(fit_on) if fit_on else None
    with ProgressBars() as bars:
        table = selection.select(
            Location(candidates), metric, clean=clean or (), fit_on=references, progress=bars, **options
        )
    if "id" not in table.column_names:  # As in `score`, a row's id is then its number from 1.
        table = table.add_column(0, "id", arrow_of(np.arange(len(table)) + 1).cast(pa.string()))
    file.write(table)
    output.write(f"{out}\n")
