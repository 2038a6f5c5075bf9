"""Which files are checkpoints, and what each is called."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pyarrow import fs

from scorefleet.errors import InputError
from scorefleet.inputs.checkpoint_names import order
from scorefleet.inputs.paths import address_of, is_data_file, parse_name
from scorefleet.storage.folder import Folder
from scorefleet.sweep.listing import State, is_hidden, list_files

# What trainers save beside their predictions.
_NOT_PREDICTIONS = re.compile(
    r"(?!.*(pred|hyp|generat))(.*[_.-])?(config|args|h?params|options|state|tokenizer|vocab|merges|special_tokens_map|"
    r"added_tokens|index|metrics|scores|history|logs?|metadata|requirements|readme|refs?|references?|gts?|labels|"
    r"targets)(\.\w+)+|(all|train|eval|test|predict)_results\.json",
    re.IGNORECASE,
)
_PART = re.compile(r"part[-_.]?\d+.*")


class Checkpoint(NamedTuple):
    location: str
    state: State


class Found(NamedTuple):
    checkpoints: dict[str, Checkpoint]
    """By name, in the order of their steps."""
    passed_over: list[str]
    """Files of a readable kind that were taken for something else."""


def _matches(parts: list[str], pattern: list[str]) -> bool:
    if pattern[:1] == ["**"]:
        return any(_matches(parts[skipped:], pattern[1:]) for skipped in range(len(parts) + 1))
    if not (parts and pattern):
        return parts == pattern
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _real(location: str) -> str:
    address = address_of(location).removeprefix("file://")
    return (address.partition("?")[0] if "://" in address else os.path.realpath(address)).rstrip("/") + "/"


def find_checkpoints(pattern: str, excluded: list[str], known: Mapping[str, Checkpoint]) -> Found:
    """`known` has the address and the state of the file that each name has been given to."""
    path, mark, query = pattern.partition("?") if re.match(r"\w+://.*\?\w+=", pattern) else (pattern, "", "")
    parts = path.rstrip("/").split("/")
    fixed = next((n for n, part in enumerate(parts) if glob.has_magic(part) and not Path(path).is_dir()), len(parts))
    base, wanted = "/".join(parts[:fixed]) or ("/" if path.startswith("/") else "."), parts[fixed:]
    folder, others = Folder(base + mark + query), tuple(map(_real, excluded))
    if folder.filesystem.get_file_info(folder.root or "/").type != fs.FileType.Directory:
        raise InputError(f"{folder} is not a folder. Give the folder of the checkpoints, or a quoted glob.")
    if _real(base).startswith(others):
        raise InputError(f"{folder} is the run directory, or is in it. Give -o a folder of its own.")
    files, groups, passed_over = list_files(folder), defaultdict(list), []
    runs = tuple(
        name.removesuffix(".lock")
        for name in files
        if name.replace(".lock", "manifest.json") in files and name.endswith("/.lock")
    )
    for name, state in files.items():
        file = PurePosixPath(name)
        whole = next((str(p) for p in file.parents[:-1] if is_data_file(p) or _PART.fullmatch(file.name)), name)
        named = bool(wanted) and _matches(whole.split("/"), wanted)
        if not (named or (is_data_file(name) and _matches(name.split("/"), [*wanted, "**"]))):
            continue
        if is_hidden(name) or name.startswith(runs) or _real(f"{base}/{name}").startswith(others):
            continue
        if re.search("[\ud800-\udfff]", name) or (not named and _NOT_PREDICTIONS.fullmatch(file.name)):
            passed_over.append(name)  # The first is a name that is not UTF-8, which Arrow cannot open.
        else:
            groups[whole].append(state)
    found = _named({whole: Checkpoint(f"{base}/{whole}{mark}{query}", state) for whole, state in groups.items()}, known)
    return Found({name: found[name] for name in sorted(found, key=order)}, passed_over)


def _named(files: dict[str, Checkpoint], known: Mapping[str, Checkpoint]) -> dict[str, Checkpoint]:
    """A file keeps the name that it has. A new one never takes another's name, unless it is that file, moved."""
    holders = {checkpoint.location: name for name, checkpoint in known.items()}
    named = {holders[address]: file for file in files.values() if (address := address_of(file.location)) in holders}
    for whole, file in files.items():
        if address_of(file.location) in holders:
            continue
        name, outer = parse_name(whole).stem, list(PurePosixPath(address_of(file.location).partition("?")[0]).parts)
        del outer[-len(PurePosixPath(whole).parts) :]
        if name in named:  # Two files that differ in their suffix alone.
            name = whole
        while name in named or (name in known and [s[:2] for s in known[name].state] != [s[:2] for s in file.state]):
            name = f"{outer.pop() if len(outer) > 1 else 'other'}/{name}"
        named[name] = file
    return named
