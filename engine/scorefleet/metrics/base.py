"""What a metric is: options, statistics that add up over rows, and scores that are functions of their sum."""

import secrets
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import Field, dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from scorefleet.hashing import digest, file_digest
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.batch import Batch

if TYPE_CHECKING:
    from scorefleet.models.annotator import Annotator

Scores = dict[str, np.ndarray]
Fitted = dict[str, Any]

OfficialScorer = Callable[[list[str], list[list[str]], Any], dict[str, list[Any]]]
"""From predictions, each row's references and any sources, to a list for each per-row column."""


class Needs(StrEnum):
    """What a metric runs on. Each has a pool of workers, and sizes of its own for shards and tasks."""

    CORE = "core"
    """One CPU core."""
    DEVICE = "device"
    """A GPU, or else all of a machine's cores, which its model shares with other metrics' models."""


class Context(NamedTuple):
    """What a metric's defaults may depend on."""

    has_sources: bool = False
    device_type: Callable[[], str] = lambda: "cpu"
    """Asking for it starts the workers, so ask once the model's files are found."""


class Tolerance(NamedTuple):
    """How far a per-row column may be from the official package's."""

    limit: float
    relative: bool = False
    of_mean: bool = False
    """For a column that jumps when a decision tips. A sample is also allowed what two rows can move its mean by."""


@dataclass(frozen=True)
class Metric(ABC):
    """A subclass is a frozen dataclass, and its fields are the options of `NAME:key=value`.

    The driver calls `check` on the metric as the user wrote it. It calls `resolve` once, and all else on its result.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when the statistics change, so that no stored result of the older definition is used."""
    needs: ClassVar[Needs] = Needs.CORE
    is_judge: ClassVar[bool] = False
    """Whether its rows are scored pair by pair, in a phase of their own: see runtime/judging.py."""
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    """The scores for which that is so."""
    inverses: ClassVar[dict[str, str]] = {}
    """Scores that are 1 over another, and that other. It decides their ranks, tests and intervals, and where it is
    not positive they have no value."""
    code: ClassVar[str] = ""
    """For a class from outside scorefleet, a hash of its source, so that an edit is never served an old result."""

    def __init_subclass__(cls) -> None:
        if not cls.__module__.startswith("scorefleet."):
            file = Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
            source = file_digest(file) if file.is_file() else secrets.token_hex()  # A notebook has no file.
            cls.code = digest(cls.code, cls.__qualname__, source)[:16]

    # What it is.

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

    def identity(self) -> dict[str, object]:
        """All that decides the statistics, for the signature: the options, and the hash of any model."""
        return self.options

    def signature_notes(self) -> list[str]:
        """What the signature also says, though it decides no statistic, such as that a file is the published one."""
        return []

    @property
    def reads_sources(self) -> bool:
        return False

    @property
    def reads_references(self) -> bool:
        """Where the model decides, false until it is resolved."""
        return True

    @property
    def loads_model(self) -> bool:
        return self.needs is Needs.DEVICE

    @property
    def is_fitted(self) -> bool:
        """Whether, with these options, a row's score depends on what `fit` learns from all the references."""
        return defines(self, "fit")

    @property
    def encodes_pairs(self) -> bool:
        """Whether its model reads a prediction and a reference together, so that a repeated text saves no time."""
        return False

    @property
    def annotators(self) -> tuple["Annotator", ...]:
        """Those whose annotations of references are worth keeping from one checkpoint to the next."""
        return ()

    # Getting ready.

    def check(self, corpus: Corpus) -> None:  # noqa: B027
        """Raises InputError if the texts do not suit it. Fetches no model."""

    def resolve(self, context: Context) -> Self:
        """This metric with every default filled in, and its model's files fetched and checked."""
        return self

    def download(self) -> None:
        """Fetches all that it needs to run without a network."""
        self.resolve(Context())

    def fit(self, corpus: Corpus) -> Fitted:
        """What must be learnt from all the references before they are sharded."""
        return {}

    # On a worker.

    @abstractmethod
    def statistics(self, batch: Batch, fitted: Fitted) -> npt.ArrayLike:
        """For each row a number, or a fixed number of them. A row's depend on no other row."""

    def labels(self, batch: Batch) -> pa.Table:
        """For `label`, a row for each of `batch.texts`. Only a metric that defines this can label."""
        raise NotImplementedError

    # From statistics to scores.

    @property
    def score_names(self) -> list[str]:
        return [self.name]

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

    # For `verify`.

    @staticmethod
    def official(options: dict[str, Any], all_references: list[list[str]]) -> OfficialScorer:
        """Starts the official package. Only a metric that defines this can be verified.

        `all_references` are given to a metric that is fitted. The source of this function, and of the plain functions
        and constants that it names, runs in a Python that may lack scorefleet. So it imports packages in its body.
        """
        raise NotImplementedError

    def official_options(self) -> dict[str, Any]:
        """What `official` gets, as JSON."""
        return self.options

    def tolerance(self, column: str) -> Tolerance:
        return Tolerance(1e-12, relative=True)


@dataclass(frozen=True)
class MeanMetric(Metric):
    """A metric whose first statistics are its row scores, and whose corpus scores are their means."""

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        return {name: sums[:, column] / rows for column, name in enumerate(self.score_names)}


def defines(metric: Metric | type[Metric], method: str) -> bool:
    """Whether a metric has its own of a method that is optional."""
    kind = metric if isinstance(metric, type) else type(metric)
    return getattr(kind, method) is not getattr(Metric, method)


def within(default: float | None, low: float, high: float) -> Any:
    """A numeric option and its limits."""
    return field(default=default, metadata={"limits": (low, high)})


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, for values where a bottom of 0 comes with a top of 0 and means a score of 0."""
    return top / np.where(bottom == 0, 1, bottom)


def f1(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    return ratio(2 * precision * recall, precision + recall)


def inverse(values: np.ndarray) -> np.ndarray:
    """1 over each value, and NaN where it is not positive."""
    return 1 / np.where(values > 0, values, np.nan)
