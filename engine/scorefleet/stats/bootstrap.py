"""The bootstrap at any size: rows are summed into a fixed number of buckets, and buckets are resampled."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa

from scorefleet.inputs.arrays import hashes_of, spans

BUCKETS = 2048
RESAMPLES = 1000
SEED = 12345
_BLOCK_CELLS = 1 << 15


def assign(rows: int, ids: pa.Array | None, part: range | None = None, first_row: int = 0) -> np.ndarray:
    """The bucket of each row, or of a part of them, by a hash of its id or else of its position.

    With few rows, each is a bucket. With many, `ids` and `part` may count from `first_row`.
    """
    part = part or range(rows)
    if rows <= BUCKETS:
        return np.arange(part.start, part.stop)
    if ids is None:
        return _spread(np.arange(first_row + part.start, first_row + part.stop, dtype=np.uint64))
    return _spread(hashes_of(ids[part.start : part.stop]))


def assign_groups(groups: pa.Array) -> np.ndarray:
    """Each row's bucket, by a hash of its group. With few groups, each is a bucket."""
    hashes = hashes_of(groups)
    distinct, numbers = np.unique(hashes, return_inverse=True)
    return numbers if len(distinct) <= BUCKETS else _spread(hashes)


def _spread(mixed: np.ndarray) -> np.ndarray:
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(multiplier)
    return ((mixed >> np.uint64(32)) % np.uint64(BUCKETS)).astype(np.int64)


def _counted(drawn: np.ndarray) -> np.ndarray:
    """How often each line holds each number. Lines go a block at a time, which stays in the processor's cache."""
    counts = np.empty(drawn.shape)
    width = drawn.shape[1]
    for span in spans(len(drawn), _BLOCK_CELLS // width):
        cells = drawn[span] + width * np.arange(len(drawn[span]))[:, None]
        counts[span] = np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape)
    return counts


def draw(buckets: int, rounds: int) -> Iterator[np.ndarray]:
    """Rounds of [RESAMPLES, buckets]: how often each resample draws each bucket. They are the same on every call."""
    generator = np.random.default_rng(SEED)
    for _ in range(rounds):
        yield _counted(generator.integers(buckets, size=(RESAMPLES, buckets), dtype=np.int32))


@lru_cache(4)
def resamples(buckets: int) -> np.ndarray:
    return next(draw(buckets, 1))


def interval(drawn: np.ndarray) -> np.ndarray:
    """[2, ...]: the middle 95% along the last axis."""
    return np.quantile(drawn, [0.025, 0.975], axis=-1)
