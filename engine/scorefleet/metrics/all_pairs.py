"""Each candidate's utility: its mean score against all the candidates of its pool, each in turn the only reference."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of, bounds_of
from scorefleet.inputs.arrays import spans
from scorefleet.metrics.base import Metric
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.lexical.bleu import Bleu, SentenceBleu
from scorefleet.metrics.lexical.bleu_counts import Counts
from scorefleet.metrics.lexical.chrf import Chrf
from scorefleet.metrics.row_score import row_values
from scorefleet.metrics.tokenizers import words
from scorefleet_kernels.lexical.all_pairs import pool_matches
from scorefleet_kernels.lexical.ngrams import ngram_totals
from scorefleet_kernels.lexical.tokens import Tokens
from scorefleet_kernels.ragged import owners, within_budget

MOST_PAIRS = 1 << 18
"""Scored at once. A larger pool goes some rows at a time."""
_PAIRS_IN_CACHE = 1 << 14


class Block(NamedTuple):
    """Pools with equally many distinct texts. Those at `rows` are the predictions, and all are the references."""

    texts: np.ndarray
    """[pools, size], indices into the batch's texts."""
    sources: np.ndarray | None
    """One a pool."""
    places: np.ndarray
    """[pools, size]: each text's place among the distinct texts of all pools."""
    rows: range

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.texts), len(self.rows), self.texts.shape[1]

    def strips(self) -> Iterator[slice]:
        """A few of its rows at a time, so that a formula's arrays stay in the processor's cache."""
        pools, rows, size = self.shape
        return spans(rows, max(1, _PAIRS_IN_CACHE // (pools * size)))

    def sides(self, by_text: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values of the predictions and of the references, which broadcast to `shape`."""
        values = by_text[..., self.texts]
        return values[..., self.rows.start : self.rows.stop, None], values[..., None, :]


def batch_of_pools(pools: pa.LargeListArray, sources: pa.Array | None) -> Batch:
    """A row's references are its pool. Its prediction, the first of them, is not used."""
    return Batch.of(pools, [pools.flatten().take(arrow_of(bounds_of(pools)[:-1]))], sources)


def utilities(metric: Metric, score: str, batch: Batch, statistics_of: Callable[[Batch], np.ndarray]) -> np.ndarray:
    """One for each candidate of a `batch_of_pools`. `statistics_of` gives the metric's for a batch of pairs."""
    # A repeated candidate is scored once, and counts as often as it occurs.
    keys = owners(np.diff(batch.bounds)) * len(batch.texts) + batch.references
    distinct, place_of_candidate, repeats = np.unique(keys, return_inverse=True, return_counts=True)
    pools, texts = np.divmod(distinct, len(batch.texts))

    quick_way = _QUICK_WAYS.get(type(metric))
    blocks = list(_blocks(batch, texts, np.bincount(pools), _PAIRS_IN_CACHE if quick_way else MOST_PAIRS))
    scored: Iterator[np.ndarray]
    if quick_way:
        scored = (quick_way(metric, batch, block) for block in blocks)
    else:
        scored = _pair_by_pair(metric, score, batch, blocks, statistics_of)
    means = np.empty(len(distinct))
    for block, scores in zip(blocks, scored, strict=True):
        own = block.places[:, block.rows.start : block.rows.stop]
        weights = repeats[block.places].astype(np.float64)[:, None, :]
        if metric.is_judge:  # As in its corpus score, a pair without a verdict is left out.
            weights = weights * np.isfinite(scores)
            scores = np.nan_to_num(scores)
        with np.errstate(invalid="ignore"):
            means[own] = (scores * weights).sum(axis=2) / weights.sum(axis=2)
    return means[place_of_candidate]


def _blocks(batch: Batch, texts: np.ndarray, sizes: np.ndarray, usual_pairs: int) -> Iterator[Block]:
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        pools_at_once = max(1, usual_pairs // size**2)
        rows_at_once = max(1, MOST_PAIRS // size)
        for first in range(0, len(alike), pools_at_once):
            pools = alike[first : first + pools_at_once]
            places = starts[pools, None] + np.arange(size)
            sources = None if batch.sources is None else batch.sources[pools]
            for start in range(0, size, rows_at_once):
                yield Block(texts[places], sources, places, range(start, min(start + rows_at_once, size)))


def _pair_by_pair(
    metric: Metric, score: str, batch: Batch, blocks: list[Block], statistics_of: Callable[[Batch], np.ndarray]
) -> Iterator[np.ndarray]:
    """Serves any metric. Small blocks go to it together."""
    shapes = [block.shape if metric.reads_references else (*block.shape[:2], 1) for block in blocks]
    pairs = np.prod(shapes, axis=1)
    for group in within_budget(pairs, MOST_PAIRS):
        predictions, references, sources = zip(*map(_pairs_of, blocks[group], shapes[group]), strict=True)
        share = pairs[group].sum() / pairs.sum()
        rows = Batch(
            texts=batch.texts,
            predictions=np.concatenate(predictions),
            references=np.concatenate(references),
            bounds=np.arange(pairs[group].sum() + 1),
            sources=None if batch.sources is None else np.concatenate(sources),
            advance=lambda done, share=share: batch.advance(done * share),  # type: ignore[misc]
            device=batch.device,
            pooled=batch,
        )
        values = row_values(metric, score, statistics_of(rows))
        for part, shape in zip(np.split(values, np.cumsum(pairs[group])[:-1]), shapes[group], strict=True):
            yield part.reshape(shape)


def _pairs_of(block: Block, shape: tuple[int, ...]) -> list[np.ndarray]:
    """Each pair's prediction, reference and source. A metric that reads no reference needs only one."""
    predictions = block.texts[:, block.rows.start : block.rows.stop, None]
    references = block.texts[:, None, : shape[2]]
    sources = 0 if block.sources is None else block.sources[:, None, None]
    return [np.broadcast_to(side, shape).ravel() for side in (predictions, references, sources)]


# The quick ways count all of a pool's matches at once, and leave the formula to the metric.


def _totals(tokens: Tokens, orders: int, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """By order, how many n-grams the predictions have, and how many the references."""
    return block.sides(ngram_totals(tokens.lengths, orders).T.astype(np.float64))


def _tokenised(batch: Batch, metric: Chrf) -> list[tuple[Tokens, int]]:
    return metric.tokenised(batch)


def _chrf(metric: Chrf, batch: Batch, block: Block) -> np.ndarray:
    by_order: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    for tokens, orders in batch.shared(_tokenised, metric):
        ours, theirs = _totals(tokens, orders, block)
        if not theirs.all():  # chrF counts none of a prediction's n-grams where the reference has none.
            ours = ours * (theirs > 0)
        by_order += zip(ours, theirs, pool_matches(tokens, orders, block.texts, block.rows), strict=True)
    scores = np.empty(block.shape)
    for rows in block.strips():
        scores[:, rows] = metric.f_score(
            (ours[:, rows], theirs, matches[:, rows]) for ours, theirs, matches in by_order
        )
    return scores


def _bleu(metric: Bleu, batch: Batch, block: Block) -> np.ndarray:
    tokens, _ = batch.shared(words, metric.tokenize, metric.lowercase)
    ours, theirs = _totals(tokens, metric.max_ngram_order, block)
    matches = pool_matches(tokens, metric.max_ngram_order, block.texts, block.rows)
    return metric.bleu(Counts(length=ours[0], reference_length=theirs[0], matches=matches, totals=ours))


# By exact type, since a subclass may count otherwise.
_QUICK_WAYS: dict[type[Metric], Callable[[Any, Batch, Block], np.ndarray]] = {
    Chrf: _chrf,
    Bleu: _bleu,
    SentenceBleu: _bleu,
}
