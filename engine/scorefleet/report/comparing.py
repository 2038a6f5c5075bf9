"""`scorefleet.compare`: the records of the command, as a table."""

from collections.abc import Sequence

import pyarrow as pa

from scorefleet.inputs.paths import PathName
from scorefleet.report import comparison
from scorefleet.report.gate import parse_margins
from scorefleet.report.question import Question
from scorefleet.storage.run_dir import RunDir

# A column of nulls would otherwise have no type. The rest are scores.
_TYPES = {
    **dict.fromkeys(("slice", "system", "score", "baseline", "signature", "test_set"), pa.string()),
    **dict.fromkeys(("rank", "rows"), pa.int64()),
    **dict.fromkeys(("could_be_best", "worse"), pa.bool_()),
}


def compare(
    run_dir: PathName,
    *,
    baseline: str | None = None,
    scores: str | Sequence[str] = (),
    systems: str | Sequence[str] = (),
    group: str | None = None,
    by: str | None = None,
    metadata: PathName | None = None,
    test_set: str | None = None,
    fail_if_worse: str | Sequence[str] = (),
) -> pa.Table:
    """Each system against the baseline, with a row for each test set, slice, score and system.

    `fail_if_worse` takes `SCORE` or `SCORE:MARGIN`, and adds the column `worse`: true where the command would exit 3.
    """
    margins = parse_margins(_several(fail_if_worse))
    question = Question(baseline, _several(scores), group, by, test_set, metadata, _several(systems), margins)
    records = comparison.compare(RunDir(run_dir), question)
    return pa.Table.from_pylist(records, pa.schema((name, _TYPES.get(name, pa.float64())) for name in records[0]))


def _several(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
