"""What the user gave, as a list of inputs or as systems by name."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from scorefleet.errors import InputError
from scorefleet.inputs.files import locate
from scorefleet.inputs.options import Location
from scorefleet.inputs.paths import PathName, address_of, is_data_file, is_path, is_url, parse_name
from scorefleet.inputs.read import Rows

_SHORT_LIST = 1000
_Path = tuple[str, ...]
_START = 0
_END = -1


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
    inputs = several(given, role)
    if len(inputs) > 1:
        raise InputError(f"The {role} are several files. Give one file, or a folder of parts.")
    return inputs[0]


def _names_a_file(text: Any) -> bool:
    if not isinstance(text, str) or "." not in text or not text.rpartition(".")[2].isalnum():
        return False
    return is_data_file(text) and _may_exist(text)


def _may_exist(name: str) -> bool:
    return is_url(name) or os.path.lexists(address_of(name))


def are_files(predictions: Any) -> bool:
    if isinstance(predictions, Mapping):
        return bool(predictions) and all(is_path(given) and not _is_one_text(given) for given in predictions.values())
    return all(map(is_path, several(predictions, "predictions")))


def by_name(predictions: Any, references: Rows | None) -> tuple[Mapping[str, Any], set[str]]:
    """Each system's input, and the names among them that the user gave."""
    if isinstance(predictions, Mapping):
        if references is not None and _is_texts_by_id(predictions, references):
            return {"predictions": predictions}, set()
        if not predictions or not all(isinstance(name, str) and name for name in predictions):
            raise InputError("A dict of predictions needs at least one system, and a string as each one's name.")
        return predictions, set(predictions)
    inputs = several(predictions, "predictions")
    if not is_path(inputs[0]):
        return {"predictions": predictions}, set()
    pairs = list(map(_name_and_file, inputs))
    from_paths = iter(_names([file for name, file in pairs if name is None]))
    systems = {}
    for name, file in pairs:
        name = name or next(from_paths)
        if name in systems:
            raise InputError(f"Two systems are named {name}. Give each its own name, with NAME=FILE.")
        systems[name] = file
    return systems, {name for name, _ in pairs if name}


def _is_texts_by_id(predictions: Mapping[Any, Any], references: Rows) -> bool:
    """pycocoevalcap's `{id: [text]}` has the form of many systems with one row each."""
    if not all(map(_is_one_text, predictions.values())):
        return False
    if references.ids is not None and not set(map(str, predictions)).isdisjoint(references.ids.to_pylist()):
        return True
    if len(predictions) > 1 and len(references) > 1:
        raise InputError(
            "The predictions are a dict with one text for each key, but no key is an id of the references. For texts "
            "by id, give the references by the same ids. For systems by name, give each a text for every row."
        )
    return False


def _is_one_text(value: Any) -> bool:
    if isinstance(value, str):
        return not is_data_file(value) and not (value and _may_exist(value))
    return isinstance(value, list | tuple) and len(value) == 1 and isinstance(value[0], str | Mapping)


def _name_and_file(given: Any) -> tuple[str | None, Any]:
    """`NAME=FILE`, unless the whole is a file: Lightning and Hydra put `=` in paths."""
    if not isinstance(given, str | Location):
        return None, given
    whole = os.fspath(given)
    if "=" not in whole or _may_exist(whole):
        return None, given
    for place, character in enumerate(whole):
        file = whole[place + 1 :]
        if character == "=" and place and file and (file == "-" or _may_exist(file)):
            return whole[:place], Location(file)
    return None, given


def _names(paths: list[Any]) -> list[str]:
    """Each file's stem, or the part of the path that differs where stems are equal."""
    addresses = ["stdin" if os.fspath(path) == "-" else address_of(path) for path in paths]
    repeated = [address for address, count in Counter(addresses).items() if count > 1]
    if repeated:
        raise InputError(f"{repeated[0]} is given twice as predictions. Give each file once.")
    stems = list(map(_stem, paths))
    paths_by_stem = [(*PurePath(address).parts[:-1], stem) for address, stem in zip(addresses, stems, strict=True)]
    groups: dict[str, dict[int, _Path]] = defaultdict(dict)
    for place, path in enumerate(paths_by_stem):
        groups[stems[place]][place] = path
    names = list(stems)
    for group in (group for group in groups.values() if len(group) > 1):
        if len(set(group.values())) < len(group):  # Only their suffixes differ.
            group.update({place: PurePath(addresses[place]).parts for place in group})
        for place, path in _without_common(_without_common(group, _START), _END).items():
            names[place] = "/".join(path)
    # In `base/seed_0`, `ours/seed_0`, `base/seed_1` and `ours/seed_1`, the folder alone is not enough.
    clashing = [group for group in groups.values() if any(names.count(names[place]) > 1 for place in group)]
    for group in clashing:
        for place, path in _without_common(group, _START).items():
            names[place] = "/".join(path)
    return [
        name if names.count(name) == 1 else address.lstrip("/") for name, address in zip(names, addresses, strict=True)
    ]


def _without_common(paths: dict[int, _Path], side: int) -> dict[int, _Path]:
    """Less the steps that all have at their start, or at their end. Each keeps at least one."""
    while len({path[side] for path in paths.values()}) == 1 and min(map(len, paths.values())) > 1:
        paths = {place: path[1:] if side == _START else path[:-1] for place, path in paths.items()}
    return paths


def _stem(path: PathName) -> str:
    if os.fspath(path) == "-":
        return "stdin"
    name = PurePath(parse_name(address_of(path)).stem)
    return name.name if is_data_file(path) or locate(path, "predictions").is_folder else name.stem
