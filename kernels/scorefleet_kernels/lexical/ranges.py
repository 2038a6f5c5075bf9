"""Ranges of an array, laid end to end."""

import numpy as np


def gather(values: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values of all the ranges, and where each range starts among them and the last one ends."""
    starts, sizes = starts.astype(np.int64, copy=False), sizes.astype(np.int64, copy=False)
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return values[np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])], offsets
