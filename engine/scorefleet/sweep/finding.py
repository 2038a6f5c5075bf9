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
    if pattern[:1] == ["**"]:
        return any(_matches(parts[skipped:], pattern[1:]) for skipped in range(len(parts) + 1))
    if not (parts and pattern):
        return parts == pattern
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _real(location: str) -> str:
    address = address_of(location).removeprefix("file://")
    return (address.partition("?")[0] if "://" in address else os.path.realpath(address)).rstrip("/") + "/"


def find_checkpoints(pattern: str, excluded: list[str]) -> Found:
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
    found: dict[str, Checkpoint] = {}
    for whole, checkpoint in chosen.items():
        stem = parse_name(whole).stem
        is_taken = stem in found or (stem != whole and stem in chosen)  # By a file that differs in its suffix alone.
        found[whole if is_taken else stem] = checkpoint
    unreadable = [name for name in unreadable if _may_hold(name, wanted) and not name.startswith(runs)]
    return Found({name: found[name] for name in sorted(found, key=order)}, passed_over, unreadable)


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
