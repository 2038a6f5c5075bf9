"""Makes the plan of an open input, from the whole of it."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import pyarrow.compute as pc

from scorefleet.columns import scalar_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import count_distinct
from scorefleet.inputs.ids import check_ids
from scorefleet.inputs.names import SECTIONS, hint_of, is_safe_to_show, kind_of, spelled
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.plan import UNNAMED, Column, Plan
from scorefleet.inputs.read import Rows, by_system, read_batches, read_rows
from scorefleet.inputs.roles import Chooser
from scorefleet.inputs.table import Table

log = logging.getLogger(__name__)
_WITHOUT_NULLS = ("csv", "tsv", "excel")
"""The formats in which an empty cell is how a null is written."""


def decide(
    table: Table, roles: Sequence[str], options: ReadOptions, alone: bool = True, references_optional: bool = False
) -> Plan:
    """`alone` says that no other input has references."""
    plan = plan_of(table, Chooser(table, options).choose(roles, references_optional), options, alone)
    return _settled(table, plan, options, needs_sources="source" in roles)


def decide_reports(table: Table, options: ReadOptions) -> Plan:
    plan = plan_of(table, Chooser(table, options).choose_reports(), options, alone=True)
    _check_parts(table, plan)
    if options.by_position:
        plan = _without(plan, "id")
    _say_columns(table, plan)
    return plan


def decide_candidates(table: Table, options: ReadOptions) -> Plan:
    plan = plan_of(table, Chooser(table, options).choose_candidates(), options, alone=True)
    return _settled(table, plan, options, needs_sources=False)


def _settled(table: Table, plan: Plan, options: ReadOptions, needs_sources: bool) -> Plan:
    """Less the columns that nobody asked for and whose cells are not what their names say."""
    _check_parts(table, plan)
    if "source" in plan.columns and not (needs_sources or options.source_column):
        plan = _without_unreadable_sources(table, plan)
    if "id" in plan.columns and _ids_are_optional(plan, options):
        plan = _without_bad_ids(table, plan)
    _say_columns(table, plan)
    return plan


def plan_of(table: Table, columns: dict[str, list[Column]], options: ReadOptions, alone: bool) -> Plan:
    """If no other input has references (`alone`), a row's only reference is kept even if it is blank."""
    return Plan(
        path=table.path,
        format=table.format,
        encoding=table.encoding,
        layout=table.layout,
        columns=columns,
        only={"split": str(options.split)} if "split" in columns else {},
        keeps_blank_reference=alone and not options.drop_unreferenced and table.format not in _WITHOUT_NULLS,
        several_references=options.several_references,
        partitions=table.partitions,
    )


def _without(plan: Plan, role: str) -> Plan:
    return replace(plan, columns={other: columns for other, columns in plan.columns.items() if other != role})


def _narrowed(plan: Plan, *roles: str) -> Plan:
    return replace(plan, columns={role: plan.columns[role] for role in (*roles, *plan.only) if role in plan.columns})


def _check_parts(table: Table, plan: Plan) -> None:
    """A part may lack a section or a further reference, since writers leave out what is null."""
    for role, columns in plan.columns.items():
        for part, names in table.names_by_part.items():
            if not any(column[0] in names for column in columns):
                raise InputError(
                    f"{table.name.rstrip('/')}/{part} lacks columns of the other parts: it has no {role}s. "
                    "Move it out of the folder."
                )


def _without_unreadable_sources(table: Table, plan: Plan) -> Plan:
    """A column that is only called `source` need not hold texts."""
    try:
        for _ in read_batches(table, _narrowed(plan, "source")):
            pass
    except InputError as error:
        log.info("No sources are read. %s", error)
        return _without(plan, "source")
    return plan


def _ids_are_optional(plan: Plan, options: ReadOptions) -> bool:
    """A `doc_id` may name a row's document and not the row."""
    name = plan.columns["id"][0][0]
    return options.by_position or (not options.id_column and hint_of(name) == "id" and name != "custom_id")


def _without_bad_ids(table: Table, plan: Plan) -> Plan:
    try:
        rows = read_rows(table, _narrowed(plan, "id", "system"))
        for group in by_system(rows).values() if "system" in rows.columns else [rows]:
            check_ids(group.columns["id"], group.name)
    except InputError:
        return _without(plan, "id")
    return plan


def likely_system_column(table: Table, rows: Rows) -> str | None:
    """For a message about repeated ids: a column of a few values, within each of which no id repeats."""
    assert rows.plan
    for name in filter(is_safe_to_show, rows.possible_ids):
        trial = replace(rows.plan, columns=rows.plan.columns | {"system": [(name,)]})
        try:
            systems = read_rows(table, _narrowed(trial, "system")).columns["system"]
        except InputError:
            continue
        if kind_of(name) is None and 2 * count_distinct(systems) <= len(systems):
            pairs = pc.binary_join_element_wise(systems, rows.columns["id"], scalar_of("\n"))
            if count_distinct(pairs) == len(pairs):
                return name
    return None


def _say_columns(table: Table, plan: Plan) -> None:
    if table.format == "memory":
        return
    uses = [
        f"{role} from {' and '.join(map(_shown, columns))}"
        for role, columns in plan.columns.items()
        if columns != [(UNNAMED,)]
    ]
    if not uses:
        return
    is_whole_report = any(kind_of(column[0]) == "text" for column in plan.columns.get("reference", []))
    has_sections = any(kind_of(name) in SECTIONS for name in table.names)
    hint = " --section scores its sections instead." if is_whole_report and has_sections else ""
    log.info("%s: %s.%s", table.name, ", ".join(uses), hint)


def _shown(column: Column) -> str:
    return repr(spelled(column)) if column[0] == UNNAMED or is_safe_to_show(column[0]) else "the column named"
