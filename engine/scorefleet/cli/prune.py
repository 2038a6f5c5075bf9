"""`scorefleet prune`."""

import logging
from typing import Annotated

import typer

from scorefleet.cli import output
from scorefleet.cli import parameters as p
from scorefleet.errors import InputError

log = logging.getLogger(__name__)


def prune(
    run_dir: p.RunArgument,
    forget: Annotated[list[str] | None, typer.Option(metavar="SYSTEM", help="Drop its scores. Repeatable.")] = None,
    test_set: Annotated[str | None, typer.Option(metavar="NAME", help="Forget in this test set alone.")] = None,
) -> None:
    """Drop the stored results that no score uses, and the references' annotations that a sweep has kept."""
    from scorefleet.storage import pruning
    from scorefleet.storage.run_dir import RunDir

    if test_set is not None and not forget:
        raise InputError("--test-set says where --forget applies. Give --forget SYSTEM too, or leave it out.")
    pruned = pruning.prune(RunDir(run_dir), forget or (), test_set)
    if pruned.running:
        log.info("A command is scoring into %s, so unfinished work is kept.", run_dir)
    output.write(f"Freed {pruned.freed_bytes:,} bytes.\n")
