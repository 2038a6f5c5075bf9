"""A comparison for the terminal and for programs. The report has the same cells."""

from typing import Any

from scorefleet.report.formats import GRID_FORMATS, RECORD_FORMATS, headings, interval, number, test_set_field

_VERDICTS = {True: "FAILS", False: "passes", None: ""}


def comparison_cells(record: dict[str, Any]) -> dict[str, str]:
    cells = {
        "value": number(record["value"]),
        "difference": number(record["difference"], "+"),
        "95% interval": interval(record["difference_low"], record["difference_high"], "+"),
        "p": number(record["p_value"]),
        "standing": _standing(record),
    }
    is_baseline = record["system"] == record["baseline"]
    if is_baseline:
        cells |= {"difference": "baseline", "95% interval": "", "p": ""}
    if "worse" in record:
        cells["gate"] = "" if is_baseline else _VERDICTS[record["worse"]]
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
