"""A job file's name for a checkpoint: what its glob's wildcards matched, which is the same in every test set."""

import re
from fnmatch import fnmatchcase

from scorefleet.inputs.paths import parse_name

_WILDCARD = re.compile(r"\*|\?|\[!?.[^\]]*\]")
_STEP_WORDS = r"steps?|checkpoint|ckpt|iter(?:ation)?s?"
_WORD_BEFORE = re.compile(rf"(?<![a-z])(?:{_STEP_WORDS}|ep(?:ochs?)?|seed|fold)[-_=. ]?$", re.IGNORECASE)


def match(parts: list[str], pattern: list[str]) -> list[str] | None:
    """For each part of a path, the part of the glob that it matches. None if the path does not match."""
    if pattern[:1] == ["**"]:
        for skipped in range(len(parts) + 1):
            rest = match(parts[skipped:], pattern[1:])
            if rest is not None:
                return ["**"] * skipped + rest
        return None
    if not (parts and pattern):
        return [] if parts == pattern else None
    rest = match(parts[1:], pattern[1:]) if fnmatchcase(parts[0], pattern[0]) else None
    return None if rest is None else [pattern[0], *rest]


def matched_name(path: str, pattern: list[str]) -> str:
    """`outputs/*/val_*.jsonl` makes `base/200` of `outputs/base/val_200.jsonl`. No suffix is part of a name."""
    parts = path.split("/")
    keeps_words = _needs_words(pattern)
    globs = match(parts, [*pattern, "**"]) or []
    ends = [*map(len, parts[:-1]), len(parse_name(parts[-1]).stem)]
    pieces = []
    for part, glob, end in zip(parts, globs, ends, strict=True):
        fixed = _WILDCARD.split(glob)
        if len(fixed) > 1:
            before = _WORD_BEFORE.sub("", fixed[0]) if keeps_words else fixed[0]
            pieces.append(part[len(before) : min(end, len(part) - len(fixed[-1]))])
    return "/".join(filter(None, pieces)) or parse_name(path).stem


def _needs_words(pattern: list[str]) -> bool:
    """A name's last bare number is read as its step. Where that would be wrong, `seed_`, `step-` and the like stay."""
    starts = [_WILDCARD.split(glob)[0] for glob in pattern if _WILDCARD.search(glob)]
    words = [found[0] if (found := _WORD_BEFORE.search(start)) else "" for start in starts]
    return any(words[:-1]) or any(word and not re.match(_STEP_WORDS, word, re.IGNORECASE) for word in words)
