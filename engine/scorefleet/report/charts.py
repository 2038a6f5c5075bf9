"""The report's charts, as SVG."""

import base64
import io
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from scorefleet.inputs.checkpoint_names import run_and_step, run_names
from scorefleet.report.formats import printable
from scorefleet.stats.result import Record

GREY = "#c4c9cf"
_COLOURS = ("#1f6fb5", "#e07b00", "#2a9147", "#c8372d", "#8a5cc2", "#8c564b", "#d65fb0", "#12a5b5")
_WIDTH = 3.9
_MOST_MARKERS = 30
_MOST_BANDS = 4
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
    return printable(name if len(name) <= 22 else f"{name[:10]}…{name[-11:]}")


def _column(records: Iterable[Record], field: str) -> np.ndarray:
    """None becomes NaN, which is not drawn."""
    return np.array([record[field] for record in records], np.float64)


class Line(NamedTuple):
    """A training run, or a system without a step, which is level."""

    name: str
    steps: dict[str, float | None]
    """By system."""
    colour: str

    @property
    def is_level(self) -> bool:
        return None in self.steps.values()


def lines_of(ranked: list[str]) -> list[Line]:
    """No lines, unless some run has two steps. The best have colours, and the rest are grey."""
    runs: dict[tuple[str, bool], dict[str, float | None]] = defaultdict(dict)
    for system in ranked:
        run, step = run_and_step(system)
        runs[run, step is None][system] = step
    if max(map(len, runs.values())) < 2:
        return []
    names = run_names([run for run, is_level in runs if not is_level])
    # By name, so that a run has one colour in every test set.
    colours = dict(zip(sorted(list(runs)[: len(_COLOURS)]), _COLOURS, strict=False))
    return [
        Line(run if is_level else names[run], steps, colours.get((run, is_level), GREY))
        for (run, is_level), steps in sorted(runs.items())
    ]


def curves(records: dict[str, Record], lines: list[Line]) -> str:
    """One score against the step, with a star on the best."""
    figure = Figure((_WIDTH, 2.5))
    figure.subplots_adjust(left=0.15, right=0.96, bottom=0.17, top=0.97)
    axes = figure.subplots()
    runs = sum(not line.is_level for line in lines)
    for line in sorted(lines, key=lambda line: line.colour != GREY):
        systems = sorted(line.steps.keys() & records.keys(), key=lambda system: (line.steps[system] or 0, system))
        found = [records[system] for system in systems]
        values = _column(found, "value")
        if line.is_level:
            for value in values[~np.isnan(values)]:
                axes.axhline(value, color=line.colour, linestyle="--", linewidth=1)
            continue
        steps = np.array([line.steps[system] for system in systems])
        is_sparse = len(steps) <= _MOST_MARKERS
        style: dict[str, Any] = {"marker": "o", "markersize": 3} if is_sparse else {"linewidth": 1}
        axes.plot(steps, values, color=line.colour, **style)
        if runs <= _MOST_BANDS:
            axes.fill_between(steps, _column(found, "low"), _column(found, "high"), fc=line.colour, alpha=0.15)
        best = np.flatnonzero(_column(found, "rank") == 1)[:1]
        axes.plot(steps[best], values[best], "*", color="#222222", markersize=10, zorder=3)
    axes.xaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=EngFormatter(sep=""))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.set_xlabel("step")
    axes.grid()
    return _address(figure)


def dots(records: list[Record]) -> str:
    figure = Figure((_WIDTH, 0.5 + 0.25 * len(records)), layout="constrained")
    axes = figure.subplots()
    places = range(len(records))
    axes.hlines(places, _column(records, "low"), _column(records, "high"), _COLOURS[0], linewidth=6, alpha=0.25)
    axes.plot(_column(records, "value"), places, "o", color=_COLOURS[0])
    axes.set_yticks(places, [_short(record["system"]) for record in records])
    axes.set_ylim(len(records) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.grid(axis="x")
    return _address(figure)
