"""The training run and the step that a checkpoint's name gives."""

import re

from scorefleet.inputs.paths import by_numbers

_STEP = r"(?P<number>\d{1,3}(?:_\d{3})+(?!\d)|\d+)(?P<thousands>k(?![a-z]))?"
_EPOCH = r"(?<![a-z])ep(?:ochs?)?[-_=. ]?"
# The first that matches decides, so `epoch=2-step=500` is step 500.
_PATTERNS = [
    rf"(?:steps?|checkpoint|ckpt|iter(?:ation)?s?)[-_=. ]?{_STEP}",
    rf"{_STEP}[-_ ]?(?=step|iter)",
    rf"{_EPOCH}(?P<number>\d+(?:\.\d+)?)(?P<thousands>)",
    rf"(?:(?<![^\W_])|(?<=pred)|(?<=preds)|(?<=hyp)|(?<=hyps)){_STEP}(?![^\W_])",
]
# What changes from one checkpoint of a run to the next, besides the step: its epoch, and a loss or a score.
_CHANGING = rf"{_EPOCH}[\d.]*\d|(?:loss|acc|bleu|rouge|cider|score|f1|val)[a-z_]*[-_=]?[\d.]*\d"
# Numbers that tell runs apart.
_NO_STEP = r"(?<![a-z])(?:seed|fold)[-_=. ]?\d+"


def run_and_step(system: str) -> tuple[str, float | None]:
    """`lr3/step-500` is step 500 of the run `lr3/step-`."""
    masked = re.sub(_NO_STEP, lambda found: "#" * len(found[0]), system, flags=re.IGNORECASE)
    for pattern in _PATTERNS:
        found = list(re.finditer(pattern, masked, re.IGNORECASE | re.ASCII))
        if found:
            last = found[-1]
            rest = system[: last.start("number")], system[last.end() :]
            run = "".join(re.sub(_CHANGING, "", part, flags=re.IGNORECASE) for part in rest)
            return run, float(last["number"]) * (1000 if last["thousands"] else 1)
    return system, None


def order(system: str) -> tuple[bool, str, float, str]:
    run, step = run_and_step(system)
    return step is None, by_numbers(run), step or 0, system
