"""A diff for the terminal and for programs. It has ids, numbers and the names of findings, and no report's words."""

from scorefleet.report import formats
from scorefleet.report.diff import Diff
from scorefleet.report.formats import Grid, number
from scorefleet.stats.result import Record


def render_diff(diff: Diff, by_finding: bool, form: str) -> str:
    """With `by_finding`, only the counts by finding."""
    if form == "json":
        return formats.to_json(diff.by_finding if by_finding else diff.records)
    if form == "csv":
        return formats.to_csv(diff.by_finding if by_finding else list(map(_flat, diff.records)))
    as_grid = formats.GRID_FORMATS[form]
    as_text = formats.AS_TEXT[form]
    parts = [as_text(summary(diff)) + "\n"]
    if diff.by_finding:
        parts.append(as_grid(_findings_grid(diff.by_finding), 1))
    if not by_finding:
        for change, records in largest_first(diff).items():
            parts.append(as_text(f"B's largest {'losses' if change == 'worse' else 'gains'}:") + "\n")
            grid = _rows_grid(records)
            parts.append(as_grid(grid, len(grid[0]) if diff.by_finding else 1))  # Names read best from the left.
    return "\n".join(parts)


def summary(diff: Diff) -> str:
    first, second = diff.pair.names
    a, b = map(number, diff.values)
    direction = "" if diff.higher_is_better else " (lower is better)"
    counts = ", ".join(f"{what} on {rows:,}" for what, rows in diff.counts.items() if rows or what != "without a score")
    return f"{diff.label}{direction}: {a} for A, {first}, and {b} for B, {second}. B is {counts} rows."


def largest_first(diff: Diff) -> dict[str, list[Record]]:
    worse = [record for record in diff.records if record["change"] == "worse"]
    better = diff.records[len(worse) :][::-1]
    return {change: records for change, records in (("worse", worse), ("better", better)) if records}


def _flat(record: Record) -> Record:
    return {field: " ".join(value) if isinstance(value, list) else value for field, value in record.items()}


def _findings_grid(by_finding: list[Record]) -> Grid:
    grid = [["finding", "references", "A missed", "B missed", "A invented", "B invented"]]
    for counts in by_finding:
        kinds = ("references", "a_missed", "b_missed", "a_invented", "b_invented")
        grid.append([counts["finding"], *(f"{counts[kind]:,}" for kind in kinds)])
    return grid


def _rows_grid(records: list[Record]) -> Grid:
    """With CheXbert, a row has the errors that only the worse of the two made."""
    loser, winner = "ba" if records[0]["change"] == "worse" else "ab"
    kinds = ["missed", "invented"] if "a_missed" in records[0] else []
    grid = [["id", "A", "B", "B - A", *(f"only {loser.upper()} {kind}" for kind in kinds)]]
    for record in records:
        cells = [record["id"], number(record["a"]), number(record["b"]), number(record["difference"], "+")]
        for kind in kinds:
            own = [name for name in record[f"{loser}_{kind}"] if name not in record[f"{winner}_{kind}"]]
            cells.append(", ".join(own))
        grid.append(cells)
    return grid
