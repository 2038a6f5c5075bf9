"""Minimum Bayes risk selection: `scorefleet.select`, which the command calls too."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.api.row_scorer import SYSTEM, RowScorer
from scorefleet.columns import arrow_of, bounds_of, column_of
from scorefleet.errors import InputError, ScorefleetError
from scorefleet.inputs.arrays import lists_of, take
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.reports import Pools, read_pools
from scorefleet.metrics import all_pairs
from scorefleet.metrics.base import Metric
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.job import make_jobs
from scorefleet.metrics.row_score import RowScore, row_scores
from scorefleet.options import take_run_options
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.selection import Selection
from scorefleet.text.markup import check_markup
from scorefleet_kernels.lexical.texts import Texts
from scorefleet_kernels.ragged import owners

log = logging.getLogger(__name__)

TIE = 1e-13
"""Utilities as near as this, relatively, differ only by the order in which their terms were added."""
_WORST = -1e300  # For a candidate on which a judge gave no verdict at all.


def select(
    candidates: Any,
    metric: str | Metric = "chrf",
    *,
    sources: Sequence[str] | None = None,
    clean: str | Sequence[str] = (),
    fit_on: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> pa.Table:
    """Of each row's candidates, the one with the best mean score against them all. Ties go to the earliest.

    `candidates` is a list of lists, a table or a file. The result has `index`, from 0, `utility` and `prediction`,
    after `id` if the input has ids. `metric` is a metric or one of its scores. `options` are those of `ReadOptions`
    and `RunOptions`.
    """
    score = _score_of(metric)
    running = take_run_options(options)
    with RowScorer(score.metric, clean=clean, fit_on=fit_on, **running) as scorer:
        scorer.require_fits("fitted on the candidates, it would give no weight to the words that they agree on")
        pools = _read(candidates, sources, ReadOptions(**options))
        utilities = _utilities(pools, score, scorer, progress or Progress())
    bounds = bounds_of(pools.candidates)
    chosen = _earliest_best(np.nan_to_num(score.sign * utilities, nan=_WORST), bounds)
    utility = arrow_of(utilities[chosen])
    columns = {
        "index": arrow_of(chosen - bounds[:-1]),
        "utility": pc.if_else(pc.is_nan(utility), pa.nulls(len(utility), utility.type), utility),
        "prediction": take(pools.candidates.flatten(), chosen),
    }
    if pools.ids is not None:
        columns = {"id": pools.ids.cast(pa.string()), **columns}
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _score_of(metric: str | Metric) -> RowScore:
    score, *others = row_scores(metric)
    if others:
        log.info("Selecting by %s. You can name another score, such as %s.", score.name, others[-1].name)
    return score


def _read(candidates: Any, sources: Sequence[str] | None, options: ReadOptions) -> Pools:
    if sources is not None:
        if not isinstance(candidates, list | tuple):
            raise InputError("sources= goes with a list of lists. In a table or a file, add the column `source`.")
        candidates = {"candidates": candidates, "source": list(sources)}
    pools = read_pools(candidates, options)
    is_empty = np.diff(bounds_of(pools.candidates)) == 0
    if is_empty.any():
        raise InputError(
            f"Row {is_empty.argmax() + 1} has an empty pool of candidates ({is_empty.sum():,} such in all). "
            "Give each row at least one."
        )
    return pools


def _utilities(pools: Pools, score: RowScore, scorer: RowScorer, progress: Progress) -> np.ndarray:
    """For each candidate."""
    bounds = bounds_of(pools.candidates)
    texts = pools.candidates.flatten()
    pool_of_text = owners(np.diff(bounds))
    # For cleaning and checks, each candidate is a row, and its own reference.
    sources = None if pools.sources is None else take(pools.sources, pool_of_text)
    corpus = scorer.cleaner.clean(Corpus(lists_of(texts), {SYSTEM: texts}, sources=sources))
    _check_markup(corpus, scorer.cleaner.accepts_markup)
    ((_, metric, _, fit),) = scorer.resolved(corpus)
    columns = {"candidates": lists_of(corpus.systems[SYSTEM], bounds)}
    if metric.is_judge:
        batch = all_pairs.batch_of_pools(columns["candidates"], None)
        return all_pairs.utilities(metric, score.name, batch, partial(_verdicts, scorer))
    if metric.reads_sources:
        columns["source"] = pools.sources
    table = pa.Table.from_arrays(list(columns.values()), list(columns))
    fitted = fit.fitted if fit else {}
    utilities = Selection(metric, fitted, score.name, table, scorer.workers.executor(), progress).run()
    if not np.isfinite(utilities).all():
        row = pool_of_text[np.isfinite(utilities).argmin()] + 1
        raise ScorefleetError(f"{metric.name} gave a value that is not finite for a candidate of row {row}.")
    return utilities


def _verdicts(scorer: RowScorer, pairs: Batch) -> np.ndarray:
    """A judge encodes nothing that pairs could share, so they go to it as the rows of a corpus."""
    corpus = Corpus(lists_of(take(pairs.texts, pairs.references)), {SYSTEM: take(pairs.texts, pairs.predictions)})
    (statistics,) = scorer.statistics(make_jobs(scorer.resolved(corpus)))
    return statistics


def _check_markup(corpus: Corpus, accepted: bool) -> None:
    """Against blank references, since markup in the candidates would otherwise excuse itself."""
    blanks = column_of(Texts.of(np.empty(0, np.uint8), np.zeros(len(corpus) + 1, np.int64)))
    check_markup(replace(corpus, references=lists_of(blanks)), accepted)


def _earliest_best(merits: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The place in `merits` of each pool's choice."""
    best = np.maximum.reduceat(merits, bounds[:-1])
    near_enough = np.flatnonzero(merits >= np.repeat(best - TIE * np.abs(best), np.diff(bounds)))
    return near_enough[near_enough.searchsorted(bounds[:-1])]
