"""Paired bootstrap tests. `values` is a score for each system, and `drawn` [systems, resamples] the same resampled."""

import numpy as np

from scorefleet.inputs.arrays import spans

LEVEL = 0.05
_LEAST_SPREAD = 1e-9  # Rounding errors count as no spread.
_TIE = 1e-4  # Scores of few rows are discrete, and a tie must not hang on a rounding error.
_LEADERS = 32
_RIVALS_AT_ONCE = 16
_RESAMPLES_AT_ONCE = 500


def p_values(values: np.ndarray, drawn: np.ndarray, baseline: int, margin: float = 0) -> np.ndarray:
    """Two-sided, for each system against the baseline, corrected for their number by the largest statistic (max-T).

    With a `margin`, what is tested is that the two are no further apart than that.
    """
    differences = values - values[baseline]
    observed = np.empty(len(values))
    largest = np.zeros(drawn.shape[1])
    for system, difference in enumerate(differences):
        centred = drawn[system] - drawn[baseline] - difference
        spread = max(np.sqrt(np.mean(centred**2)), _LEAST_SPREAD)
        observed[system] = (abs(difference) - margin) / spread
        np.fmax(largest, np.abs(centred) / spread, out=largest)
    reached = len(largest) - np.searchsorted(np.sort(largest), observed - _TIE)
    return (reached + 1) / (len(largest) + 1)


def could_be_best(values: np.ndarray, drawn: np.ndarray, sign: int = 1) -> np.ndarray:
    """The systems that no other beats significantly. Higher is better, or lower if `sign` is -1.

    Each is tested against all the others at once (Hsu's comparisons with the best), and not against the leader alone,
    whose lead is partly the luck that made it the leader.
    """
    centred = drawn - values[:, None]
    centred *= sign
    test = _AgainstAll(sign * values, centred)
    return np.array([test.keeps(system) for system in range(len(values))])


class _AgainstAll:
    """A system's statistic is the largest lead that another has over it, in units of that pair's spread.

    It is kept if chance gives as large a lead in over LEVEL of the resamples. To try every pair in every resample
    would take minutes for thousands of systems, so bounds settle most of them. The answer is the same.
    """

    def __init__(self, values: np.ndarray, centred: np.ndarray) -> None:
        resamples = centred.shape[1]
        centred -= centred.mean(axis=0)  # The luck that all share changes no lead, and would loosen the bounds.
        self._values = values
        self._centred = centred
        self._allowed = int(LEVEL * resamples)
        self._products = centred @ centred.T / resamples
        self._highest = centred.max(axis=1)
        self._has_few = len(values) <= _LEADERS
        if self._has_few:
            return
        # For each resample, its luckiest systems and their luck, in ascending order.
        self._leaders = np.vstack([_leaders(centred[:, span].T) for span in spans(resamples, _RESAMPLES_AT_ONCE)])
        self._luck = np.take_along_axis(centred.T, self._leaders, axis=1)
        self._most_luck = self._luck[:, -1].copy()
        self._least_luck = self._luck[:, 0].copy()

    def keeps(self, system: int) -> bool:
        squares = self._products.diagonal()
        variances = squares + squares[system] - 2 * self._products[system]
        spreads = np.sqrt(np.maximum(variances, _LEAST_SPREAD**2))
        statistic = np.max((self._values - self._values[system]) / spreads) - _TIE
        if statistic <= 0:
            return True
        own = self._centred[system]
        needed = statistic * spreads  # The lead by which each rival would reach the statistic.
        needed[system] = np.inf
        reached = np.zeros(len(own), np.bool_)
        if self._has_few:
            return self._others_reach(own, needed, reached, ~reached)
        in_reach = np.flatnonzero(self._most_luck - own >= needed.min())
        if len(in_reach) <= self._allowed:
            return False
        # A resample's leaders are the likeliest to reach it, and no other system has more luck than the last of them.
        for some in (in_reach[span] for span in spans(len(in_reach), 2 * self._allowed + 1)):
            reached[some] = (self._luck[some] - needed[self._leaders[some]] >= own[some, None]).any(axis=1)
            if np.count_nonzero(reached) > self._allowed:
                return True
        undecided = ~reached & (self._least_luck - own >= needed.min())
        return self._others_reach(own, needed, reached, undecided)

    def _others_reach(self, own: np.ndarray, needed: np.ndarray, reached: np.ndarray, undecided: np.ndarray) -> bool:
        """Few rivals can, unless the system is at its unluckiest. Those resamples are first left undecided."""
        tried = np.zeros(len(needed), np.bool_)
        for unluckiest in (self._allowed // 2, 0):
            if np.count_nonzero(reached | undecided) <= self._allowed:
                break
            floor = np.partition(own, unluckiest)[unluckiest]
            rivals = np.flatnonzero((self._highest - floor >= needed) & ~tried)
            tried[rivals] = True
            for some in (rivals[span] for span in spans(len(rivals), _RIVALS_AT_ONCE)):
                margins = self._centred[some]
                margins -= needed[some, None]
                reached |= margins.max(axis=0) >= own
                if np.count_nonzero(reached) > self._allowed:
                    return True
            undecided &= own < floor
        return False


def _leaders(luck: np.ndarray) -> np.ndarray:
    """The places of the highest in each line, the very highest last."""
    places = np.argpartition(np.ascontiguousarray(luck), -_LEADERS, axis=1)[:, -_LEADERS:]
    return np.take_along_axis(places, np.take_along_axis(luck, places, axis=1).argsort(axis=1), axis=1)
