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


def test_set_field(records: list[dict[str, Any]]) -> list[str]:
    """It gets a column only where there are several."""
    return ["test_set"] if len({record["test_set"] for record in records}) > 1 else []


def headings(fields: list[str]) -> list[str]:
    return [field.replace("_", " ") for field in fields]


def count(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"


def some_names(names: Iterable[str]) -> str:
    """For a message, which hundreds of checkpoints would drown."""
    names = list(names)
    rest = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return printable(", ".join(names[:_MOST_NAMES])) + rest
