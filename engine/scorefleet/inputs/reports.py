"""Inputs that have no references: a text a row, or a list of candidates a row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from scorefleet.errors import InputError
from scorefleet.inputs.arrays import spans
from scorefleet.inputs.checks import check_options_used
from scorefleet.inputs.decide import decide_candidates, decide_reports
from scorefleet.inputs.ids import check_ids
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.read import Rows, read_batches, read_rows
from scorefleet.inputs.systems import single
from scorefleet.inputs.table import Table

_WITHOUT_IDS = "leave the ids out with --by-position"


class ReportBatch(NamedTuple):
    ids: pa.LargeStringArray | None
    texts: pa.LargeStringArray


class Pools(NamedTuple):
    ids: pa.LargeStringArray | None
    candidates: pa.LargeListArray
    sources: pa.LargeStringArray | None


def _open(given: Any, name: str, options: ReadOptions) -> Table:
    if options.metadata:
        raise InputError("--metadata serves `compare` and `report`, and has no use here. Leave it out.")
    return Table.find(single(given, name), name, options, ("prediction",))


def read_pools(given: Any, options: ReadOptions) -> Pools:
    table = _open(given, "candidates", options)
    rows = read_rows(table, decide_candidates(table, options))
    rows.names = table.names
    check_options_used([rows], options)
    if rows.ids is not None:
        check_ids(rows.ids, rows.name, without_ids=_WITHOUT_IDS)
    return Pools(rows.ids, rows.columns["candidates"], rows.columns.get("source"))


def read_reports(given: Any, options: ReadOptions) -> Iterator[ReportBatch]:
    """No batch is kept, so an id that repeats is found only within one."""
    table = _open(given, "reports", options)
    plan = decide_reports(table, options)
    check_options_used([Rows(table.name, {}, plan, table.names)], replace(options, source_column=None))
    rows_before = 0
    for columns in read_batches(table, plan):
        for span in spans(len(columns["prediction"])):
            batch = ReportBatch(columns["id"][span] if "id" in columns else None, columns["prediction"][span])
            if batch.ids is not None:
                check_ids(batch.ids, table.name, rows_before, _WITHOUT_IDS)
            rows_before += len(batch.texts)
            yield batch
