"""What the user gave, as a list of inputs or as systems by name."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from scorefleet.errors import InputError
from scorefleet.inputs.files import locate
from scorefleet.inputs.paths import PathName, address_of, is_data_file, parse_name
from scorefleet.inputs.side import is_path

_SHORT_LIST = 1000


def several(given: Any, role: str) -> list[Any]:
    """A list of paths is several inputs. A list of strings is one input's texts."""
    if not isinstance(given, list | tuple) or not given:
        return [given]
    if not isinstance(given[0], str):
        return list(given) if is_path(given[0]) and all(map(is_path, given)) else [given]
    if len(given) <= _SHORT_LIST and all(map(_names_a_file, given)):
        raise InputError(
            f"The {role} are strings that all name files, but a list of strings is read as texts. "
            "Give files as pathlib.Path objects, or texts as an Arrow array."
        )
    return [given]


def single(given: Any, role: str) -> Any:
    if len(inputs := several(given, role)) > 1:
        raise InputError(f"The {role} are several files. Give one file, or a folder of parts.")
    return inputs[0]


def _names_a_file(text: Any) -> bool:
    if not isinstance(text, str) or not text.rpartition(".")[2].isalnum() or "." not in text:
        return False
    return is_data_file(text) and ("://" in text or os.path.exists(address_of(text)))  # noqa: PTH110 (It never raises.)


def by_name(predictions: Any) -> Mapping[str, Any]:
    if isinstance(predictions, Mapping):
        if not predictions or not all(isinstance(name, str) and name for name in predictions):
            raise InputError("A dict of predictions needs at least one system, and a string as each one's name.")
        return predictions
    inputs = several(predictions, "predictions")
    return dict(zip(_names(inputs), inputs, strict=True)) if is_path(inputs[0]) else {"predictions": predictions}


def _names(paths: list[Any]) -> list[str]:
    """Each file's stem, or the part of the path that differs where stems are equal."""
    addresses = ["stdin" if os.fspath(path) == "-" else address_of(path) for path in paths]
    if repeated := [address for address, count in Counter(addresses).items() if count > 1]:
        raise InputError(f"{repeated[0]} is given twice as predictions. Give each file once.")
    stems = list(map(_stem, paths))
    names = list(stems)
    for stem in (stem for stem, count in Counter(stems).items() if count > 1):
        group = [place for place, other in enumerate(stems) if other == stem]
        parts = [(*PurePath(addresses[place]).parts[:-1], stem) for place in group]
        if len(set(parts)) < len(parts):
            parts = [PurePath(addresses[place]).parts for place in group]
        for end in (0, -1):
            while all(len(path) > 1 and path[end] == parts[0][end] for path in parts):
                parts = [path[:-1] if end else path[1:] for path in parts]
        for place, path in zip(group, parts, strict=True):
            names[place] = "/".join(path)
    return [
        name if names.count(name) == 1 else address.lstrip("/") for name, address in zip(names, addresses, strict=True)
    ]


def _stem(path: PathName) -> str:
    if os.fspath(path) == "-":
        return "stdin"
    name = PurePath(parse_name(address_of(path)).stem)
    return name.name if is_data_file(path) or locate(path, "predictions").is_folder else name.stem
