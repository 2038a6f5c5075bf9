"""`scorefleet sweep`."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scorefleet.cli import output
from scorefleet.cli import parameters as p
from scorefleet.errors import InputError, ScorefleetError
from scorefleet.inputs.options import ReadOptions
from scorefleet.options import RunOptions
from scorefleet.report.formats import printable, render_scores

if TYPE_CHECKING:
    from scorefleet.sweep.passes import Sweep

log = logging.getLogger(__name__)


@p.with_options(ReadOptions, RunOptions)
def sweep(
    checkpoints: Annotated[str, typer.Argument(metavar="FOLDER_OR_GLOB", help="Put a glob in quotes.")],
    out: Annotated[str, typer.Option("--out", "-o", metavar="RUN_DIR", help="Keeps the scores between passes.")],
    references: p.ReferenceOption = None,
    metrics: p.MetricOption = None,
    preset: p.PresetOption = None,
    changes: p.ChangeOption = None,
    clean: p.CleanOption = None,
    test_set: p.TestSetOption = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep models warm and score files as they appear.")] = False,
    interval: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Between the passes of --watch.")] = 5,
    best: Annotated[str | None, typer.Option(metavar="SCORE", help="Print only the best checkpoint's name.")] = None,
    tensorboard: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write TensorBoard events.")] = None,
    form: p.FormatOption = p.Format.table,
    source: p.SourceOption = None,
    **options: Any,
) -> None:
    """Score the checkpoints that are new or changed. Exits 2 if any is broken, after scoring the others."""
    from filelock import Timeout

    from scorefleet.api import Scorer, scorer_options
    from scorefleet.cli.progress import ProgressBars
    from scorefleet.storage.run_dir import RunDir
    from scorefleet.sweep import tensorboard as board
    from scorefleet.sweep.passes import Sweep
    from scorefleet.sweep.settings import Inputs

    bars = ProgressBars()
    run = RunDir(out)
    options |= {"preset": preset, "changes": changes or (), "clean": clean or (), "progress": bars}
    scorer = Scorer(metrics or None, **scorer_options(options))
    scores = [name for request in scorer.requests for name in request.score_names]
    if best and best.partition(":")[0] not in scores and best not in scores:
        raise InputError(f"--best {best} is not among the scores. They are {', '.join(scores)}.")
    if tensorboard:
        board.check_installed()
    passes = Sweep(Inputs(checkpoints, references or [], source, scorer.read_options(**options), test_set), scorer, run)

    def show() -> None:
        if tensorboard:
            board.log_scores(passes.manifest, run.folder.name, tensorboard)
        _show(passes, best, form)

    run.prepare()
    try:
        with run.folder.lock(".sweep.lock", timeout=0), scorer, bars:
            passes.step()
            show()
            if watch:
                _watch(passes, interval, show)
    except Timeout:
        raise ScorefleetError(f"Another sweep is writing to {run.folder}. This one has done nothing.") from None
    if passes.broken():
        raise InputError(f"{len(passes.broken())} checkpoint(s) are broken. Each is tried again when it changes.")
    if passes.unreadable:
        fix = "Allow access, or choose the checkpoints with a glob."
        raise InputError(f"{len(passes.unreadable)} folder(s) cannot be read, and may hold checkpoints. {fix}")
    if best and not passes.test_sets():
        raise InputError("There is no checkpoint to be the best. Check the folder or the glob.")


def _watch(passes: "Sweep", interval: float, show: Callable[[], None]) -> None:
    said = None
    while True:
        time.sleep(interval)
        try:
            if passes.step():
                show()
            said = None
        except InputError as error:  # The references may be in the middle of being replaced.
            if str(error) != said:
                said = str(error)
                log.warning("%s Watching on.", said)


def _show(passes: "Sweep", best: str | None, form: p.Format) -> None:
    test_sets = passes.test_sets()
    paths = {entry.path for test_set in test_sets.values() for entry in test_set.systems.values()}
    for mark in passes.broken():
        kept = " Its earlier scores are kept." if mark.swept.address in paths else ""
        log.warning("%s is broken: %s%s", printable(mark.name), mark.error, kept)
    older = [printable(name) for each in test_sets.values() for name in each.systems if not each.is_current(name)]
    if older:
        log.warning("Not comparable with the others, for having other references or settings: %s.", ", ".join(older))
    records = [record for record in passes.manifest.records() if record["test_set"] in test_sets]
    if not test_sets:
        log.warning("No checkpoint has been scored yet.")
        output.write("[]\n" if form == p.Format.json and not best else "")
    elif best is None:
        headlines = dict.fromkeys(label for test_set in test_sets.values() for label in test_set.headlines())
        output.write(render_scores(records, list(headlines), form))
    else:
        name = passes.best(best)
        records = [record for record in records if record["system"] == name and record["score"] == best]
        as_record = form in (p.Format.json, p.Format.csv)
        output.write(render_scores(records, [best], form) if as_record else printable(name) + "\n")
