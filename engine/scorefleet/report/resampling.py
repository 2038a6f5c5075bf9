"""Many systems' scores on the same resamples of their buckets."""

from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np

from scorefleet.metrics.base import MeanMetric, Metric, Scores
from scorefleet.stats import bootstrap

ROUNDS = 10
_STATISTICS_AT_ONCE = 512


class Resampler:
    def __init__(self, bucket_rows: np.ndarray) -> None:
        self._bucket_rows = bucket_rows
        # How often a resample draws a bucket fits a byte, so all rounds can be kept.
        self._rounds = [weights.astype(np.uint8) for weights in bootstrap.draw(len(bucket_rows), ROUNDS)]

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
        buckets, width = sums[0].shape
        step = max(1, _STATISTICS_AT_ONCE // width)
        starts = range(0, len(sums), step)
        # Statistic by statistic, so that the formulas read whole columns.
        blocks = [np.array(sums[start : start + step]).transpose(2, 0, 1).reshape(-1, buckets) for start in starts]
        drawn = {name: np.empty((len(sums), 1 + ROUNDS * bootstrap.RESAMPLES)) for name in names}
        done = 0
        for counts in chain([np.ones((1, buckets))], self._rounds):
            weights = counts.astype(np.float64).T
            rows = self._bucket_rows @ weights
            for start, block in zip(starts, blocks, strict=True):
                lines = (block @ weights).reshape(width, -1).T
                line_rows = np.tile(rows, len(lines) // len(rows))
                scores = metric.scores(lines, line_rows) if metric else dict.fromkeys(names, lines[:, 0] / line_rows)
                for name in names:
                    drawn[name][start : start + step, done : done + len(rows)] = scores[name].reshape(-1, len(rows))
            done += len(rows)
        return drawn
