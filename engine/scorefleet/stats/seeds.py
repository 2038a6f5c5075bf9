"""Tests between arms. An arm is one recipe trained with several seeds, and its score is their mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scorefleet.stats import bootstrap
from scorefleet.stats.significance import p_values

_DRAWS = 20_000
_ROUNDING = 1e-12


class Arm(NamedTuple):
    values: np.ndarray
    """A score for each seed."""
    drawn: np.ndarray
    """[seeds, resamples]: the same on resampled rows."""
    is_seeded: bool = True
    """False for a system that is taken as it is, such as a published model."""


class _SeedVariance(NamedTuple):
    """What its seeds add to the variance of an arm's mean."""

    total: float = 0.0
    from_rows: float = 0.0
    """The part that comes of seeds' differing row by row, which resampling the rows sees too."""
    freedom: float = np.inf


def arm_p_values(arms: Sequence[Arm], baseline: int) -> np.ndarray:
    """Two-sided, for each arm against the baseline, corrected for their number.

    A difference has to stand both tests: that of the rows alone, which is `compare`'s, and that of rows and seeds.
    """
    means = np.array([arm.values.mean() for arm in arms])
    drawn = np.array([arm.drawn.mean(axis=0) for arm in arms])
    by_rows = p_values(means, drawn, baseline)
    others = [place for place in range(len(arms)) if place != baseline]
    by_seeds = np.ones(len(arms))
    by_seeds[others] = _holm(np.array([_p_value(arms[place], arms[baseline]) for place in others]))
    return np.maximum(by_rows, by_seeds)


def _p_value(ours: Arm, theirs: Arm) -> float:
    """By chance, the difference is a normal part from the rows and a Student's t from the seeds."""
    first = _seed_variance(ours, theirs)
    second = _seed_variance(theirs, ours)
    of_seeds = first.total + second.total
    if not of_seeds > 0:
        return 0.0  # The test of the rows decides.
    resampled = ours.drawn.mean(axis=0) - theirs.drawn.mean(axis=0)
    of_rows = max(resampled.var() - first.from_rows - second.from_rows, 0)
    generator = np.random.default_rng(bootstrap.SEED)
    by_chance = np.sqrt(of_rows) * generator.standard_normal(_DRAWS)
    by_chance += np.sqrt(of_seeds) * generator.standard_t(_freedom(first, second), _DRAWS)
    difference = abs(ours.values.mean() - theirs.values.mean())
    return (np.count_nonzero(np.abs(by_chance) >= difference - _ROUNDING) + 1) / (_DRAWS + 1)


def _seed_variance(arm: Arm, other: Arm) -> _SeedVariance:
    seeds = len(arm.values)
    if seeds > 1:
        from_rows = (arm.drawn - arm.values[:, None]).var(axis=0, ddof=1).mean()
        return _SeedVariance(arm.values.var(ddof=1) / seeds, from_rows / seeds, seeds - 1)
    if arm.is_seeded and len(other.values) > 1:  # One seed shows no variation, so the other arm's stands in.
        return _SeedVariance(other.values.var(ddof=1), 0.0, len(other.values) - 1)
    return _SeedVariance()


def _freedom(first: _SeedVariance, second: _SeedVariance) -> float:
    """Between Welch's degrees of freedom, too many for a few seeds that vary unequally, and the smaller arm's."""
    share = first.total / (first.total + second.total)
    welch = 1 / (share**2 / first.freedom + (1 - share) ** 2 / second.freedom)
    return 2 / (1 / welch + 1 / min(first.freedom, second.freedom))


def _holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)
    corrected = np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1)
