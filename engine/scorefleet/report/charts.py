"""The report's charts, as SVG. A plotting library would take as long as all the rest of the report."""

import base64
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from scorefleet.inputs.checkpoint_names import run_and_step, run_names
from scorefleet.report.formats import printable
from scorefleet.report.html import fill
from scorefleet.stats.result import Record

GREY = "#c4c9cf"
_COLOURS = ("#1f6fb5", "#e07b00", "#2a9147", "#c8372d", "#8a5cc2", "#8c564b", "#d65fb0", "#12a5b5")
_MOST_MARKERS = 30
_MOST_BANDS = 4
_MOST_TICKS = 6
_LONGEST_NAME = 21
_SUFFIXES = {1: "", 1000: "k", 1_000_000: "M"}

# In pixels.
_WIDTH = 320
_RIGHT = 300
_TOP = 6
_CURVES_BOTTOM = 172
_DOT_ROW = 20
_CHARACTER = 6.5
_LEAST_TICK_GAP = 42
"""Across the page, where labels lie end to end."""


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


class _Axis:
    """From values to pixels."""

    def __init__(self, values: Iterable[float], start: float, end: float, least_step: float = 0) -> None:
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        spread = max(finite) - min(finite)
        margin = 0.05 * (spread if spread > 1e-9 else max(abs(finite[0]), 1))
        self._low = min(finite) - margin
        self._high = max(finite) + margin
        self.start = start
        self.end = end
        ticks = min(_MOST_TICKS, abs(end - start) / _LEAST_TICK_GAP) if start < end else _MOST_TICKS
        least = max((self._high - self._low) / ticks, least_step)
        power = 10.0 ** math.floor(math.log10(least))
        self._step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)

    def __call__(self, values: Any) -> Any:
        return np.round(self.start + (values - self._low) / (self._high - self._low) * (self.end - self.start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        """Each one's pixel and label, at round numbers."""
        size = max(size for size in _SUFFIXES if size <= max(self._step, 1))
        digits = max(0, -math.floor(math.log10(self._step / size) + 1e-9))
        multiples = range(math.ceil(self._low / self._step), math.floor(self._high / self._step) + 1)
        values = [multiple * self._step for multiple in multiples]
        return [(self(value), f"{value / size:.{digits}f}{_SUFFIXES[size] if value else ''}") for value in values]


def curves(records: dict[str, Record], lines: list[Line]) -> str:
    """One score against the step, with a star on the best."""
    runs = [line for line in lines if not line.is_level]
    has_bands = len(runs) <= _MOST_BANDS
    fields = ("value", "low", "high") if has_bands else ("value",)
    y = _Axis(np.concatenate([_column(records.values(), field) for field in fields]), _CURVES_BOTTOM, _TOP)
    left = 10 + _CHARACTER * max((len(label) for _, label in y.ticks()), default=0)
    steps = [step for line in runs for step in line.steps.values() if step is not None]
    x = _Axis(steps, left, _RIGHT, least_step=1 if all(step.is_integer() for step in steps) else 0)
    drawn = []
    levels = []
    stars = []
    for line in sorted(lines, key=lambda line: line.colour != GREY):
        systems = [system for system in line.steps if system in records and records[system]["value"] is not None]
        found = [records[system] for system in sorted(systems, key=lambda system: line.steps[system] or 0)]
        heights = y(_column(found, "value"))
        if line.is_level:
            levels += [(height, line.colour) for height in heights]
            continue
        places = x(np.array([line.steps[record["system"]] for record in found], np.float64))
        points = _points(places, heights)
        band = _points(places, y(_column(found, "low"))) + _points(places, y(_column(found, "high")))[::-1]
        markers = points if len(points) <= _MOST_MARKERS else []
        drawn.append({"colour": line.colour, "points": points, "markers": markers, "band": band if has_bands else []})
        is_best = _column(found, "rank") == 1
        stars += _points(places[is_best], heights[is_best])
    return _image("curves.svg", _CURVES_BOTTOM + 32, x=x, y=y, runs=drawn, levels=levels, stars=stars[:1])


def dots(records: list[Record]) -> str:
    """A row for each system, with its interval."""
    names = [_short(record["system"]) for record in records]
    values, lows, highs = (_column(records, field) for field in ("value", "low", "high"))
    x = _Axis([*values, *lows, *highs], 10 + _CHARACTER * max(map(len, names), default=0), _RIGHT)
    heights = _TOP + _DOT_ROW * (np.arange(len(records)) + 0.5)
    has_interval = np.isfinite(lows + highs)
    bottom = _TOP + _DOT_ROW * len(records)
    return _image(
        "dots.svg",
        bottom + 20,
        x=x,
        y=_Axis([], bottom, _TOP),
        names=zip(heights, names, strict=True),
        intervals=zip(heights[has_interval], x(lows[has_interval]), x(highs[has_interval]), strict=True),
        points=_points(x(values), heights),
        colour=_COLOURS[0],
    )


def _image(template: str, height: float, **values: Any) -> str:
    """The address of an image, in which a browser runs nothing."""
    svg = fill(template, width=_WIDTH, height=height, **values)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _points(across: np.ndarray, down: np.ndarray) -> list[tuple[float, float]]:
    """Less those that have no value."""
    return [(x, y) for x, y in zip(across.tolist(), down.tolist(), strict=True) if math.isfinite(x + y)]


def _short(name: str) -> str:
    half = _LONGEST_NAME // 2
    return printable(name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}")


def _column(records: Iterable[Record], field: str) -> np.ndarray:
    """None becomes NaN, which is not drawn."""
    return np.array([record[field] for record in records], np.float64)
