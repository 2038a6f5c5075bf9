"""The report's charts, as SVG."""

import base64
import io
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from scorefleet.inputs.checkpoint_names import run_and_step
from scorefleet.report.formats import printable
from scorefleet.stats.result import Record

_STYLE: Any = {
    "text.parse_math": False,  # A dollar sign in a name is a dollar sign.
    "svg.fonttype": "none",
    "svg.hashsalt": "scorefleet",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "grid.color": "#e8e8e8",
    "axes.axisbelow": True,
}


@contextmanager
def drawing() -> Iterator[None]:
    # The browser draws the text, so it does not matter that matplotlib's font lacks a glyph.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        yield


def _address(figure: Figure) -> str:
    """As an image, in which a browser runs nothing."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _short(name: str) -> str:
    return printable(name if len(name) <= 32 else "…" + name[-31:])


def _column(records: Iterable[Record], field: str) -> np.ndarray:
    """None becomes NaN, which is not drawn."""
    return np.array([record[field] for record in records], np.float64)


def score_chart(records: list[Record]) -> str:
    """One score against the step, with its band. Systems that have no step are level lines, or else all are dots."""
    runs = defaultdict(list)
    fixed = []
    for record in records:
        run, step = run_and_step(record["system"])
        if step is None:
            fixed.append(record)
        else:
            runs[run].append((step, record))
    if max(map(len, runs.values()), default=0) < 2:
        return _dots(records)
    figure = Figure((5.2, 3), layout="constrained")
    axes = figure.subplots()
    lines = {}
    for run, points in runs.items():
        steps, found = zip(*sorted(points, key=lambda point: point[0]), strict=True)
        values = _column(found, "value")
        (lines[run],) = axes.plot(steps, values, marker="o", markersize=3)
        band: dict[str, Any] = {"color": lines[run].get_color(), "alpha": 0.18, "linewidth": 0}
        axes.fill_between(steps, _column(found, "low"), _column(found, "high"), **band)
        is_best = _column(found, "rank") == 1
        axes.plot(np.array(steps)[is_best], values[is_best], "*", color="#222222", markersize=10)
    for place, record in enumerate(fixed, len(runs)):
        if record["value"] is not None:
            lines[record["system"]] = axes.axhline(record["value"], color=f"C{place}", linestyle="--", linewidth=1)
    if len(lines) > 1:
        axes.legend(lines.values(), [_short(name.strip("-_=/")) for name in lines], frameon=False, fontsize=8)
    axes.xaxis.set(major_locator=MaxNLocator(6, integer=True), major_formatter=EngFormatter(sep=""))
    axes.set_xlabel("step")
    axes.grid()
    return _address(figure)


def _dots(records: list[Record]) -> str:
    figure = Figure((5.2, 0.8 + 0.28 * len(records)), layout="constrained")
    axes = figure.subplots()
    places = range(len(records))
    axes.hlines(places, _column(records, "low"), _column(records, "high"), linewidth=6, alpha=0.25)
    axes.plot(_column(records, "value"), places, "o")
    axes.set_yticks(places, [_short(record["system"]) for record in records])
    axes.set_ylim(len(records) - 0.5, -0.5)
    axes.grid(axis="x")
    return _address(figure)


def heat_map(systems: list[str], findings: list[str], values: np.ndarray) -> str:
    figure = Figure((10.6, 2 + 0.2 * len(systems)), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.pcolormesh(values, vmin=0, vmax=1, cmap="Blues"), label="F1", shrink=0.8)
    axes.set_xticks([place + 0.5 for place in range(len(findings))], findings, rotation=30, ha="right")
    axes.set_yticks([place + 0.5 for place in range(len(systems))], list(map(_short, systems)))
    axes.invert_yaxis()
    return _address(figure)
