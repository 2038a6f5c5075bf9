"""What scoring prints: the scores, and each system's counts."""

from typing import Any

from scorefleet.report.formats import (
    GRID_FORMATS,
    RECORD_FORMATS,
    count,
    headings,
    interval,
    number,
    printable,
    test_set_field,
    to_table,
)


def render_scores(records: list[dict[str, Any]], headlines: list[str], form: str) -> str:
    if form in RECORD_FORMATS:
        return RECORD_FORMATS[form](records)
    shown = [record for record in records if record["score"] in headlines]
    fields = [*test_set_field(shown), "system"]
    if form == "table":
        fields.append("score")
        grid = [[*headings(fields), "value", "95% interval"]]
        for record in shown:
            names = [record[field] for field in fields]
            grid.append([*names, number(record["value"]), interval(record["low"], record["high"])])
        return to_table(grid, len(fields))
    # For a paper: a row a system, and a column a score.
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for record in shown:
        rows.setdefault(tuple(record[field] for field in fields), {})[record["score"]] = number(record["value"])
    grid = [[*headings(fields), *headlines]]
    grid += [[*names, *(values.get(label, "") for label in headlines)] for names, values in rows.items()]
    return GRID_FORMATS[form](grid, len(fields))


def counts_line(system: str, rows: int, counts: dict[str, float]) -> str:
    return f"{printable(system)}: rows {rows:,}, " + ", ".join(f"{what} {count(n)}" for what, n in counts.items())
