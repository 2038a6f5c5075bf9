"""Many systems' scores on the same resamples of their buckets."""

from collections.abc import Callable, Collection, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from scorefleet.metrics.base import MeanMetric, Metric, Scores
from scorefleet.stats import bootstrap

ROUNDS = 10
_STATISTICS_AT_ONCE = 512

WeightsAs = Callable[[type], np.ndarray]
"""A round's [buckets, resamples] weights, in the precision that is asked for."""


def can_be_tested(drawn: np.ndarray) -> np.ndarray:
    """For each system, whether every resample has a score. One has none if it draws only rows without a verdict."""
    return ~np.isnan(drawn.sum(axis=1))


class _Lines:
    """Lines of a number for each bucket, to be summed under each resample's weights.

    A line that repeats is resampled once. Counts are resampled in single precision, which is twice as quick, where that
    is exact: less their means, no part of a sum can then pass 2**24, by the Cauchy-Schwarz inequality. `longest` is the
    largest norm of any weights.
    """

    def __init__(self, lines: np.ndarray, longest: float) -> None:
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

    def sums(self, weights_as: WeightsAs) -> np.ndarray:
        """[lines, resamples]."""
        counts = len(self._counts)
        single = weights_as(np.float32)
        sums = np.empty((counts + len(self._others), single.shape[1]))
        np.add(self._counts @ single, self._offsets, out=sums[:counts])
        if len(self._others):
            np.matmul(self._others, weights_as(np.float64), out=sums[counts:])
        return sums[self._places]


class _Block:
    """Some systems' sums, statistic by statistic, so that the formulas read whole columns.

    Counts are kept as their differences from the first system's, which repeat more. They are zero for the references'
    lengths, and the same for the totals of n-grams of every order.
    """

    def __init__(self, sums: list[np.ndarray], longest: float) -> None:
        lines = np.ascontiguousarray(np.array(sums).transpose(2, 0, 1))
        self._shape = lines.shape[:2]
        self._counted = np.flatnonzero((lines == lines.round()).all(axis=(1, 2)))
        lines[self._counted, 1:] -= lines[self._counted, :1]
        self._lines = _Lines(lines.reshape(-1, lines.shape[2]), longest)

    def sums(self, weights_as: WeightsAs) -> np.ndarray:
        """[systems x resamples, statistics]."""
        sums = self._lines.sums(weights_as).reshape(*self._shape, -1)
        for statistic in self._counted:
            sums[statistic, 1:] += sums[statistic, 0]
        return sums.reshape(len(sums), -1).T


class _Draws(NamedTuple):
    rounds: list[np.ndarray]
    """[resamples, buckets]: how often each bucket is drawn, which fits a byte. The first has each bucket once."""
    longest: float
    """The largest norm of any resample's weights."""


@lru_cache(1)  # Large slices and test sets all have as many buckets.
def _draws(buckets: int) -> _Draws:
    rounds = [np.ones((1, buckets), np.uint8)]
    longest = 0.0
    for weights in bootstrap.draw(buckets, ROUNDS):
        rounds.append(weights.astype(np.uint8))
        longest = max(longest, np.sqrt(np.einsum("ij,ij->i", weights, weights).max()))
    return _Draws(rounds, longest)


class Resampler:
    def __init__(self, bucket_rows: np.ndarray) -> None:
        self._rounds, self._longest = _draws(len(bucket_rows))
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
                lines = block.sums(weights_as)
                line_rows = np.tile(rows, len(lines) // len(rows))
                scores = metric.scores(lines, line_rows) if metric else dict.fromkeys(names, lines[:, 0] / line_rows)
                for name in names:
                    drawn[name][start : start + step, done : done + len(rows)] = scores[name].reshape(-1, len(rows))
            done += len(rows)
        return drawn
