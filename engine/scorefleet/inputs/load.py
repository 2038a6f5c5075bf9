"""From what the user gave to a corpus. Each input goes one way: decide, read, convert, join."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from scorefleet.errors import InputError
from scorefleet.inputs.assemble import References, assemble, join_references
from scorefleet.inputs.cells import Place
from scorefleet.inputs.checks import check_options_used, check_reference_lists, note_copies
from scorefleet.inputs.convert import convert_role
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.decide import decide, likely_system_column
from scorefleet.inputs.ids import RepeatedIdsError, check_ids
from scorefleet.inputs.metadata import check_metadata
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.paths import PathName, is_path
from scorefleet.inputs.plan import Plan
from scorefleet.inputs.read import Rows, by_system, read_rows
from scorefleet.inputs.systems import by_name, several, single
from scorefleet.inputs.table import Table


class Opener:
    """Opens inputs and decides their plans. A file can be looked at before it is read, at no second cost."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.kept: dict[tuple[str, Sequence[str]], tuple[Table, Plan]] = {}

    def open(self, given: Any, roles: Sequence[str], name: str, **choices: bool) -> tuple[Table, Plan]:
        """`name` is for an input in memory, and `choices` are those of `decide`."""
        if is_path(given) and (kept := self.kept.pop((os.fspath(given), roles), None)):
            return kept
        table = Table.find(given, name, self.options, roles)
        return table, decide(table, roles, self.options, **choices)

    def open_and_keep(self, path: PathName, roles: Sequence[str], **choices: bool) -> tuple[Table, Plan]:
        name = f"{roles[0]}s"
        opened = self.kept[os.fspath(path), roles] = self.open(path, roles, name, **choices)
        return opened


def load_corpus(
    predictions: Any,
    references: Any,
    sources: Any,
    options: ReadOptions,
    references_optional: bool = False,
    opener: Opener | None = None,
) -> Corpus:
    """With `references_optional`, sources will do where no references are given or found."""
    opener = opener or Opener(options)
    loaded = load_references(references, sources, options, references_optional, opener)
    inputs, named = by_name(predictions, loaded.joined)
    systems: dict[str, Rows] = {}
    given_names = set(named)
    for name, rows in _read_predictions(loaded, inputs, opener).items():
        if "system" not in rows.columns:
            found = {name: rows}
        else:
            prefix = f"{name}/" if name in named or len(inputs) > 1 else ""
            found = {prefix + value: group for value, group in by_system(rows).items()}
            given_names = given_names - {name} | found.keys()
            for group in found.values():
                if group.ids is not None:
                    check_ids(group.ids, group.name)
        if found.keys() & systems.keys():
            raise InputError(f"Two systems are named {min(found.keys() & systems.keys())}. Name one with NAME=FILE.")
        systems |= found
    corpus = checked_corpus(loaded, systems, options)
    if options.metadata and loaded.joined is None:
        check_metadata(options, next(iter(systems.values())))
    return replace(corpus, given_names=frozenset(given_names)) if given_names else corpus


def load_references(
    references: Any, sources: Any, options: ReadOptions, references_optional: bool = False, opener: Opener | None = None
) -> References:
    opener = opener or Opener(options)
    inputs = [] if references is None else several(references, "references")
    read = [_read(given, ("reference",), "references", opener, alone=len(inputs) == 1) for given in inputs]
    source = None if sources is None else _read(single(sources, "sources"), ("source",), "sources", opener)
    loaded = join_references(read, source, options, references_optional)
    if options.metadata and loaded.joined is not None:
        check_metadata(options, loaded.joined)
    return loaded


def references_alone(references: Any, options: ReadOptions) -> Corpus:
    """A corpus with no systems, to fit a metric on."""
    rows = load_references(references, None, options).joined
    assert rows is not None
    return Corpus(rows.columns["reference"], {}, rows.ids, metadata=rows.metadata)


def add_systems(references: References, systems: Mapping[str, Any], options: ReadOptions) -> Corpus:
    """Each input is one system, under the name that it has here."""
    if options.system_column:
        raise InputError("Here each file is one system. Leave --system-column out, or use `scorefleet score`.")
    return checked_corpus(references, _read_predictions(references, systems, Opener(options)), options)


def prediction_roles(has_reference_inputs: bool) -> tuple[str, ...]:
    return ("prediction",) if has_reference_inputs else ("prediction", "reference")


def _read_predictions(references: References, inputs: Mapping[str, Any], opener: Opener) -> dict[str, Rows]:
    roles = prediction_roles(bool(references.inputs))
    read = {}
    for number, (system, given) in enumerate(inputs.items(), 1):
        # The keys of a dict could be anything, so a system is named in messages only by its place.
        name = "predictions" if len(inputs) == 1 else f"predictions of system {number}"
        read[system] = _read(single(given, name), roles, name, opener, references_optional=references.optional)
    return read


def checked_corpus(references: References, systems: dict[str, Rows], options: ReadOptions) -> Corpus:
    if options.id_column or options.source_column or options.system_column or options.section or options.split:
        sources = [] if references.source is None else [references.source]
        check_options_used([*references.inputs, *sources, *systems.values()], options)
    corpus, _ = assemble(references, systems, options)
    if corpus.has_references:
        for holder in references.inputs or [next(iter(systems.values()))]:
            check_reference_lists(holder, corpus, options)
        note_copies(corpus, systems)
    return corpus


def _read(
    given: Any,
    roles: Sequence[str],
    name: str,
    opener: Opener,
    alone: bool = True,
    references_optional: bool = False,
) -> Rows:
    """`name` is for an input in memory. `alone` says that no other input has references."""
    if isinstance(given, pa.ChunkedArray) and given.num_chunks == 1:
        given = given.chunk(0)
    role = roles[0]
    options = opener.options
    if len(roles) == 1 and _is_plain_column(given) and not getattr(options, f"{role}_column"):
        keeps_blank = alone and not options.drop_unreferenced
        return Rows(name, {role: convert_role(role, [given], [Place(name, role, given)], keeps_blank)})
    table, plan = opener.open(given, roles, name, alone=alone, references_optional=references_optional)
    rows = read_rows(table, plan)
    rows.names = table.names
    rows.metadata = table.metadata()
    if rows.ids is not None and "system" not in rows.columns:
        try:
            check_ids(rows.ids, rows.name)
        except RepeatedIdsError as error:
            column = likely_system_column(table, rows) if role == "prediction" else None
            if column is None:
                raise
            fix = f"If it holds several systems, give --system-column '{column}'. Otherwise keep one row an id."
            raise InputError(f"{error.problem} {fix}") from None
    return rows


def _is_plain_column(given: Any) -> bool:
    """Training loops pass these at every step, and there is nothing to decide about them."""
    if isinstance(given, pa.Array):
        return len(given) > 0
    return isinstance(given, list | tuple) and len(given) > 0 and isinstance(given[0], str | list)
