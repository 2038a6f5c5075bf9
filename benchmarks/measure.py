"""Timing, and the records that it makes."""

import time
from dataclasses import dataclass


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


def rate_within(work, rows, seconds, first=8):
    """Times `work(slice)` on about `seconds` of rows. Returns rows a second, the slice and the result.

    The rows are sized by trials on other rows, from the far end, which also warm it up.
    """
    used, count = 0, min(first, rows)
    while True:
        taken, _ = timed(lambda: work(slice(rows - used - count, rows - used)))  # noqa: B023
        if (used and taken > seconds / 20) or used + 5 * count > rows:
            break
        used, count = used + count, count * (1 if taken > seconds / 20 else 4)
    chosen = slice(0, max(1, min(rows, int(seconds * count / taken))))
    taken, result = timed(lambda: work(chosen))
    return chosen.stop / taken, chosen, result
