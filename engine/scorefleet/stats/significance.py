"""Paired bootstrap tests. `values` is a score for each system, and `drawn` [systems, resamples] the same resampled."""

import numpy as np

LEVEL = 0.05


def _standardised(differences: np.ndarray, drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The differences, and their centred resamples, in units of their spread. Rounding errors count as no spread."""
    centred = drawn - differences[:, None]
    spread = np.maximum(np.sqrt(np.mean(centred**2, axis=1)), 1e-9)
    return differences / spread, centred / spread[:, None]


def p_values(values: np.ndarray, drawn: np.ndarray, baseline: int) -> np.ndarray:
    """Two-sided, for each system against the baseline, corrected for their number by the largest statistic (max-T)."""
    observed, null = _standardised(values - values[baseline], drawn - drawn[baseline])
    largest = np.abs(null).max(axis=0)
    # Scores of few rows are discrete, and a tie must not hang on a rounding error.
    reached = np.count_nonzero(largest >= np.abs(observed)[:, None] - 1e-4, axis=1)
    return (reached + 1) / (len(largest) + 1)


def could_be_best(values: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """The systems that no other beats significantly, where higher is better.

    Each is tested against all the others at once (Hsu's comparisons with the best), and not against the leader alone,
    whose lead is partly the luck that made it the leader.
    """
    kept = np.empty(len(values), np.bool_)
    for system in range(len(values)):
        observed, null = _standardised(values - values[system], drawn - drawn[system])
        kept[system] = observed.max() <= np.quantile(null.max(axis=0), 1 - LEVEL) + 1e-4
    return kept
