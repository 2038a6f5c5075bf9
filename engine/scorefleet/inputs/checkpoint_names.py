"""The training run and the step that a checkpoint's name gives."""

import re
from collections.abc import Collection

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
_STEP_WORD = r"(?<![a-z])(?:(?:global[-_]?)?steps?|checkpoints?|ckpts?|iter(?:ation)?s?|ep(?:ochs?)?)(?![a-z])[-_=. ]*"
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


def run_names(runs: Collection[str]) -> dict[str, str]:
    """Each run of `run_and_step` as people would call it: `base/checkpoint-/val_preds` is `base`."""
    parts = {run: _parts_around_step(run) for run in runs}
    for with_rest in (False, True):
        paths = [before + (after if with_rest else []) for before, after in parts.values()]
        while len(paths) > 1 and all(len(path) > 1 and path[0] == paths[0][0] for path in paths):
            paths = [path[1:] for path in paths]
        names = ["/".join(path) or "checkpoints" for path in paths]
        if len(set(names)) == len(names):
            return dict(zip(runs, names, strict=True))
    return {run: run for run in runs}


def _parts_around_step(run: str) -> tuple[list[str], list[str]]:
    """Its folders and file up to the one that had the step, less the word for a step, and those after."""
    parts = run.split("/")
    bare = [re.sub(_STEP_WORD, "", part, flags=re.IGNORECASE).strip("-_=. ") for part in parts]
    changed = [place for place, part in enumerate(parts) if bare[place] != part or not part]
    end = changed[-1] + 1 if changed else len(parts)
    return list(filter(None, bare[:end])), list(filter(None, bare[end:]))


def order(system: str) -> tuple[bool, str, float, str]:
    run, step = run_and_step(system)
    return step is None, by_numbers(run), step or 0, system
