"""The progress display. It appears only once the work has proved long."""

import sys
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Self

from scorefleet.metrics.base import Needs
from scorefleet.runtime.executor import Task
from scorefleet.runtime.progress import Progress

_DELAY_SECONDS = 1.0
_LOG_SECONDS = 60.0


@dataclass
class _Bar:
    name: str
    total: int | None
    finished: int = 0
    running: dict[Task, float] = field(default_factory=lambda: defaultdict(float))
    """The rows that are done of each task in flight."""

    @property
    def done(self) -> float:
        return self.finished + sum(list(self.running.values()))


class ProgressBars(Progress):
    """Bars on a terminal. In a log file, the same bars as plain lines once a minute."""

    def __init__(self) -> None:
        self._bars: dict[Needs, _Bar] = {}
        self._began = time.monotonic()
        self._closed = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)

    def expect(self, needs: Needs, metrics: list[str], rows: int | None) -> None:
        self._began = time.monotonic()
        self._bars[needs] = _Bar(", ".join(metrics), rows)

    def skip(self, needs: Needs, rows: int) -> None:
        bar = self._bars[needs]
        if bar.total is not None:
            bar.total -= rows

    def advance(self, task: Task, share: float) -> None:
        self._bars[task.needs].running[task] += share * task.size

    def finish(self, task: Task) -> None:
        bar = self._bars[task.needs]
        bar.running.pop(task, None)
        bar.finished += task.size

    def _paint(self) -> None:
        terminal = sys.stderr.isatty()
        live = None
        while not self._closed.wait(0.2 if terminal else _LOG_SECONDS):
            seconds = time.monotonic() - self._began
            if seconds < _DELAY_SECONDS:
                continue
            from rich.console import Console
            from rich.live import Live

            unfinished = [bar for bar in list(self._bars.values()) if bar.total is None or bar.finished < bar.total]
            table = _table(unfinished, seconds, drawn=terminal)
            if not terminal:
                Console(stderr=True, width=200).print(table)
                continue
            live = live or Live(console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)
            live.start()
            live.update(table, refresh=True)
        if live:
            live.stop()

    def __enter__(self) -> Self:
        self._painter.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        self._painter.join()


def _table(bars: list[_Bar], seconds: float, drawn: bool) -> Any:
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    table = Table.grid(padding=(0, 2))
    for bar in bars:
        done = bar.done
        rate = done / seconds
        count = f"{done:,.0f}" if bar.total is None else f"{done:,.0f}/{bar.total:,}"
        left = f"{timedelta(seconds=round((bar.total - done) / rate))} left" if done and bar.total else ""
        picture = ProgressBar(bar.total, done, width=24) if drawn else ""
        table.add_row(bar.name, picture, count, f"{rate:,.{0 if rate > 99 else 1}f} rows/s", left)
    return table
