"""Records and tables as text. Whatever a user named stays text in each format."""

import csv
import io
import json
import re
from typing import Any

Grid = list[list[str]]

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_LATEX |= (
    {">": r"\textgreater{}", "|": r"\textbar{}"} | {c: "\\" + c for c in "&%$#_{}"} | {c: f"{{{c}}}" for c in "[]*"}
)


def printable(text: str) -> str:
    """Control characters, which a terminal would act on, spelt out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def to_json(records: list[dict[str, Any]]) -> str:
    return json.dumps(records, indent=1) + "\n"


def to_csv(records: list[dict[str, Any]]) -> str:
    def cell(value: Any) -> Any:
        # A spreadsheet would run a cell that starts like a formula.
        return "'" + value if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    out = io.StringIO()
    rows = [list(records[0]), *(record.values() for record in records)]
    csv.writer(out, lineterminator="\n").writerows([cell(value) for value in row] for row in rows)
    return out.getvalue()


def to_markdown(grid: Grid, labels: int = 1) -> str:
    rows = [[re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(cell)) for cell in row] for row in grid]
    rows.insert(1, ["---"] * labels + ["---:"] * (len(grid[0]) - labels))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def to_latex(grid: Grid, labels: int = 1) -> str:
    head, *body = (
        " & ".join(printable(cell).translate(str.maketrans(_LATEX)) for cell in row) + r" \\" for row in grid
    )
    begin = rf"\begin{{tabular}}{{{'l' * labels}{'r' * (len(grid[0]) - labels)}}}"
    return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def to_table(grid: Grid, labels: int = 1) -> str:
    """Aligned columns, never cut to a terminal's width: a number with its end missing is a wrong number."""
    from rich.cells import cell_len

    rows = [[printable(cell) for cell in row] for row in grid]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])

    def padded(place: int, cell: str) -> str:
        gap = " " * (widths[place] - cell_len(cell))
        return cell + gap if place < labels else gap + cell

    return "".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() + "\n" for row in rows)


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4f}"


def render_scores(records: list[dict[str, Any]], headlines: list[str], form: str) -> str:
    if form in ("json", "csv"):
        return to_json(records) if form == "json" else to_csv(records)
    shown = [record for record in records if record["score"] in headlines]
    if form == "table":
        grid = [["system", "score", "value", "95% interval"]]
        grid += [
            [r["system"], r["score"], number(r["value"]), f"{number(r['low'])} to {number(r['high'])}"] for r in shown
        ]
        return to_table(grid, labels=2)
    # For a paper: a row a system, and a column a score.
    values = {(record["system"], record["score"]): number(record["value"]) for record in shown}
    systems = dict.fromkeys(record["system"] for record in shown)
    grid = [
        ["system", *headlines],
        *([system, *(values.get((system, h), "") for h in headlines)] for system in systems),
    ]
    return to_markdown(grid) if form == "markdown" else to_latex(grid)


def count(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"


def counts_line(system: str, rows: int, counts: dict[str, float]) -> str:
    return f"{printable(system)}: rows {rows:,}, " + ", ".join(f"{what} {count(n)}" for what, n in counts.items())


def comparison_cells(record: dict[str, Any]) -> dict[str, str]:
    is_baseline, p = record["system"] == record["baseline"], record["p_value"]
    return {
        "value": number(record["value"]),
        "difference": "baseline" if is_baseline else f"{record['difference']:+.4f}",
        "95% interval": "" if is_baseline else f"{record['difference_low']:+.4f} to {record['difference_high']:+.4f}",
        "p": "" if is_baseline else number(p),
        "standing": "best" if record["rank"] == 1 else "could be best" if record["could_be_best"] else "",
    }


def slice_name(value: str | None) -> str:
    return "(all)" if value is None else value or "(blank)"


def render_comparison(records: list[dict[str, Any]], form: str) -> str:
    if form in ("json", "csv"):
        return to_json(records) if form == "json" else to_csv(records)
    sliced = "slice" in records[0]
    grid = [[*["slice"] * sliced, "score", "system", *comparison_cells(records[0])]]
    for record in records:
        names = [*[slice_name(record.get("slice"))] * sliced, record["score"], record["system"]]
        grid.append([*names, *comparison_cells(record).values()])
    return {"table": to_table, "markdown": to_markdown, "latex": to_latex}[form](grid, 2 + sliced)
