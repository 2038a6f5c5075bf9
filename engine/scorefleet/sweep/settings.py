"""All that decides a sweep's scores, besides each checkpoint's own file, as far as is known without reading any."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from scorefleet import __version__
from scorefleet.api.scoring import Scorer
from scorefleet.hashing import digest
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.paths import address_of
from scorefleet.metrics.base import Metric
from scorefleet.sweep.listing import state_of


class Pattern(NamedTuple):
    location: str
    """A folder or a glob. In a job file, it may be one file."""
    name: str = ""
    """The user's name for the file, or what the names of several start with."""
    by_wildcards: bool = False
    """Whether checkpoints are named by what the wildcards matched, rather than by their paths."""


class Inputs(NamedTuple):
    checkpoints: list[Pattern]
    references: list[str]
    source: str | None
    options: ReadOptions
    test_set: str | None = None
    follows_references: bool = False
    """Whether the name of the test set passes to new references, in place of their being refused."""
    excluded: tuple[str, ...] = ()
    """The `files` of other test sets, which are no checkpoints."""

    @property
    def files(self) -> list[str]:
        """Those that all checkpoints share."""
        return [*self._texts, *filter(None, [self.options.metadata])]

    @property
    def _texts(self) -> list[str]:
        return [*self.references, *filter(None, [self.source])]

    @property
    def identity(self) -> str:
        """Tells this sweep from that of another test set. It outlasts a change to the files or the metrics."""
        addresses = list(map(address_of, self._texts))
        return digest(json.dumps([addresses, self.options.split, self.options.section, self.test_set]))


def settings_of(inputs: Inputs, scorer: Scorer, run_folder: Path | None) -> str:
    metrics = [request.metric for request in scorer.requests]
    requests = [(metric.name, metric.revision, metric.options, labels) for metric, labels in scorer.requests]
    models = [path for metric in metrics for path in _paths_in_options(metric)]
    # A run directory in a model's folder changes with every pass.
    states = [state_of(file, without=run_folder) for file in [*inputs.files, *models]]
    parts = [__version__, inputs.identity, requests, scorer.cleaning, inputs.options.changed(), states]
    return digest(json.dumps(parts))


def _paths_in_options(metric: Metric) -> Iterator[str]:
    """One of an option's fixed choices is no path, though a folder may have its name."""
    for option in metric.option_fields():
        value = metric.options[option.name]
        if isinstance(value, str) and value not in _choices(option.type) and os.path.exists(value):  # noqa: PTH110
            yield value


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for member in get_args(annotation) for choice in _choices(member)]
