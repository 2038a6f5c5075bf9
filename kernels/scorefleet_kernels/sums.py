"""Sums that do not depend on the order of their terms.

A number is cut into digits of 31 bits at fixed places, and digits are added as integers. Each column keeps the three
places from its largest number down, which is at least 62 bits. So up to 2**32 rows add up to the same bits, however
they are ordered and grouped.
"""

import math

import numpy as np

from scorefleet_kernels.lexical.jit import inlined, kernel

DIGITS = 3
LOWEST_PLACE = -32
_BITS = 31
_BASE = float(1 << _BITS)
_SHIFT = 8  # Place 0 counts in 256ths, so that scores and counts all start there.


@inlined
def _raise_place(digits: np.ndarray, places: np.ndarray, column: int, place: int) -> None:
    steps = place - places[column]
    if steps <= 0:
        return
    places[column] = place
    for bucket in range(len(digits)):
        for digit in range(DIGITS - 1, -1, -1):
            digits[bucket, digit, column] = digits[bucket, digit - steps, column] if digit >= steps else 0


@kernel
def _add_rows(
    digits: np.ndarray,
    places: np.ndarray,
    buckets: np.ndarray,
    rows: np.ndarray,
    largest: np.ndarray,
    scales: np.ndarray,
) -> None:
    columns = rows.shape[1]
    for row in range(len(rows)):
        for column in range(columns):
            largest[column] = max(largest[column], abs(rows[row, column]))
    for column in range(columns):
        if largest[column]:
            _, exponent = math.frexp(largest[column])
            _raise_place(digits, places, column, (exponent + _SHIFT - 1) // _BITS)
        scales[column] = math.ldexp(1.0, _SHIFT - _BITS * places[column])
    for row in range(len(rows)):
        bucket = buckets[row]
        for column in range(columns):
            rest = rows[row, column] * scales[column]
            for digit in range(DIGITS):
                whole = np.int64(rest)
                digits[bucket, digit, column] += whole
                rest = (rest - whole) * _BASE


def add_rows(digits: np.ndarray, places: np.ndarray, buckets: np.ndarray, rows: np.ndarray) -> None:
    """Adds finite `rows` to `digits` [buckets, DIGITS, columns]. `places` has that of each column's first digit."""
    _add_rows(digits, places, buckets, rows, np.zeros(len(places)), np.empty(len(places)))


@kernel
def add_sums(digits: np.ndarray, places: np.ndarray, other_digits: np.ndarray, other_places: np.ndarray) -> None:
    for column in range(len(places)):
        _raise_place(digits, places, column, other_places[column])
        steps = places[column] - other_places[column]
        for bucket in range(len(other_digits)):
            for digit in range(steps, DIGITS):
                digits[bucket, digit, column] += other_digits[bucket, digit - steps, column]


@kernel
def _values_of(digits: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    for column in range(len(places)):
        unit = math.ldexp(1.0, _BITS * places[column] - _SHIFT)
        for bucket in range(len(digits)):
            value = 0.0
            for digit in range(DIGITS - 1, -1, -1):
                value = value / _BASE + digits[bucket, digit, column]
            values[bucket, column] = value * unit


def values_of(digits: np.ndarray, places: np.ndarray) -> np.ndarray:
    """[buckets, columns], as floats."""
    values = np.empty((len(digits), len(places)))
    _values_of(digits, places, values)
    return values
