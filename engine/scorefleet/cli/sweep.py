"""`scorefleet sweep`."""

from dataclasses import fields
from typing import Annotated, Any

import typer

from scorefleet.cli import parameters as p
from scorefleet.inputs.options import ReadOptions
from scorefleet.options import RunOptions
from scorefleet.sweep.trackers.options import TrackerOptions


@p.with_options(TrackerOptions, ReadOptions, RunOptions)
def sweep(
    checkpoints: Annotated[str, typer.Argument(metavar="FOLDER_OR_GLOB", help="Put a glob in quotes.")],
    out: Annotated[str, typer.Option("--out", "-o", metavar="RUN_DIR", help="Keeps the scores between passes.")],
    references: p.ReferenceOption = None,
    metrics: p.MetricOption = None,
    preset: p.PresetOption = None,
    changes: p.ChangeOption = None,
    clean: p.CleanOption = None,
    test_set: p.TestSetOption = None,
    watch: p.WatchOption = False,
    interval: p.IntervalOption = 5,
    best: Annotated[str | None, typer.Option(metavar="SCORE", help="Print only the best checkpoint's name.")] = None,
    form: p.FormatOption = p.Format.table,
    source: p.SourceOption = None,
    **options: Any,
) -> None:
    """Score the checkpoints that are new or changed. Exits 2 if any is broken, after scoring the others."""
    from scorefleet.api.scoring import Scorer, scorer_options
    from scorefleet.cli.job_output import run_and_show
    from scorefleet.cli.progress import ProgressBars
    from scorefleet.sweep.job import Best, Job, check_score
    from scorefleet.sweep.settings import Inputs, Pattern

    bars = ProgressBars()
    trackers = {option.name: options.pop(option.name, option.default) for option in fields(TrackerOptions)}
    options |= {"preset": preset, "changes": changes or (), "clean": clean or (), "progress": bars}
    scorer = Scorer(metrics or None, **scorer_options(options))
    if best:
        check_score(scorer, best)
    inputs = Inputs([Pattern(checkpoints)], references or [], source, scorer.read_options(**options), test_set)
    job = Job(out, scorer, [inputs], TrackerOptions(**trackers), Best(best, test_set) if best else None)
    with bars:
        run_and_show(job, interval if watch else None, form, only_the_name=True)
