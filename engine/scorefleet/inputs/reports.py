"""One input with a text a row and no references, a batch at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from scorefleet.inputs.arrays import spans
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.side import read_side
from scorefleet.inputs.systems import single


class ReportBatch(NamedTuple):
    ids: pa.LargeStringArray | None
    texts: pa.LargeStringArray


def read_reports(given: Any, options: ReadOptions) -> Iterator[ReportBatch]:
    side = read_side(single(given, "reports"), ("prediction",), "reports", options)
    for span in spans(len(side)):
        yield ReportBatch(None if side.ids is None else side.ids[span], side.columns["prediction"][span])
