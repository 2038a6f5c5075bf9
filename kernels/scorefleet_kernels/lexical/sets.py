"""Exact ids for sequences of integers, and the overlap of sets of them."""

import numpy as np

from scorefleet_kernels.lexical.ngrams import clipped_matches
from scorefleet_kernels.lexical.tokens import Tokens, number_ranges
from scorefleet_kernels.ragged import bounds_from


def number_runs(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """An id for each `values[start:end]`, equal for equal runs, and counting up in order of first appearance."""
    data = np.ascontiguousarray(values, np.int32).reshape(-1).view(np.uint8)
    return number_ranges(data, 4 * starts.astype(np.int64), 4 * ends.astype(np.int64))


def number_rows(*columns: np.ndarray) -> np.ndarray:
    starts = np.arange(len(columns[0])) * len(columns)
    return number_runs(np.column_stack(columns), starts, starts + len(columns))


def set_overlap(
    owners: np.ndarray, members: list[np.ndarray], sets: int, left: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The size of each pair's intersection, of its left set and of its right set.

    Row i of the columns `members` is a member of set `owners[i]`. Owners are in order, and rows may repeat.
    """
    ids = number_rows(*members)
    is_first = np.diff(np.maximum.accumulate(number_rows(owners, ids)), prepend=-1) > 0
    sizes = np.bincount(owners[is_first], minlength=sets)
    distinct = Tokens(ids[is_first], bounds_from(sizes), int(ids.max(initial=0)) + 1)
    return clipped_matches(distinct, left, right, 1)[:, 0], sizes[left], sizes[right]
