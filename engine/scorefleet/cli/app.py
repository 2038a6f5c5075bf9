"""The `scorefleet` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import logging
import sys
from typing import Annotated

import typer

from scorefleet import __version__
from scorefleet.cli import output
from scorefleet.cli.compare import compare
from scorefleet.cli.diff import diff
from scorefleet.cli.download import download
from scorefleet.cli.label import label
from scorefleet.cli.metrics import metrics
from scorefleet.cli.prepare import prepare
from scorefleet.cli.prune import prune
from scorefleet.cli.report import report
from scorefleet.cli.run import run
from scorefleet.cli.score import score
from scorefleet.cli.select import select
from scorefleet.cli.sweep import sweep
from scorefleet.cli.table import table
from scorefleet.cli.verify import verify
from scorefleet.errors import InputError, ScorefleetError

# Typer's own tracebacks can show local variables, and those hold patient reports.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (score, label, select, sweep, run, compare, table, diff, report, verify, prune, download, metrics):
    app.command()(output.with_results_apart(command))
app.add_typer(prepare, name="prepare")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"scorefleet {__version__}")
        raise typer.Exit


@app.callback()
def scorefleet(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Score generated text against references, with the official packages' numbers."""


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: while the progress display is on, it stands in for stderr.
        print(self.format(record), file=sys.stderr)


def _skip_last_collection() -> None:
    if "torch" not in sys.modules:  # Triton would report what is left as leaked.
        gc.freeze()


def main() -> None:
    # Imports make a million objects that all live on, and collecting among them is a fifth of a small job's time.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    output.open_closed_streams()
    log = logging.getLogger("scorefleet")
    log.handlers = [_Notes()]
    log.propagate = False
    log.setLevel(logging.INFO)
    try:
        app(prog_name="scorefleet")
    except (ScorefleetError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
