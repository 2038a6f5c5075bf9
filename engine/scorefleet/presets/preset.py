"""Reads a preset: how files are read, how text is cleaned, the metrics, and the labels of their scores."""

import math
import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import yaml

from scorefleet.errors import InputError
from scorefleet.inputs.options import ReadOptions
from scorefleet.metrics.job import Request, Shown
from scorefleet.metrics.spec import parse_metric, parse_options
from scorefleet.presets import FOLDER, names
from scorefleet.text.cleaning import MARKUP_STEPS, STEPS


@dataclass(frozen=True)
class Preset:
    read: dict[str, Any]
    clean: tuple[str, ...]
    requests: list[Request]

    @property
    def markup_steps(self) -> tuple[str, ...]:
        """These run with the user's own steps: before the check for markup, and for every metric."""
        return tuple(step for step in self.clean if step in MARKUP_STEPS)


class _RepeatedKey(yaml.MarkedYAMLError):
    pass


class _Loader(yaml.SafeLoader):
    """PyYAML would let a repeated key replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in keys[:place]:
                raise _RepeatedKey(problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def load_preset(name: str | os.PathLike[str], changes: Sequence[str] = ()) -> Preset:
    """Each of `changes` is `METRIC:key=value,...`, and sets those options of the preset's metric."""
    name = os.fspath(name)
    path = FOLDER / f"{name}.yaml" if name in names() else Path(name)
    try:
        described = yaml.load(path.read_bytes(), _Loader)
    except OSError:
        fix = f"Give one of {', '.join(names())}, or the path of a YAML file."
        raise InputError(f"There is no preset {name!r}, and no such file can be read. {fix}") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}," if mark else ""
        problem = "repeats a key" if isinstance(error, _RepeatedKey) else "is not valid YAML"
        raise InputError(f"{name}{line} {problem}.") from None
    try:
        preset = _checked(described)
    except InputError as error:
        raise InputError(f"In the preset {name}: {error}") from None
    for change in changes:
        kind, options = parse_options(change)
        places = [n for n, request in enumerate(preset.requests) if type(request.metric) is kind]
        if not places:
            has = ", ".join(dict.fromkeys(request.metric.name for request in preset.requests))
            raise InputError(f"--set names {kind.name}, and the preset's metrics are {has}. Add others with -m.")
        for place in places:
            metric, labels = preset.requests[place]
            preset.requests[place] = _request(replace(metric, **options), labels)
    return preset


def _mapping(value: Any, what: str, keys: Sequence[str]) -> dict[str, Any]:
    if not isinstance(value, dict) or not set(value) <= set(keys):
        raise InputError(f"{what} must be a mapping with any of these keys: {', '.join(keys)}.")
    return value


def _checked(described: Any) -> Preset:
    described = _mapping(described, "the file", ["description", "read", "clean", "metrics"])
    read = _mapping(described.get("read") or {}, "read", [option.name for option in fields(ReadOptions)])
    for name, value in read.items():
        kind = bool if isinstance(getattr(ReadOptions, name), bool) else str
        if not isinstance(value, kind):
            raise InputError(f"{name} must be {'true or false' if kind is bool else 'a string. Put it in quotes'}.")
    steps = described.get("clean") or []
    entries = described.get("metrics")
    if not isinstance(steps, list) or not all(isinstance(step, str) and step in STEPS for step in steps):
        raise InputError(f"clean must be a list of any of these steps: {', '.join(STEPS)}.")
    if not isinstance(entries, list) or not entries:
        raise InputError("metrics must be a list of at least one metric.")
    requests = []
    for entry in entries:
        entry = _mapping({"metric": entry} if isinstance(entry, str) else entry, "a metric", ["metric", "scores"])
        scores = entry.get("scores", {})
        if not isinstance(scores, dict):
            raise InputError("scores must map each label to a score.")
        labels = tuple(_label(str(label), score) for label, score in scores.items())
        requests.append(_request(parse_metric(str(entry.get("metric"))), labels))
    used = [label.label for request in requests for label in request.labels]
    if len({*used, "id", "system"}) < len(used) + 2:
        raise InputError("each label must be used once, and be neither id nor system.")
    return Preset(read, tuple(steps), requests)


def _label(label: str, score: Any) -> Shown:
    score = _mapping({"score": score} if isinstance(score, str) else score, label, ["score", "scale"])
    scale = score.get("scale", 1)
    if not isinstance(scale, int | float) or not 0 < scale < math.inf:
        raise InputError(f"the scale of {label} must be a number above 0.")
    return Shown(label, str(score.get("score")), float(scale))


def _request(metric: Any, labels: tuple[Shown, ...]) -> Request:
    for label in labels:
        if label.score not in metric.score_names:
            raise InputError(f"{metric.name} has no score {label.score}. It has {', '.join(metric.score_names)}.")
    return Request(metric, labels)
