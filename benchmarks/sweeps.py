"""A sweep of 50 checkpoints with the default metrics."""

import tempfile
from pathlib import Path

import pyarrow as pa

from benchmarks.measure import Record, command
from benchmarks.workloads import numbered, table, write
from fixtures.reports import reports

CHECKPOINTS = 50


def run(settings):
    references, systems = reports(settings.rows, systems=5)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        theirs = write(table("reference", references), folder / "references.parquet")
        for step in range(CHECKPOINTS):
            texts = numbered(pa.array(systems[5 * step // CHECKPOINTS]), step * settings.rows)
            write(table("prediction", texts), folder / f"step-{1000 * (step + 1)}.parquet")
        line = "sweep", folder, "-r", theirs, "-o", folder / "run"
        seconds, peak, _ = command(*line)
        yield Record("a first pass over 50 checkpoints", CHECKPOINTS * settings.rows / seconds)
        yield Record("a first pass over 50 checkpoints, memory", peak / 1000, "GB", at_most=2)
        yield Record("a pass with nothing new", command(*line)[0], "s", at_most=3)
        for subcommand in ("compare", "report"):
            seconds, peak, _ = command(subcommand, folder / "run")
            yield Record(f"{subcommand} on 50 checkpoints", seconds, "s", at_most=5, peak_mb=peak)
