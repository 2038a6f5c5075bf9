"""One input with a text a row and no references, a batch at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from scorefleet.inputs.arrays import spans
from scorefleet.inputs.checks import check_options_used
from scorefleet.inputs.decide import decide_reports
from scorefleet.inputs.ids import check_ids
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.read import Rows, read_batches
from scorefleet.inputs.systems import single
from scorefleet.inputs.table import Table


class ReportBatch(NamedTuple):
    ids: pa.LargeStringArray | None
    texts: pa.LargeStringArray


def read_reports(given: Any, options: ReadOptions) -> Iterator[ReportBatch]:
    """No batch is kept, so an id that repeats is found only within one."""
    table = Table.find(single(given, "reports"), "reports", options, ("prediction",))
    plan = decide_reports(table, options)
    check_options_used([Rows(table.name, {}, plan, table.names)], replace(options, source_column=None))
    rows_before = 0
    for columns in read_batches(table, plan):
        for span in spans(len(columns["prediction"])):
            batch = ReportBatch(columns["id"][span] if "id" in columns else None, columns["prediction"][span])
            if batch.ids is not None:
                check_ids(batch.ids, table.name, rows_before, "leave the ids out with --by-position")
            rows_before += len(batch.texts)
            yield batch
