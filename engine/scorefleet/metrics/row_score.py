"""One score of each row, found by its name, for a reward or a selection."""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from scorefleet.errors import InputError
from scorefleet.metrics import plugins
from scorefleet.metrics.base import Metric
from scorefleet.metrics.registry import METRICS, all_metrics
from scorefleet.metrics.spec import parse_metric


class RowScore(NamedTuple):
    metric: Metric
    name: str

    @property
    def sign(self) -> int:
        """Times this, higher is better."""
        return -1 if self.name in self.metric.lower_is_better else 1


def row_values(metric: Metric, score: str, statistics: np.ndarray) -> np.ndarray:
    """A score that has no per-row column is that of the row as a corpus of its own."""
    with plugins.redacted(metric):
        columns = metric.row_columns(statistics)
        if score not in columns:
            columns = metric.scores(statistics, np.ones(len(statistics)))
        return np.asarray(columns[score], np.float64)


def row_scores(wanted: str | Metric, offered: Sequence[Metric] = ()) -> list[RowScore]:
    """The score that `wanted` names, as in `rouge-l:stem=true`, or else the main scores of the metric that it names.

    A name without options is first looked for among the `offered` metrics.
    """
    if not isinstance(wanted, str):
        metric = plugins.checked(wanted)
        return _among(metric, metric.name)
    name, colon, options = wanted.strip().partition(":")
    owners = [] if colon else [metric for metric in offered if name in (metric.name, *metric.score_names)]
    if len(owners) > 1:
        raise InputError(f"Several of the metrics give {name}. Write its options after it, as {name}:KEY=VALUE.")
    return _among(owners[0] if owners else parse_metric(_owner_of(name) + colon + options), name)


def _among(metric: Metric, name: str) -> list[RowScore]:
    if name in metric.inverses:
        raise InputError(f"{name} has no value for some rows. Use {metric.inverses[name]}, where lower is better.")
    usable = [score for score in metric.score_names if score not in metric.inverses]
    if name in usable:
        return [RowScore(metric, name)]
    if name != metric.name:
        raise InputError(f"There is no score {name!r}. With these options, {metric.name} gives {_listed(usable)}.")
    return [RowScore(metric, score) for score in list(filter(metric.is_headline, usable)) or usable]


def _listed(scores: list[str]) -> str:
    return ", ".join(scores[:24]) + (" and more" if len(scores) > 24 else "")


def _owner_of(score: str) -> str:
    """The name of the metric that gives a score."""
    if score in METRICS or score == "meteor":  # The registry explains which two that could be.
        return score
    # Most scores start with their metric's name, which spares importing the others.
    likely = [name for name in METRICS if score.startswith(f"{name}-")]
    for metric in _with_defaults(likely):
        if score in metric.score_names:
            return metric.name
    names = list(all_metrics())
    if score in names:
        return score
    owners = {name: metric.name for metric in _with_defaults(names) for name in metric.score_names}
    if score in owners:
        return owners[score]
    if prefixes := [name for name in names if score.startswith(f"{name}-")]:  # An option may add the score.
        return max(prefixes, key=len)
    close = difflib.get_close_matches(score.lower(), owners, 1)
    guess = f" Did you mean {close[0]}?" if close else ""
    raise InputError(f"There is no score or metric {score!r}.{guess} The metrics are {', '.join(names)}.")


def _with_defaults(names: list[str]) -> Iterator[Metric]:
    for name in names:
        with suppress(InputError):  # It has an option without a default, or is a plug-in that does not import.
            yield parse_metric(name)
