"""Index arithmetic for runs of varying length that lie end to end."""

from collections.abc import Collection, Sequence, Sized
from itertools import chain

import numpy as np


def bounds_from(lengths: np.ndarray) -> np.ndarray:
    """Where each run starts, and where the last one ends."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=bounds[1:])  # As `cumsum`, in half the time on a few runs.
    return bounds


def bounds_over(runs: Sequence[Sized]) -> np.ndarray:
    return bounds_from(np.fromiter(map(len, runs), np.int64, len(runs)))


def flattened(runs: Sequence[Collection[int]]) -> tuple[np.ndarray, np.ndarray]:
    """The ids of all the runs, end to end, and their bounds there."""
    bounds = bounds_over(runs)
    return np.fromiter(chain.from_iterable(runs), np.int32, bounds[-1]), bounds


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each run, end to end."""
    bounds = bounds_from(lengths)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)


def owners(lengths: np.ndarray) -> np.ndarray:
    """The run that each element is in."""
    return np.repeat(np.arange(len(lengths)), lengths)


def within_budget(sizes: np.ndarray, budget: int) -> list[slice]:
    """Neighbouring items in groups of about equal size, each past the budget by less than one item."""
    bounds = bounds_from(sizes)
    groups = max(1, -(-int(bounds[-1]) // budget))
    cuts = sorted({0, *bounds.searchsorted(np.arange(groups) * (bounds[-1] / groups)).tolist(), len(sizes)})
    return list(map(slice, cuts[:-1], cuts[1:]))
