"""A metric as users write it: `NAME:key=value,key=value`."""

import re
from dataclasses import MISSING, Field
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, Union, get_args, get_origin, get_type_hints

from scorefleet.errors import InputError
from scorefleet.metrics.registry import metric_class

if TYPE_CHECKING:
    from scorefleet.metrics.base import Metric

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a name or a path", Path: "a path"}


def parse_metric(spec: str) -> "Metric":
    metric, options = parse_options(spec)
    for option in metric.option_fields():
        if option.name not in options and option.default is option.default_factory is MISSING:
            raise InputError(f"{metric.name} needs {option.name}=VALUE, with {accepted(metric, option)}.")
    return metric(**options)


def parse_options(spec: str) -> "tuple[type[Metric], dict[str, Any]]":
    name, _, rest = spec.strip().partition(":")
    metric = metric_class(name)
    known = {option.name: option for option in metric.option_fields()}
    options = {}
    # A comma starts an option only before `key=`, so that a path may hold one.
    for item in re.split(r",(?=\s*[\w-]+=)", rest) if rest else []:
        key, equals, text = (part.strip() for part in item.partition("="))
        key = key.replace("-", "_")
        if key not in known:
            raise InputError(f"{name} has no option {key!r}. Its options are: {', '.join(known) or 'none'}.")
        if key in options:
            raise InputError(f"{name} is given {key} twice. Give it once.")
        try:
            options[key] = _value(metric, known[key], text if equals else "")
        except ValueError:
            raise InputError(f"{name}: write {key}=VALUE, with {accepted(metric, known[key])}, not {text!r}.") from None
    return metric, options


def _declared_types(metric: "type[Metric]", option: Field[Any]) -> tuple[Any, ...]:
    kind = get_type_hints(metric)[option.name] if isinstance(option.type, str) else option.type
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _can_be_written(kind: Any) -> bool:
    return kind in _KINDS or get_origin(kind) is Literal


def _type_of(metric: "type[Metric]", option: Field[Any]) -> Any:
    """An option's type, less the None that stands for its default."""
    kind = next(each for each in _declared_types(metric, option) if each is not NoneType)
    if not _can_be_written(kind):
        raise InputError(f"{metric.name}'s option {option.name} must be a bool, int, float, str, Path or Literal.")
    return kind


def check_values(metric: "Metric") -> None:
    """Refuses in an object what would be refused in a string."""
    for option in metric.option_fields():
        value = getattr(metric, option.name)
        if value is option.default:
            continue
        if not any(_is_allowed(value, kind, option) for kind in _declared_types(type(metric), option)):
            raise InputError(f"{metric.name}: {option.name} takes {accepted(type(metric), option)}, not {value!r}.")


def _is_allowed(value: Any, kind: Any, option: Field[Any]) -> bool:
    if kind is NoneType:
        return value is None
    if not _can_be_written(kind):  # Only an object can have such an option, and its class must judge it.
        return True
    if get_origin(kind) is Literal:
        return any(isinstance(value, type(choice)) and value == choice for choice in get_args(kind))
    if kind in (str, Path):
        return isinstance(value, str | Path) and value != ""
    if isinstance(value, bool) != (kind is bool) or not isinstance(value, int | kind):
        return False
    return _is_within_limits(value, option)


def _is_within_limits(value: Any, option: Field[Any]) -> bool:
    low, high = option.metadata.get("limits", (value, value))
    return bool(low <= value <= high)


def _value(metric: "type[Metric]", option: Field[Any], text: str) -> Any:
    kind = _type_of(metric, option)
    if kind is bool:
        return bool(["false", "true"].index(text.lower()))
    if get_origin(kind) is Literal:
        return get_args(kind)[[str(choice) for choice in get_args(kind)].index(text)]
    value = kind(text)
    if not text or not _is_within_limits(value, option):
        raise ValueError(text)
    return value


def accepted(metric: "type[Metric]", option: Field[Any]) -> str:
    """What an option takes, in words."""
    kind = _type_of(metric, option)
    if get_origin(kind) is Literal:
        return "one of " + ", ".join(map(str, get_args(kind)))
    return _KINDS[kind] + (" from {} to {}".format(*option.metadata["limits"]) if "limits" in option.metadata else "")


def written(value: object) -> str:
    """An option's value as a user would write it."""
    return str(value).lower() if isinstance(value, bool) else str(value)
