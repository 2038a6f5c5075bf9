"""Scores large files a range of rows at a time: a survey, any fits, and then the metrics."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

from scorefleet.hashing import BLOCK_ROWS
from scorefleet.inputs.in_step import CannotStream, FilesInStep
from scorefleet.inputs.spans import Unreachable
from scorefleet.metrics.base import Metric, Needs, defines
from scorefleet.metrics.job import make_jobs
from scorefleet.notes import holding_notes
from scorefleet.runtime.executor import Executor
from scorefleet.runtime.streams.findings import Checks
from scorefleet.runtime.streams.fitting import fit_by_ranges
from scorefleet.runtime.streams.ranges import Stream
from scorefleet.runtime.streams.survey import survey
from scorefleet.runtime.streams.totalling import Totalling
from scorefleet.stats.result import Result, Scored
from scorefleet.storage.folder import reason_of
from scorefleet.storage.run_dir import RunDir
from scorefleet.storage.store import shard_rows

if TYPE_CHECKING:
    from scorefleet.api.scoring import Scorer

log = logging.getLogger(__name__)

_FIRST_ROWS = 256
_LEAST_BLOCKS_FOR_EACH_DEVICE = 8


def score_in_step(
    scorer: "Scorer", files: FilesInStep, run: RunDir | None, test_set: str | None, keep_rows: bool
) -> Scored:
    """Raises CannotStream or Unreachable. What is in the store by then is not scored again."""
    metrics = [request.metric for request in scorer.requests]
    _require_none_needs_all_rows(metrics)
    if run and run.hashes_whole(files.rows):
        raise CannotStream(f"{run.folder} has scores of format 1 on as many rows")
    # Files in another order are found out here, before any worker starts.
    with holding_notes():
        (first,) = files.steps(range(_FIRST_ROWS))
        texts = scorer.cleaner.clean(first.corpus)
        cleanings = [corpus.cleaning for corpus in scorer.corpora(texts)]
    checks = Checks(
        own_cleaning=texts.cleaning,
        accepts_markup=scorer.cleaner.accepts_markup,
        metrics=list(zip(metrics, cleanings, strict=True)),
        shard_sizes={shard_rows(metric.needs) for metric in metrics},
    )
    executor = scorer.workers.executor()
    _require_work_for_each_device(metrics, files, executor)
    stream = Stream(files, executor, scorer.progress)
    with _reaching(executor):
        found = survey(stream, first, checks)
    corpus = found.views[()]
    if run:
        run.check_test_set(corpus, test_set)
        run.prepare()
    resolved = scorer.resolve_for([found.views[cleaning] for cleaning in cleanings])
    with _reaching(executor), run.store.scoring() if run else nullcontext():
        work = make_jobs(resolved, partial(fit_by_ranges, stream, found.reference_bytes))
        totalling = Totalling(stream, work, run, keep_rows)
        parts = totalling.run()
    if executor.is_remote:
        log.info("The workers read the inputs%s themselves.", " and wrote the results" if run else "")
    return Scored(corpus, work, Result([fitted.job for fitted in work], totalling.tally, found.counts), parts)


def _require_none_needs_all_rows(metrics: list[Metric]) -> None:
    for metric in metrics:
        # A plug-in's check and fit are promised the whole corpus.
        if metric.is_judge or (metric.code and (defines(metric, "check") or defines(metric, "fit"))):
            raise CannotStream(f"{metric.name} needs all the rows at once")


def _require_work_for_each_device(metrics: list[Metric], files: FilesInStep, executor: Executor) -> None:
    """A range is whole blocks, and a model takes long over one."""
    if any(metric.needs is Needs.DEVICE for metric in metrics):
        devices = executor.workers(Needs.DEVICE)
        if files.rows < _LEAST_BLOCKS_FOR_EACH_DEVICE * BLOCK_ROWS * devices:
            raise CannotStream(f"smaller tasks keep {devices} devices busier")


@contextmanager
def _reaching(executor: Executor) -> Iterator[None]:
    """What another machine cannot read or write, the driver still may."""
    try:
        yield
    except OSError as error:
        if not executor.is_remote:
            raise
        raise Unreachable(reason_of(error)) from None
