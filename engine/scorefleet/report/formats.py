"""Records and tables as text. Whatever a user named stays text in each format."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable
from typing import Any

from scorefleet.report import latex

Grid = list[list[str]]

_MOST_NAMES = 12


def printable(text: str) -> str:
    """Control characters, which a terminal would act on, spelt out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def to_json(records: list[dict[str, Any]]) -> str:
    return json.dumps(records, indent=1) + "\n"


def to_csv(records: list[dict[str, Any]]) -> str:
    if not records:
        return ""

    def cell(value: Any) -> Any:
        # A spreadsheet would run a cell that starts like a formula.
        return "'" + value if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    out = io.StringIO()
    rows = [list(records[0]), *(record.values() for record in records)]
    csv.writer(out, lineterminator="\n").writerows([cell(value) for value in row] for row in rows)
    return out.getvalue()


def to_markdown(grid: Grid, labels: int = 1) -> str:
    return markdown_table([list(map(markdown_text, row)) for row in grid], labels)


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(text))


def markdown_table(cells: Grid, labels: int) -> str:
    """The cells are Markdown already."""
    head, *body = cells
    rows = [head, ["---"] * labels + ["---:"] * (len(head) - labels), *body]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def latex_text(text: str) -> str:
    return latex.escaped(printable(text))


def to_latex(grid: Grid, labels: int = 1) -> str:
    head, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in grid)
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


RECORD_FORMATS = {"json": to_json, "csv": to_csv}
GRID_FORMATS = {"table": to_table, "markdown": to_markdown, "latex": to_latex}
AS_TEXT = {"table": printable, "markdown": markdown_text, "latex": latex_text}


def number(value: float | None, sign: str = "") -> str:
    """`sign` is "+" to show that of a positive number too."""
    return "n/a" if value is None or math.isnan(value) else f"{value:{sign}.4f}"


def interval(low: float | None, high: float | None, sign: str = "") -> str:
    return f"{number(low, sign)} to {number(high, sign)}"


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


def test_set_field(records: list[dict[str, Any]]) -> list[str]:
    """It gets a column only where there are several."""
    return ["test_set"] if len({record["test_set"] for record in records}) > 1 else []


def headings(fields: list[str]) -> list[str]:
    return [field.replace("_", " ") for field in fields]


def count(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"


def counts_line(system: str, rows: int, counts: dict[str, float]) -> str:
    return f"{printable(system)}: rows {rows:,}, " + ", ".join(f"{what} {count(n)}" for what, n in counts.items())


def comparison_cells(record: dict[str, Any]) -> dict[str, str]:
    cells = {
        "value": number(record["value"]),
        "difference": number(record["difference"], "+"),
        "95% interval": interval(record["difference_low"], record["difference_high"], "+"),
        "p": number(record["p_value"]),
        "standing": _standing(record),
    }
    if "worse" in record:
        cells["gate"] = {True: "FAILS", False: "passes", None: ""}[record["worse"]]
    if record["system"] == record["baseline"]:
        cells |= {"gate": ""} if "gate" in cells else {}
        cells |= {"difference": "baseline", "95% interval": "", "p": ""}
    return cells


def _standing(record: dict[str, Any]) -> str:
    if record["rank"] == 1:
        return "best"
    return "could be best" if record["could_be_best"] else ""


def slice_name(value: str | None) -> str:
    return "(all)" if value is None else value or "(blank)"


def render_comparison(records: list[dict[str, Any]], form: str) -> str:
    if form in RECORD_FORMATS:
        return RECORD_FORMATS[form](records)
    fields = [*test_set_field(records), *(field for field in ("slice", "score", "system") if field in records[0])]
    grid = [[*headings(fields), *comparison_cells(records[0])]]
    for record in records:
        names = [slice_name(record[field]) if field == "slice" else record[field] for field in fields]
        grid.append([*names, *comparison_cells(record).values()])
    return GRID_FORMATS[form](grid, len(fields))


def some_names(names: Iterable[str]) -> str:
    """For a message, which hundreds of checkpoints would drown."""
    names = list(names)
    rest = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return printable(", ".join(names[:_MOST_NAMES])) + rest
