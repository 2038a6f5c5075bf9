"""Many systems' scores on the same resamples of their buckets."""

from collections.abc import Callable, Collection, Iterator
from functools import cache

import numpy as np

from scorefleet.metrics.base import MeanMetric, Metric, Scores
from scorefleet.stats import bootstrap

ROUNDS = 10
_STATISTICS_AT_ONCE = 512


class _Block:
    """Some systems' sums, statistic by statistic, so that the formulas read whole columns.

    What systems share, such as the references' lengths, is resampled once. Counts are resampled in single precision,
    which is twice as quick, where that is exact: less their means, no part of a sum can then pass 2**24, by the
    Cauchy-Schwarz inequality. `longest` is the largest norm of any weights.
    """

    def __init__(self, sums: list[np.ndarray], longest: float) -> None:
        lines = np.array(sums).transpose(2, 0, 1).reshape(-1, len(sums[0]))
        first_place: dict[bytes, int] = {}
        firsts = [first_place.setdefault(line.tobytes(), place) for place, line in enumerate(lines)]
        distinct, numbers = np.unique(firsts, return_inverse=True)
        values = lines[distinct]
        means = values.mean(axis=1, keepdims=True).round()
        centred = values - means
        is_count = (values == values.round()).all(axis=1) & (np.linalg.norm(centred, axis=1) * longest < 2**24)
        self._counts = centred[is_count].astype(np.float32)
        self._offsets = means[is_count] * values.shape[1]  # A resample draws as many buckets as there are.
        self._others = values[~is_count]
        # Each line's place among the counts and then the others.
        self._places = np.argsort(~is_count, kind="stable").argsort()[numbers]

    def sums(self, weights_as: Callable[[type], np.ndarray]) -> np.ndarray:
        counts = len(self._counts)
        single = weights_as(np.float32)
        sums = np.empty((counts + len(self._others), single.shape[1]))
        np.add(self._counts @ single, self._offsets, out=sums[:counts])
        if len(self._others):
            np.matmul(self._others, weights_as(np.float64), out=sums[counts:])
        return sums[self._places]


class Resampler:
    def __init__(self, bucket_rows: np.ndarray) -> None:
        # How often a resample draws a bucket fits a byte, so all rounds can be kept.
        self._rounds = [np.ones((1, len(bucket_rows)), np.uint8)]
        self._longest = 0.0
        for weights in bootstrap.draw(len(bucket_rows), ROUNDS):
            self._rounds.append(weights.astype(np.uint8))
            self._longest = max(self._longest, np.sqrt(np.einsum("ij,ij->i", weights, weights).max()))
        self._rows = [weights @ bucket_rows for weights in self._rounds]

    def scores(self, metric: Metric, sums: list[np.ndarray], names: Collection[str]) -> Iterator[Scores]:
        """`sums` has [buckets, statistics] for each system.

        Yields [systems, 1 + resamples] by score, the first column being the value. Means come one at a time.
        """
        if type(metric).scores is MeanMetric.scores:
            for name in names:
                column = metric.score_names.index(name)
                yield self._resampled(None, [each[:, column, None] for each in sums], [name])
        else:
            yield self._resampled(metric, sums, names)

    def _resampled(self, metric: Metric | None, sums: list[np.ndarray], names: Collection[str]) -> Scores:
        """Without a metric, the score is the mean of the only statistic."""
        width = sums[0].shape[1]
        step = max(1, _STATISTICS_AT_ONCE // width)
        starts = range(0, len(sums), step)
        blocks = [_Block(sums[start : start + step], self._longest) for start in starts]
        drawn = {name: np.empty((len(sums), 1 + ROUNDS * bootstrap.RESAMPLES)) for name in names}
        done = 0
        for counts, rows in zip(self._rounds, self._rows, strict=True):
            weights_as = cache(counts.T.astype)
            for start, block in zip(starts, blocks, strict=True):
                lines = block.sums(weights_as).reshape(width, -1).T
                line_rows = np.tile(rows, len(lines) // len(rows))
                scores = metric.scores(lines, line_rows) if metric else dict.fromkeys(names, lines[:, 0] / line_rows)
                for name in names:
                    drawn[name][start : start + step, done : done + len(rows)] = scores[name].reshape(-1, len(rows))
            done += len(rows)
        return drawn
