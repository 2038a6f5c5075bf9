"""What a metric is: options, statistics that add up over rows, and scores that are functions of their sum."""

import secrets
import sys
from abc import ABC, abstractmethod
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import numpy.typing as npt

from scorefleet.hashing import digest, file_digest
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.batch import Batch

Scores = dict[str, np.ndarray]
Fitted = dict[str, Any]


@dataclass(frozen=True)
class Metric(ABC):
    """A subclass is a frozen dataclass, and its fields are the options of `NAME:key=value`.

    The driver calls `settle`, `located`, `on`, `identity` and `fit` in that order. Workers then call `statistics`.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when the statistics change, so that no stored result of the older definition is used."""
    neural: ClassVar[bool] = False
    """Whether it runs on the workers that hold models."""
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    """The scores for which that is so."""
    code: ClassVar[str] = ""
    """For a class from outside scorefleet, a hash of its source, so that an edit is never served an old result."""

    def __init_subclass__(cls) -> None:
        if not cls.__module__.startswith("scorefleet."):
            file = Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
            source = file_digest(file) if file.is_file() else secrets.token_hex()  # A notebook has no file.
            cls.code = digest(cls.code, cls.__qualname__, source)[:16]

    @property
    def revision(self) -> int | str:
        return f"{self.version}+{self.code}" if self.code else self.version

    @classmethod
    def option_fields(cls) -> list[Field[Any]]:
        return [option for option in fields(cls) if not option.metadata.get("internal")]

    @property
    def options(self) -> dict[str, Any]:
        values = {option.name: getattr(self, option.name) for option in self.option_fields()}
        return {name: str(value) if isinstance(value, Path) else value for name, value in values.items()}

    def settle(self, corpus: Corpus) -> Self:
        """This metric with every default filled in. Raises InputError if the texts do not suit it. Loads no model."""
        return self

    def located(self) -> Self:
        """This metric with its model's files fetched and checked, and the defaults that depend on them filled in."""
        return self

    def download(self) -> None:
        """Fetches all that it needs to run without a network."""
        self.located()

    def on(self, device_type: str) -> Self:
        """A neural metric, with whatever depends on the workers' device filled in."""
        return self

    @property
    def reads_sources(self) -> bool:
        return False

    def identity(self) -> dict[str, object]:
        """All that decides the statistics, for the signature: the options, and the hash of any model."""
        return self.options

    def fit(self, corpus: Corpus) -> Fitted:
        """What must be learnt from all the references before they are sharded."""
        return {}

    @property
    def score_names(self) -> list[str]:
        return [self.name]

    @abstractmethod
    def statistics(self, batch: Batch, fitted: Fitted) -> npt.ArrayLike:
        """For each row a number, or a fixed number of them. A row's depend on no other row."""

    @abstractmethod
    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        """Each score for each line of `sums`, a line being the statistics of `rows` rows, added up."""

    def row_columns(self, statistics: np.ndarray) -> Scores:
        """The columns of the per-row output."""
        return self.scores(statistics, np.ones(len(statistics)))

    def is_headline(self, score: str) -> bool:
        """Whether the table shows this score."""
        return not score.endswith(("-precision", "-recall"))

    def counts(self, total: np.ndarray) -> dict[str, int]:
        """How many rows have something that can make the score misleading, such as `{"truncated": 3}`."""
        return {}


@dataclass(frozen=True)
class MeanMetric(Metric):
    """A metric whose first statistics are its row scores, and whose corpus scores are their means."""

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        return {name: sums[:, column] / rows for column, name in enumerate(self.score_names)}


def within(default: float | None, low: float, high: float) -> Any:
    """A numeric option and its limits."""
    return field(default=default, metadata={"limits": (low, high)})


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, for values where a bottom of 0 comes with a top of 0 and means a score of 0."""
    return top / np.where(bottom == 0, 1, bottom)


def f1(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    return ratio(2 * precision * recall, precision + recall)
