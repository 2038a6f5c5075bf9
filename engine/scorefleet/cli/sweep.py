"""`scorefleet sweep`."""

import logging
import time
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
    from scorefleet.storage.manifest import Manifest

log = logging.getLogger(__name__)


@p.with_options(ReadOptions, RunOptions)
def sweep(
    checkpoints: Annotated[str, typer.Argument(metavar="FOLDER_OR_GLOB", help="Put a glob in quotes.")],
    out: Annotated[str, typer.Option("--out", "-o", metavar="RUN_DIR", help="Keeps the scores between passes.")],
    references: p.ReferenceOption = None,
    metrics: p.MetricOption = None,
    preset: p.PresetOption = None,
    changes: p.ChangeOption = None,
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

    bars, run = ProgressBars(), RunDir(out)
    scorer = Scorer(metrics or None, preset=preset, changes=changes or (), progress=bars, **scorer_options(options))
    scores = [name for request in scorer.requests for name in request.score_names]
    if best and best.partition(":")[0] not in scores and best not in scores:
        raise InputError(f"--best {best} is not among the scores. They are {', '.join(scores)}.")
    if tensorboard:
        board.check_installed()
    passes = Sweep(checkpoints, references or [], source, scorer, run, scorer.read_options(**options))

    def show() -> None:
        if tensorboard:
            board.log_scores(passes.manifest, tensorboard)
        _show(passes.manifest, list(passes.present), best, form)

    run.prepare()
    try:
        with run.folder.lock(".sweep.lock", timeout=0), scorer, bars:
            passes.step()
            show()
            said = None
            while watch:
                time.sleep(interval)
                try:
                    if passes.step():
                        show()
                    said = None
                except InputError as error:  # The references may be in the middle of being replaced.
                    if str(error) != said:
                        log.warning("%s Watching on.", said := str(error))
    except Timeout:
        raise ScorefleetError(f"Another sweep is writing to {run.folder}. This one has done nothing.") from None
    if broken := passes.manifest.broken:
        raise InputError(f"{len(broken)} checkpoint(s) are broken. Each is tried again when it changes.")
    if best and not passes.manifest.systems:
        raise InputError("There is no checkpoint to be the best. Check the folder or the glob.")


def _show(manifest: "Manifest", present: list[str], best: str | None, form: p.Format) -> None:
    from scorefleet.report.ranking import best_system

    for name, mark in manifest.broken.items():
        kept = " Its earlier scores are kept." if name in manifest.systems else ""
        log.warning("%s is broken: %s%s", printable(name), mark["error"], kept)
    if older := [printable(name) for name in manifest.systems if not manifest.is_current(name)]:
        log.warning("Not comparable with the others, for having other references or settings: %s.", ", ".join(older))
    if not manifest.systems:
        log.warning("No checkpoint has been scored yet.")
        output.write("[]\n" if form == p.Format.json and not best else "")
    elif best is None:
        output.write(render_scores(manifest.records(), manifest.headlines(), form))
    elif (name := best_system(manifest, best, present)) and form in (p.Format.json, p.Format.csv):
        records = [record for record in manifest.records() if (record["system"], record["score"]) == (name, best)]
        output.write(render_scores(records, [best], form))
    else:
        output.write(printable(name) + "\n")
