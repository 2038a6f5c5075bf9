"""Which files are checkpoints, and what each is called."""

import glob
import os
import re
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pyarrow import fs

from scorefleet.errors import InputError
from scorefleet.files import link_chain
from scorefleet.inputs.checkpoint_names import order, run_and_step
from scorefleet.inputs.paths import address_of, is_data_file, parse_name, shown_path
from scorefleet.storage.folder import Folder
from scorefleet.sweep.listing import State, is_hidden, list_files, state_of
from scorefleet.sweep.settings import Pattern
from scorefleet.sweep.wildcards import match, matched_name

# What trainers save beside their predictions.
_NOT_PREDICTIONS = re.compile(
    r"(?!.*(pred|hyp|generat))(.*[_.-])?(config|args|h?params|options|state|tokenizer|vocab|merges|special_tokens_map|"
    r"added_tokens|index|metrics|scores|history|logs?|metadata|requirements|readme|refs?|references?|gts?|labels|"
    r"targets)(\.\w+)+|(all|train|eval|test|predict)_results\.json",
    re.IGNORECASE,
)
_PART = re.compile(r"part[-_.]?\d+.*")
_NOT_UTF_8 = re.compile("[\ud800-\udfff]")  # Arrow cannot open such a name.
_TRACKER_FOLDER = "wandb"


class Checkpoint(NamedTuple):
    location: str
    state: State


class Found(NamedTuple):
    checkpoints: dict[str, Checkpoint]
    """By name, in the order of their steps."""
    passed_over: list[str]
    """Files of a readable kind that were taken for something else, and links to nothing."""
    unreadable: list[str]
    """Folders that may hold checkpoints."""


def _matches(parts: list[str], pattern: list[str]) -> bool:
    return match(parts, pattern) is not None


def _real(location: str) -> str:
    address = address_of(location).removeprefix("file://")
    return (address.partition("?")[0] if "://" in address else os.path.realpath(address)).rstrip("/") + "/"


def find_all(patterns: list[Pattern], excluded: list[str]) -> Found:
    """A file that several patterns match is the first one's."""
    checkpoints: dict[str, Checkpoint] = {}
    passed_over = []
    unreadable = []
    for pattern in patterns:
        found = _find(pattern, excluded)
        passed_over += found.passed_over
        unreadable += found.unreadable
        known = {_real(checkpoint.location) for checkpoint in checkpoints.values()}
        for name, checkpoint in found.checkpoints.items():
            if _real(checkpoint.location) in known:
                continue
            if name in checkpoints:
                both = " and ".join(shown_path(each.location) for each in (checkpoints[name], checkpoint))
                raise InputError(f"{both} would both be called {name}. Give predictions as lines of `NAME: GLOB`.")
            checkpoints[name] = checkpoint
    return Found({name: checkpoints[name] for name in sorted(checkpoints, key=order)}, passed_over, unreadable)


def _find(pattern: Pattern, excluded: list[str]) -> Found:
    location = pattern.location
    if pattern.by_wildcards and _is_one_file(location):
        state = state_of(location)
        if state is None:
            raise InputError(f"{shown_path(location)} is not there. Paths are relative to the job file.")
        name = pattern.name or PurePosixPath(parse_name(location).stem).name
        return Found({name: Checkpoint(location, state)}, [], [])
    found = find_checkpoints(location, excluded, pattern.by_wildcards)
    prefix = f"{pattern.name}/" if pattern.name else ""
    return found._replace(checkpoints={prefix + name: each for name, each in found.checkpoints.items()})


def _is_one_file(location: str) -> bool:
    """A folder called `preds.parquet` holds the parts of one."""
    _, wanted, _ = _split(location)
    if wanted:
        return False
    place = Folder(location)
    return is_data_file(location) or place.filesystem.get_file_info(place.root or "/").is_file


