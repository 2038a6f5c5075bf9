"""The F1 arithmetic of the classifiers, which give each report a set of findings. It equals scikit-learn's, with 0 for
a division by zero."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scorefleet.metrics.base import Scores, ratio


class Counts(NamedTuple):
    """Each is [lines, findings]: in how many rows both reports have it, the prediction does, and the reference does."""

    hits: np.ndarray
    predicted: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(cls, predicted: np.ndarray, expected: np.ndarray) -> "Counts":
        return cls(predicted & expected, predicted, expected)

    @classmethod
    def leading(cls, statistics: np.ndarray, findings: int) -> "Counts":
        """From statistics that start with these three blocks."""
        return cls(*np.hsplit(statistics[:, : 3 * findings], 3))

    def among(self, findings: Sequence[int]) -> "Counts":
        return Counts(*(counts[:, findings] for counts in self))

    def each(self) -> Scores:
        return {
            "f1": ratio(2 * self.hits, self.predicted + self.expected),
            "precision": ratio(self.hits, self.predicted),
            "recall": ratio(self.hits, self.expected),
        }

    def pooled(self) -> Scores:
        return Counts(*(counts.sum(1) for counts in self)).each()

    def averages(self, prefix: str) -> Scores:
        """Micro, macro, and weighted by the references that have each finding."""
        each = self.each()
        support = self.expected.sum(1)
        averages = {
            "micro": self.pooled(),
            "macro": {name: values.mean(1) for name, values in each.items()},
            "weighted": {name: ratio((values * self.expected).sum(1), support) for name, values in each.items()},
        }
        return {f"{prefix}-{kind}-{name}": values for kind in averages for name, values in averages[kind].items()}

    def by_finding(self, prefix: str, findings: Sequence[str]) -> Scores:
        each = self.each() | {"support": self.expected}
        return {
            f"{prefix}-{finding}-{name}": values[:, column]
            for column, finding in enumerate(findings)
            for name, values in each.items()
        }
