"""Which test set scores belong to, and what it and their systems are called. No name replaces another's scores."""

from collections.abc import Iterator
from itertools import chain, count
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.paths import parse_name

if TYPE_CHECKING:
    from scorefleet.storage.manifest import Manifest, SystemEntry, TestSet

Origin = dict[str, Any]

_UNNAMED = "default"


def origin_of(corpus: Corpus) -> Origin:
    """Any system's, for what it says of the references."""
    return next(iter(corpus.origins.values()), {})


def name_of_test_set(corpus: Corpus, given: str | None = None) -> str:
    """Where there is no run directory, and so no other test set to be told from."""
    return _default_name(origin_of(corpus)) if given is None else checked_name(given)


def checked_name(given: str) -> str:
    if not (isinstance(given, str) and given.strip() and given.isprintable()):
        raise InputError("--test-set takes a name of printable characters, such as val.")
    return given


def test_set_for(manifest: "Manifest", references: str, origin: Origin, given: str | None = None) -> str:
    """The test set that has these references, or else a free name. `references` is their digest."""
    alike = [name for name, test_set in manifest.test_sets.items() if can_hold(test_set, references, origin)]
    if given is not None:
        if checked_name(given) in manifest.test_sets and given not in alike:
            fix = "Give --test-set another name, so that its scores are kept."
            raise InputError(f"The test set {given} has other references, sources, split or section. {fix}")
        return given
    name = _default_name(origin)
    if alike:
        return name if name in alike else alike[0]
    if name not in manifest.test_sets:
        return name
    path = _references_path(origin)
    holders = manifest.test_sets[name].systems.values()
    is_another_file = all(_references_path(entry.inputs) != path for entry in holders)
    by_folder = [*_with_folders(name, path)][:1] if is_another_file else []
    numbered = (f"{name}-{number}" for number in count(2))
    return next(free for free in chain(by_folder, numbered) if free not in manifest.test_sets)


def can_hold(test_set: "TestSet", references: str, origin: Origin) -> bool:
    entries = test_set.systems.values()
    return not entries or any(_has_references(entry, references, origin) for entry in entries)


def other_names(name: str, path: str | None) -> Iterator[str]:
    """For a system whose name another file has."""
    return chain(_with_folders(name, path), (f"{name}-{number}" for number in count(2)))


def _with_folders(name: str, path: str | None) -> Iterator[str]:
    """With one more of its folders each time, past those that it has."""
    parts = PurePath(path.partition("?")[0]).parts if path else ()
    for folder in reversed(parts[1 : -len(PurePath(name).parts) or -1]):
        name = f"{folder}/{name}"
        yield name


def _default_name(origin: Origin) -> str:
    path = _references_path(origin)
    stem = PurePath(parse_name(path).stem).name if path else None
    parts = dict.fromkeys(str(part) for part in (stem, *_selection(origin)) if part not in (None, ""))
    return "-".join(parts) or _UNNAMED


def _has_references(entry: "SystemEntry", references: str, origin: Origin) -> bool:
    """The same files may give other rows, as with `--unmatched shared`, and are still one test set."""
    if _selection(entry.inputs) != _selection(origin):
        return False
    if entry.references == references:
        return True
    hashes = _file_hashes(origin)
    return hashes is not None and hashes == _file_hashes(entry.inputs)


def _selection(origin: Origin) -> tuple[str | None, str | None]:
    options = origin.get("options", {})
    return options.get("split"), options.get("section")


def _reference_files(origin: Origin) -> list[dict[str, str]]:
    """None if the references came from memory or from the predictions' files."""
    files = origin.get("references", [])
    return [] if origin.get("references_in_predictions") or None in files else files


def _references_path(origin: Origin) -> str | None:
    files = _reference_files(origin)
    return files[0]["path"] if files else None


def _file_hashes(origin: Origin) -> list[str] | None:
    files = _reference_files(origin)
    if not files or origin.get("sources_in_memory"):
        return None
    return [file["hash"] for file in [*files, origin.get("sources")] if file]
