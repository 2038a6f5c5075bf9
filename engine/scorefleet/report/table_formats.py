"""The main table, ready to paste."""

from collections.abc import Iterator
from typing import NamedTuple

from scorefleet.report import formats
from scorefleet.report.formats import Grid, printable
from scorefleet.stats.result import Record
from scorefleet.stats.significance import LEVEL


class _Style(NamedTuple):
    up: str = "{} ↑"
    down: str = "{} ↓"
    best: str = "[{}]"
    plus_minus: str = " ± "
    significant: str = "*"
    minus: str = "-"
    padding: str = ""
    """In a terminal it stands in for a mark, so that the digits stay in line."""


_STYLES = {
    "table": _Style(padding=" "),
    "markdown": _Style(best="**{}**", significant=r"\*"),
    "latex": _Style(
        up=r"{} $\uparrow$",
        down=r"{} $\downarrow$",
        best=r"\textbf{{{}}}",
        plus_minus=r" $\pm$ ",
        significant=r"\rlap{$^*$}",
        minus="$-$",
    ),
}


def render_table(records: list[Record], digits: int | None, form: str) -> str:
    if form in formats.RECORD_FORMATS:
        return formats.RECORD_FORMATS[form](records)
    fields = [*formats.test_set_field(records), "system"]
    grid = _grid(records, fields, digits, form)
    legend = _legend(records, "Brackets mark" if form == "table" else "Bold is")
    if form == "latex":
        return _booktabs(grid, len(fields), legend)
    if form == "markdown":
        return f"{formats.markdown_table(grid, len(fields))}\n{formats.markdown_text(legend)}\n"
    return f"{formats.to_table(grid, len(fields))}\n{printable(legend)}\n"


def _grid(records: list[Record], fields: list[str], digits: int | None, form: str) -> Grid:
    style = _STYLES[form]
    as_text = formats.AS_TEXT[form]
    columns: dict[str, list[Record]] = {}
    for record in records:
        columns.setdefault(record["score"], []).append(record)
    head = formats.headings(fields)
    rows: dict[tuple[str, ...], dict[str, str]] = {tuple(record[field] for field in fields): {} for record in records}
    for label, column in columns.items():
        head.append((style.up if column[0]["higher_is_better"] else style.down).format(as_text(label)))
        cells = _cells(column, _usual_digits(column) if digits is None else digits, style)
        for record, cell in zip(column, cells, strict=True):
            rows[tuple(record[field] for field in fields)][label] = cell
    body = [[*map(as_text, names), *(cells.get(label, "") for label in columns)] for names, cells in rows.items()]
    return [head, *body]


def _cells(column: list[Record], digits: int, style: _Style) -> Iterator[str]:
    # What prints as the best does is bold too, or a reader would see a mistake.
    best = {(record["test_set"], _rounded(record["value"], digits)) for record in column if record["best"]}
    spreads = ["" if record["sd"] is None else style.plus_minus + _rounded(record["sd"], digits) for record in column]
    width = max(map(len, spreads))
    for record, spread in zip(column, spreads, strict=True):
        value = _rounded(record["value"], digits)
        is_best = record["best"] or (record["value"] is not None and (record["test_set"], value) in best)
        is_significant = record["p_value"] is not None and record["p_value"] < LEVEL
        value = value.replace("-", style.minus)
        value = style.best.format(value) if is_best else value + style.padding
        mark = style.significant if is_significant else style.padding
        yield value + spread + mark + style.padding * (width - len(spread))


def _usual_digits(column: list[Record]) -> int:
    """As papers print them: 0.175, and 17.50."""
    return 3 if all(abs(record["value"] or 0) < 10 for record in column) else 2


def _rounded(value: float | None, digits: int) -> str:
    return "n/a" if value is None else f"{value:z.{digits}f}"


def _legend(records: list[Record], best: str) -> str:
    sentences = [f"{best} the best."]
    seeds = sorted({record["seeds"] for record in records if record["seeds"] > 1})
    if seeds:
        counts = str(seeds[0]) if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]}"
        sentences.append(f"Mean and standard deviation over {counts} seeds.")
    if records[0]["baseline"] is not None:
        test = "a paired test over rows and seeds" if seeds else "a paired bootstrap"
        sentences.append(
            f"* differs from {records[0]['baseline']} at p < {LEVEL}, by {test}, corrected for the number of systems."
        )
    return " ".join(sentences)


def _booktabs(grid: Grid, labels: int, legend: str) -> str:
    head, *body = grid
    lines = [
        r"% Needs \usepackage{booktabs}.",
        f"% {formats.latex_text(legend).replace('{*}', '*')}",
        rf"\begin{{tabular}}{{{'l' * labels}{'r' * (len(head) - labels)}}}",
        r"\toprule",
        " & ".join(head) + r" \\",
    ]
    last = None
    for row in body:
        test_set = row[: labels - 1]
        if test_set != last:
            lines.append(r"\midrule")
        else:
            row = [""] * len(test_set) + row[len(test_set) :]
        lines.append(" & ".join(row) + r" \\")
        last = test_set
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
