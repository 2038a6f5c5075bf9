"""Reads a system's inputs again, from its origin in a manifest."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from scorefleet.errors import InputError
from scorefleet.hashing import whole_hash
from scorefleet.inputs.assemble import assemble, join_references
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.files import locate
from scorefleet.inputs.names import columns_named, kind_of, listed, matching, spelled
from scorefleet.inputs.options import Location, ReadOptions
from scorefleet.inputs.plan import UNNAMED, Plan
from scorefleet.inputs.read import Rows, read_rows
from scorefleet.inputs.table import Table
from scorefleet.inputs.unplanned import possible_plans
from scorefleet.notes import reading_quietly

Origin = dict[str, Any]
Record = dict[str, str]
"""A file's `path`, and the `hash` of the columns that were read."""

# A file that is no longer laid out as its plan says fails in its reader, in any of these ways.
_MISFITS = (InputError, LookupError, TypeError, AttributeError, StopIteration)


class NoColumn(InputError):
    """The references lack the extra column that was asked for."""


def reload(system: str, origin: Origin) -> Corpus:
    """The rows that were scored, in the same order."""
    corpus, _ = _read_again(origin, system, None)
    return replace(corpus, systems={system: corpus.systems[system]}, origins={system: origin})


def reference_column(origin: Origin, name: str) -> pa.Array:
    """Any column of the first references file, as text, for the rows that were scored."""
    return _read_again(origin, None, name)[1]


def reference_texts(origin: Origin) -> pa.LargeListArray:
    return _read_again(origin, None, None)[0].references


def id_name(origin: Origin) -> str | None:
    """That of the references' column of ids, where it is known."""
    plans = origin.get("plans", {}).get("references") or [None]
    columns = plans[0]["columns"].get("id") if plans[0] else None
    return spelled(tuple(columns[0])) if columns else None


@reading_quietly()
def _read_again(origin: Origin, system: str | None, extra: str | None) -> tuple[Corpus, pa.Array]:
    """Without a `system`, only those that the rows depend on are read: its peers."""
    needed = [*origin.get("references", [None]), *origin.get("peers", [])]
    if None in needed or origin.get("sources_in_memory") or (system is not None and not origin.get("predictions")):
        raise InputError("The texts came from memory or a pipe, and cannot be read again. Score them from files.")
    options = ReadOptions(**origin["options"])
    plans = origin.get("plans", {})
    inside = origin["references_in_predictions"]

    def with_plans(key: str) -> list[tuple[Record, Any]]:
        return list(zip(origin[key], plans.get(key, [None] * len(origin[key])), strict=True))

    references: list[Rows] = []
    for record, plan in [] if inside else with_plans("references"):
        alone = len(origin["references"]) == 1
        references.append(_verified(record, plan, ("reference",), options, alone, None if references else extra))
    source = None
    if origin["sources"]:
        source = _verified(origin["sources"], plans.get("sources"), ("source",), options)

    own: tuple[Any, Any] = (origin.get("predictions"), plans.get("predictions"))
    inputs = {f"\0peer {number}": peer for number, peer in enumerate(with_plans("peers"))}
    if system is not None:
        inputs = {system if peer == own else name: peer for name, peer in inputs.items()} | {system: own}
    roles = ("prediction", "reference") if inside else ("prediction",)
    systems: dict[str, Rows] = {}
    for name, (record, plan) in inputs.items():
        systems[name] = _verified(record, plan, roles, options, extra=extra if inside and not systems else None)
    return assemble(join_references(references, source, options, optional=True), systems, options)


def _verified(
    record: Record,
    saved_plan: dict[str, Any] | None,
    roles: tuple[str, ...],
    options: ReadOptions,
    alone: bool = True,
    extra: str | None = None,
) -> Rows:
    """The rows that have the recorded hash."""
    path = record["path"]
    locate(Location(path), "an input")
    candidates: Iterable[tuple[Table, Plan]]
    if saved_plan is None:
        candidates = possible_plans(path, roles, options, alone)
    else:
        plan = replace(Plan.from_json(saved_plan), path=path)
        candidates = [(Table.of(plan), plan)]
    cause = ""
    for table, plan in candidates:
        try:
            rows = read_rows(table, replace(plan, partitions=table.partitions))
        except _MISFITS as error:
            cause = f" {error}" if isinstance(error, InputError) else ""
            continue
        if _has_record(rows, record):
            rows.metadata = table.metadata()
            if extra is not None:
                rows.columns["extra"] = _extra_column(table, plan, extra)
            return rows
    raise InputError(f"{path} has changed since it was scored. Restore it, or score it again.{cause}")


def _has_record(rows: Rows, record: Record) -> bool:
    """Format 1 hashed even a long column whole."""
    return record == rows.record or record == rows.record_with(lambda role: whole_hash(rows.columns[role]))


def _extra_column(table: Table, plan: Plan, name: str) -> pa.Array:
    found = columns_named(table.names, name)[:1] if matching(table.names, name) or "." in name else []
    if not found:
        others = listed(column for column in table.names if column != UNNAMED) or "none"
        raise NoColumn(f"{table.name} has no column {name}. Its named columns are: {others}.")
    texts = plan.columns.get("reference", []) + plan.columns.get("prediction", [])
    if found[0] in texts and kind_of(name) is None:
        raise InputError(f"{name} holds the texts themselves. Name a column such as the site.")
    columns = {"extra": found} | {role: plan.columns[role] for role in plan.only}
    return read_rows(table, replace(plan, columns=columns, partitions=table.partitions)).columns["extra"]
