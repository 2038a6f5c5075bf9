"""The table of metric names, and the reading of `NAME:key=value,key=value`."""

import difflib
import re
from dataclasses import Field
from pkgutil import resolve_name
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, Union, get_args, get_origin

from scorefleet.errors import InputError

if TYPE_CHECKING:
    from scorefleet.metrics.base import Metric

DEFAULT_METRICS = ("bleu", "rouge", "chrf")

# A metric's module is imported only when it is asked for.
METRICS = {
    "bleu": "scorefleet.metrics.bleu:Bleu",
    "sentence-bleu": "scorefleet.metrics.bleu:SentenceBleu",
    "nltk-bleu": "scorefleet.metrics.nltk_bleu:NltkBleu",
    "coco-bleu": "scorefleet.metrics.coco_bleu:CocoBleu",
    "rouge": "scorefleet.metrics.rouge:Rouge",
    "coco-rouge": "scorefleet.metrics.coco_rouge:CocoRouge",
    "chrf": "scorefleet.metrics.chrf:Chrf",
    "ter": "scorefleet.metrics.ter:Ter",
    "cider": "scorefleet.metrics.cider:Cider",
    "nltk-meteor": "scorefleet.metrics.nltk_meteor:NltkMeteor",
    "coco-meteor": "scorefleet.metrics.coco_meteor:CocoMeteor",
    "bertscore": "scorefleet.metrics.bertscore:BertScore",
    "comet": "scorefleet.metrics.comet:Comet",
    "chexbert": "scorefleet.metrics.chexbert:Chexbert",
    "radgraph": "scorefleet.metrics.radgraph:RadGraph",
    "radcliq": "scorefleet.metrics.radcliq:RadCliQ",
}


def metric_class(name: str) -> "type[Metric]":
    if name == "meteor":
        raise InputError(
            "METEOR has two definitions, and one gives about twice the other. Use coco-meteor (METEOR 1.5) to match "
            "radiology and captioning papers, or nltk-meteor to match nltk and Hugging Face's evaluate."
        )
    if not (place := METRICS.get(name) or all_metrics().get(name)):
        close = difflib.get_close_matches(name.lower(), all_metrics(), 1)
        guess = f" Did you mean {close[0]}?" if close else ""
        raise InputError(f"There is no metric {name!r}.{guess} The metrics are {', '.join(all_metrics())}.")
    return resolve_name(place)


def all_metrics() -> dict[str, str]:
    """Ours, and those that installed packages offer under the entry point `scorefleet.metrics`."""
    from importlib.metadata import entry_points

    return METRICS | {
        entry.name: entry.value for entry in entry_points(group="scorefleet.metrics") if entry.name not in METRICS
    }


def parse_metric(spec: str) -> "Metric":
    metric, options = parse_options(spec)
    return metric(**options)


def parse_options(spec: str) -> "tuple[type[Metric], dict[str, Any]]":
    name, _, rest = spec.strip().partition(":")
    metric = metric_class(name)
    known, options = {option.name: option for option in metric.option_fields()}, {}
    # A comma starts an option only before `key=`, so that a path may hold one.
    for item in re.split(r",(?=\s*[\w-]+=)", rest) if rest else []:
        key, equals, text = (part.strip() for part in item.partition("="))
        key = key.replace("-", "_")
        if key not in known:
            raise InputError(f"{name} has no option {key!r}. Its options are: {', '.join(known) or 'none'}.")
        if key in options:
            raise InputError(f"{name} is given {key} twice. Give it once.")
        try:
            options[key] = _value(known[key], text if equals else "")
        except ValueError:
            raise InputError(f"{name}: write {key}=VALUE, with {accepted(known[key])}, not {text!r}.") from None
    return metric, options


def _type_of(option: Field[Any]) -> Any:
    """An option's type, less the None that stands for its default."""
    if get_origin(option.type) in (Union, UnionType):
        return next(kind for kind in get_args(option.type) if kind is not NoneType)
    return option.type


def _value(option: Field[Any], text: str) -> Any:
    kind = _type_of(option)
    if kind is bool:
        return bool(["false", "true"].index(text.lower()))
    if get_origin(kind) is Literal:
        return get_args(kind)[[str(choice) for choice in get_args(kind)].index(text)]
    value = kind(text)
    low, high = option.metadata.get("limits", (value, value))
    if not text or not low <= value <= high:
        raise ValueError(text)
    return value


def accepted(option: Field[Any]) -> str:
    """What an option takes, in words."""
    kind = _type_of(option)
    if get_origin(kind) is Literal:
        return "one of " + ", ".join(map(str, get_args(kind)))
    words = {bool: "true or false", int: "a whole number", float: "a number", str: "a name or a path"}[kind]
    return words + (" from {} to {}".format(*option.metadata["limits"]) if "limits" in option.metadata else "")


def written(value: object) -> str:
    """An option's value as a user would write it."""
    return str(value).lower() if isinstance(value, bool) else str(value)
