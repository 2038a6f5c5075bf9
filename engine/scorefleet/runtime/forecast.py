"""Says how long a judge is likely to take: roughly at the start, and again once its pace is known."""

import logging
import time

from scorefleet.metrics.judges.base import Judge
from scorefleet.runtime.cores import cores

LONG_SECONDS = 60.0
FIRST_LOOK_SECONDS = 5.0
_FIRST_LOOK_PAIRS = 16
_MANY_PAIRS = 500
_NOTABLE_CHANGE = 1.5

# Orders of magnitude for the first guess alone. A token costs two operations a weight, and a weight is two bytes.
_OPERATIONS_A_SECOND = {"cuda": 5e13, "mps": 1e12}
_OPERATIONS_A_CORE_SECOND = 5e10
_CHARACTERS_A_TOKEN = 4

log = logging.getLogger(__name__)


class Forecast:
    def __init__(self, judge: Judge, pairs: int, device_type: str | None, is_kept: bool) -> None:
        self._name = judge.name
        self._pairs = pairs
        self._began = time.monotonic()
        self._foretold: float | None = None
        self._advice = "" if is_kept else " Without -o RUN_DIR, an interruption loses them all."
        if device_type and (seconds := pairs * _guessed_seconds(judge, device_type)) > LONG_SECONDS:
            place = "machine's CPU" if device_type == "cpu" else "GPU"
            self._say(
                f"{pairs:,} pairs to judge. By the model's size, that is about {_in_words(seconds)} on one {place}"
            )
        elif not device_type and pairs >= _MANY_PAIRS:
            self._say(f"{pairs:,} pairs to judge. The first answers will tell how long that takes")

    def update(self, done: int) -> None:
        seconds = time.monotonic() - self._began
        if done < _FIRST_LOOK_PAIRS or seconds < FIRST_LOOK_SECONDS:
            return
        total = seconds * self._pairs / done
        is_news = not self._foretold or max(total / self._foretold, self._foretold / total) > _NOTABLE_CHANGE
        if is_news and total - seconds > LONG_SECONDS:
            self._foretold = total
            left = self._pairs - done
            self._say(f"at this pace, the {left:,} pairs that are left will take about {_in_words(total - seconds)}")

    def _say(self, words: str) -> None:
        log.warning("%s: %s.%s", self._name, words, self._advice)
        self._advice = ""


def _guessed_seconds(judge: Judge, device_type: str) -> float:
    (files,) = judge.files
    weight_bytes = sum((files.folder / name).stat().st_size for name in files.names)
    characters = sum(len(message["content"]) for message in judge.messages("", ""))
    tokens = characters / _CHARACTERS_A_TOKEN + judge.usual_answer
    return tokens * weight_bytes / _OPERATIONS_A_SECOND.get(device_type, cores() * _OPERATIONS_A_CORE_SECOND)


def _in_words(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"