def find_checkpoints(pattern: str, excluded: list[str], by_wildcards: bool = False) -> Found:
    base, wanted, query = _split(pattern)
    folder = Folder(base + query)
    others = tuple(map(_real, excluded))
    if folder.filesystem.get_file_info(folder.root or "/").type != fs.FileType.Directory:
        raise InputError(f"{folder} is not a folder. Give the folder of the checkpoints, or a quoted glob.")
    if _real(base).startswith(others):
        raise InputError(f"{folder} is the run directory, or is in it. Give -o a folder of its own.")

    def is_seen(part: str) -> bool:
        """As in a shell, a glob takes a hidden name only where it spells its start."""
        return not is_hidden(part) or any(each[:1] == part[:1] and fnmatchcase(part, each) for each in wanted)

    files, unreadable, dangling = list_files(folder, is_seen)
    runs = _run_directories(files)
    states = defaultdict(list)
    chosen = {}
    passed_over = []
    for name in [*files, *dangling]:
        parts = name.split("/")
        if not all(map(is_seen, parts)) or name.startswith(runs):
            continue
        whole = _whole(name)
        if name in files:
            states[whole].append(files[name])
        is_named = bool(wanted) and _matches(whole.split("/"), wanted)
        is_inside = is_data_file(name) and _matches(parts, [*wanted, "**"])
        if not (is_named or is_inside) or _real(f"{base}/{name}").startswith(others):
            continue
        is_trackers = _TRACKER_FOLDER in parts and _TRACKER_FOLDER not in wanted
        is_doubtful = not is_named and (is_trackers or _NOT_PREDICTIONS.fullmatch(parts[-1]))
        if is_doubtful or name not in files or _NOT_UTF_8.search(name):
            passed_over.append(name)
        else:
            chosen[whole] = Checkpoint(f"{base}/{whole}{query}", states[whole])
    if folder.local:
        chosen = {whole: chosen[whole] for whole in _without_aliases(folder.local, list(chosen))}
    names = {whole: matched_name(whole, wanted) if by_wildcards else parse_name(whole).stem for whole in chosen}
    found = _named_apart(chosen, names)
    unreadable = [name for name in unreadable if _may_hold(name, wanted) and not name.startswith(runs)]
    return Found({name: found[name] for name in sorted(found, key=order)}, passed_over, unreadable)


def _named_apart(chosen: dict[str, Checkpoint], names: dict[str, str]) -> dict[str, Checkpoint]:
    """A file whose name is taken, as by one that differs in its suffix alone, goes by its whole path."""
    found: dict[str, Checkpoint] = {}
    for whole, checkpoint in chosen.items():
        name = names[whole]
        is_taken = name in found or (name != whole and name in chosen)
        found[whole if is_taken else name] = checkpoint
    return found


def _split(pattern: str) -> tuple[str, list[str], str]:
    """The folder to look in, the parts of the glob below it, and a URL's query."""
    path = pattern.partition("?")[0] if re.match(r"\w+://.*\?\w+=", pattern) else pattern
    parts = path.rstrip("/").split("/")
    fixed = len(parts)
    if not Path(path).is_dir():
        fixed = next((place for place, part in enumerate(parts) if glob.has_magic(part)), fixed)
    top = "/" if path.startswith("/") else "."
    return "/".join(parts[:fixed]) or top, parts[fixed:], pattern.removeprefix(path)


def _run_directories(files: dict[str, list[int]]) -> tuple[str, ...]:
    folders = (name.removesuffix(".lock") for name in files if name.endswith("/.lock"))
    return tuple(folder for folder in folders if f"{folder}manifest.json" in files)


def _whole(name: str) -> str:
    """The checkpoint that a file is, or is a part of."""
    file = PurePosixPath(name)
    is_part = _PART.fullmatch(file.name)
    return next((str(folder) for folder in file.parents[:-1] if is_part or is_data_file(folder)), name)


def _may_hold(folder: str, wanted: list[str]) -> bool:
    parts = folder.split("/")
    if parts[-1] == "lost+found":
        return False
    starts = (wanted[:length] for length in range(1, len(wanted)))
    return folder == "." or _matches(parts, [*wanted, "**"]) or any(_matches(parts, start) for start in starts)


def _without_aliases(root: Path, names: list[str]) -> list[str]:
    """A link to another checkpoint, such as `best`, is no second one. A link to anything else is a checkpoint."""
    chains = {name: list(link_chain(root / name)) for name in names}
    real_root = root.resolve()

    def is_through_link(name: str) -> bool:
        return chains[name][0] != real_root / name

    holders: dict[Path, str] = {}
    for name in sorted(names, key=lambda name: (is_through_link(name), run_and_step(name)[1] is None)):
        holders.setdefault(chains[name][0], name)
    return [
        name for name, (own, *targets) in chains.items() if holders[own] == name and not any(map(holders.get, targets))
    ]
