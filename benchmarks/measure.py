"""Timing, and the records that it makes."""

import gc
import os
import re
import select
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

_CACHE = type(lru_cache(len))


@dataclass
class Record:
    """A speed beside its peer's, or any other figure beside its target."""

    case: str
    value: float
    unit: str = "pairs/s"
    peer: str | None = None
    peer_value: float | None = None
    at_least: float | None = None
    """A target for the ratio where there is a peer, and else for the value."""
    at_most: float | None = None
    peak_mb: float | None = None
    commit: str | None = None

    @property
    def ratio(self):
        """Above 1 where we are ahead."""
        if self.peer:
            return self.value / self.peer_value if self.unit.endswith("/s") else self.peer_value / self.value

    @property
    def met(self):
        judged = self.ratio if self.peer else self.value
        return (self.at_least is None or judged >= self.at_least) and (self.at_most is None or judged <= self.at_most)

    def __str__(self):
        def figure(value):
            return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"

        line = f"{self.case:<58} {figure(self.value):>10} {self.unit:<8}"
        if self.peer:
            line += f" {figure(self.ratio):>6}x {self.peer} ({figure(self.peer_value)})"
        if self.peak_mb:
            line += f"  {self.peak_mb:,.0f} MB"
        for words, target in (("at least", self.at_least), ("at most", self.at_most)):
            if target is not None:
                line += f"  [{words} {target:g}: {'met' if self.met else 'MISSED'}]"
        return line


def timed(work):
    """The seconds that `work` takes, and its result."""
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def median_seconds(work, repeats=3):
    return sorted(timed(work)[0] for _ in range(repeats))[repeats // 2]


def first_sight(work, seconds):
    """The median time of `work` in about `seconds` of repeats.

    Before each, bounded caches are emptied, ours and the peers' alike, so that nothing remembers a word or a text.
    """
    caches = [each for each in gc.get_objects() if type(each) is _CACHE and each.cache_parameters()["maxsize"]]
    taken = []
    while not taken or (sum(taken) < seconds and len(taken) < 21):
        for cache in caches:
            cache.cache_clear()
        taken.append(timed(work)[0])
    return statistics.median(taken)


def _megabytes(field, process="self"):
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1000 if found else 0


def with_peak(work):
    """The seconds that `work` takes, and how far it raises this process's resident memory, in MB."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _megabytes("VmRSS")
    return timed(work)[0], max(0, _megabytes("VmHWM") - before)


def rate_within(work, rows, seconds, first=8):
    """Times `work(slice)` on about `seconds` of rows. Returns rows a second, the slice and the result.

    The rows are sized by trials on other rows, from the far end, which also warm it up.
    """
    used, count = 0, min(first, rows)
    while True:
        taken, _ = timed(lambda: work(slice(rows - used - count, rows - used)))
        if (used and taken > seconds / 20) or used + 5 * count > rows:
            break
        used, count = used + count, count * (1 if taken > seconds / 20 else 4)
    chosen = slice(0, max(1, min(rows, int(seconds * count / taken))))
    taken, result = timed(lambda: work(chosen))
    return chosen.stop / taken, chosen, result


def command(*arguments, module=("-m", "scorefleet"), python=sys.executable, **variables):
    """Runs a command. Returns its seconds, its peak of anonymous memory in MB, and its output."""
    line, peak = [python, *map(str, [*module, *arguments])], 0
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        began = time.perf_counter()
        process = subprocess.Popen(line, stdout=out, stderr=err, env=os.environ | variables)
        ended = os.pidfd_open(process.pid)
        while not select.select([ended], [], [], 0.02)[0]:
            peak = max(peak, _megabytes("RssAnon", process.pid))
        seconds = time.perf_counter() - began
        os.close(ended)
        out.seek(0), err.seek(0)
        if process.wait():
            raise RuntimeError(f"{' '.join(line)} failed: {err.read()[-2000:]}")
        return seconds, peak, out.read()


def median_command(*arguments, repeats=5, **options):
    """As `command`, for the run in the middle, after one to warm the caches."""
    return sorted([command(*arguments, **options) for _ in range(repeats + 1)][1:])[repeats // 2]
