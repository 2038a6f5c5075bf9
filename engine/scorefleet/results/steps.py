"""The training run and the step that a checkpoint's name gives."""

import re

_NUMBER = r"(\d+)(k(?![a-z]))?"
# The first that matches decides, so `epoch=2-step=500` is step 500.
_PATTERNS = [rf"(?:steps?|checkpoint|ckpt|iter(?:ation)?s?)[\W_]?{_NUMBER}", rf"epochs?[\W_]?{_NUMBER}"]
_PATTERNS.append(rf"(?<![^\W_]){_NUMBER}(?![^\W_])")


def run_and_step(system: str) -> tuple[str, int | None]:
    """`lr3/step-500` is step 500 of the run `lr3/step-`."""
    for pattern in _PATTERNS:
        if found := list(re.finditer(pattern, system, re.IGNORECASE | re.ASCII)):
            last = found[-1]
            # Numbers after the step, and epochs before it, change from one checkpoint to the next.
            before = re.sub(r"(?i)(epochs?[\W_]?)\d+", r"\1", system[: last.start(1)])
            return before + re.sub(r"[\d.]*\d", "", system[last.end() :]), int(last[1]) * (1000 if last[2] else 1)
    return system, None


def order(system: str) -> tuple[bool, str, int, str]:
    run, step = run_and_step(system)
    return step is None, run, step or 0, system
