"""Checks a metric from outside scorefleet against the contract, since a mistake there can pass for a score."""

import json
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.metrics.base import Fitted, MeanMetric, Metric
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.spec import check_values


def load_class(name: str, place: str) -> type[Metric]:
    """The class of the entry point `name`."""
    try:
        kind = resolve_name(place)
    except Exception as error:
        raise InputError(f"The metric {name} cannot be imported from {place}: {error!r}.") from error
    if not (isinstance(kind, type) and issubclass(kind, Metric) and getattr(kind, "name", None) == name):
        raise InputError(f"The entry point {name} must give a subclass of Metric with name = {name!r}, unlike {place}.")
    _check_class(kind)
    return kind


def _check_class(kind: type[Metric]) -> None:
    if not isinstance(getattr(kind, "name", None), str):
        raise InputError(f'{kind.__name__} needs a name, such as name = "my-metric".')
    # Settings that are not fields would be missing from the signature.
    for base in kind.__mro__:
        undecorated = issubclass(base, Metric) and "__dataclass_fields__" not in vars(base)
        if undecorated and ("__init__" in vars(base) or base.__annotations__):
            raise InputError(f"Put @dataclass(frozen=True) above {base.__name__}, and make its settings fields.")
    if not isinstance(kind.lower_is_better, tuple | list | set):
        raise InputError(f"{kind.name}: lower_is_better must be a tuple of the scores for which that is so.")


def checked(metric: object) -> Metric:
    """A metric that was passed as an object."""
    if not isinstance(metric, Metric):
        raise InputError(f"A metric is a name or an instance of Metric, and not a {type(metric).__name__}.")
    _check_class(type(metric))
    try:
        json.dumps(metric.options)
    except TypeError as error:
        raise InputError(f"{metric.name}'s options must be plain values, for its signature. {error}.") from None
    check_values(metric)
    return metric


@contextmanager
def redacted(metric: Metric) -> Iterator[None]:
    """Says where its code failed, and not the exception's message, which could quote a text."""
    try:
        yield
    except Exception as error:
        if not metric.code or isinstance(error, ScorefleetError):
            raise
        where = _place_of(error)
        raise ScorefleetError(f"The metric {metric.name} raised {type(error).__name__} at {where}.") from None


def _place_of(error: Exception) -> str:
    """The deepest line in the first file of the traceback that is not ours. The files after that are its libraries."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = Path(__file__).parents[1]
    foreign = (frame.filename for frame in frames if not Path(frame.filename).is_relative_to(ours))
    file = next(foreign, frames[-1].filename)
    line = next(frame.lineno for frame in reversed(frames) if frame.filename == file)
    return f"{file}, line {line}"


def statistics_of(metric: Metric, batch: Batch, fitted: Fitted) -> np.ndarray:
    with redacted(metric):
        statistics = np.asarray(metric.statistics(batch, fitted), np.float64)
    if statistics.ndim not in (1, 2) or len(statistics) != len(batch):
        fix = "Give a number, or a list of numbers, for each row, however many references it has."
        raise ScorefleetError(f"{metric.name} gave the shape {statistics.shape} for {len(batch)} rows. {fix}")
    statistics = statistics[:, None] if statistics.ndim == 1 else statistics
    if isinstance(metric, MeanMetric) and statistics.shape[1] < len(metric.score_names):
        raise ScorefleetError(f"{metric.name} gave fewer numbers for a row than it has score_names.")
    return statistics
