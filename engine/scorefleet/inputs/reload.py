"""Reads a system's inputs again, from its origin in a manifest."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa

from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.load import assemble, load_references, read_systems
from scorefleet.inputs.options import Location, ReadOptions

Origin = dict[str, Any]


def reload(system: str, origin: Origin) -> Corpus:
    """The rows that were scored, in the same order."""
    corpus, _ = _read_again(origin, [origin.get("predictions")], None)
    texts = corpus.systems[origin["predictions"]["path"]]
    return replace(corpus, systems={system: texts}, origins={system: origin})


def reference_column(origin: Origin, name: str) -> pa.Array:
    """Any column of the first references file, as text, for the rows that were scored."""
    return _read_again(origin, [], name)[1]


@contextmanager
def _quietly() -> Iterator[None]:
    """What is noted on reading was said when the files were scored."""
    log = logging.getLogger("scorefleet.inputs")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


@_quietly()
def _read_again(origin: Origin, predictions: list[Any], extra: str | None) -> tuple[Corpus, pa.Array]:
    """Peers are the systems that the rows depend on: they gave references, ids or sources, or lacked ids."""
    files, records = origin.get("references", [None]), [*origin.get("peers", []), *predictions]
    if None in files or None in records or origin.get("sources_in_memory"):
        raise InputError("The texts came from memory or a pipe, and cannot be read again. Score them from files.")
    options, inside = ReadOptions(**origin["options"]), origin["references_in_predictions"]
    paths, source = [Location(file["path"]) for file in files], origin["sources"]
    optional = not origin.get("has_references", True)
    sources = source and Location(source["path"])
    references = load_references(None if inside else paths, sources, options, extra, optional)
    systems = {record["path"]: Location(record["path"]) for record in records}
    sides = read_systems(references, systems, options, extra if inside else None)
    pairs = [*zip(files, references.sides, strict=not inside), *((record, sides[record["path"]]) for record in records)]
    for record, side in [*pairs, *([(source, references.source)] if references.source else [])]:
        if side.record != record:
            raise InputError(f"{record['path']} has changed since it was scored. Restore it, or score it again.")
    return assemble(references, sides, options)
