"""The progress display. It appears only once the work has proved long."""

import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Self

from scorefleet.runtime.progress import Progress
from scorefleet.runtime.tasks import Task

_DELAY_SECONDS = 1.0
_LOG_SECONDS = 60.0


class ProgressBars(Progress):
    """Bars on a terminal. In a log file, the same bars as plain lines once a minute."""

    def __init__(self) -> None:
        self._totals: dict[bool, tuple[str, int]] = {}
        self._finished: dict[bool, int] = defaultdict(int)
        self._partly: dict[Task, float] = defaultdict(float)
        self._began = time.monotonic()
        self._closed = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)

    def expect(self, neural: bool, metrics: list[str], tasks: Iterable[Task]) -> None:
        self._finished[neural], self._began = 0, time.monotonic()
        self._totals[neural] = ", ".join(metrics), sum(task.pairs for task in tasks)

    def advance(self, task: Task, share: float) -> None:
        self._partly[task] += share * task.pairs

    def finish(self, task: Task) -> None:
        self._partly.pop(task, None)
        self._finished[task.neural] += task.pairs

    def _unfinished(self) -> dict[bool, tuple[str, float, int]]:
        partly = list(self._partly.items())
        return {
            neural: (name, self._finished[neural] + sum(rows for task, rows in partly if task.neural == neural), total)
            for neural, (name, total) in list(self._totals.items())
            if self._finished[neural] < total
        }

    def _paint(self) -> None:
        terminal, live = sys.stderr.isatty(), None
        while not self._closed.wait(0.2 if terminal else _LOG_SECONDS):
            if (seconds := time.monotonic() - self._began) < _DELAY_SECONDS:
                continue
            from rich.console import Console
            from rich.live import Live

            table = _table(self._unfinished().values(), seconds, bars=terminal)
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


def _table(lines: Iterable[tuple[str, float, int]], seconds: float, bars: bool) -> Any:
    from datetime import timedelta

    from rich.progress_bar import ProgressBar
    from rich.table import Table

    table = Table.grid(padding=(0, 2))
    for name, done, total in lines:
        rate = done / seconds
        left = f"{timedelta(seconds=round((total - done) / rate))} left" if done else ""
        bar = ProgressBar(total, done, width=24) if bars else ""
        table.add_row(name, bar, f"{done:,.0f}/{total:,}", f"{rate:,.{0 if rate > 99 else 1}f} rows/s", left)
    return table
