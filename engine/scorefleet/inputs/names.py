"""The column names that are known, and which names and ids a message may show."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.plan import UNNAMED, Column

SECTIONS = ("findings", "impression")

_OUTPUT = "pred|predict(ed)?|(model)?prediction|hypo?|hypothes[ie]s|candidate|generated|generation|(model)?output|mt"
_GENERATED = "(pred|predicted|gen|generated|model|candidate|output)(report|text|caption|summary)|filteredresp"
_TRUE = "(ref|reference|gt|groundtruth|gold|target|true)(report|text|caption|summary)?"
_KINDS = {
    "id": "u?id|(study|dicom|image|img|report|case|exam|sample|example|segment|seg)u?id",
    "prediction": f"({_OUTPUT}|{_GENERATED})s?",
    "reference": f"{_TRUE}s?",
    "numbered reference": r"ref(erence)?(\d+|[a-d])",
    "source": "(source|src)(text)?s?",
    "text": "(report|text|caption|reporttext)s?|summary|translation",
    "findings": "(section|report)?findings?",
    "impression": "(section|report)?impressions?",
    "split": "split",
}
_GIVEN_TO_MODEL = "prompt|instruction|question|query|input|context|message|conversation|article|document|doc|title"
_ABOUT_STUDY = "indication|comparison|history|technique|exam|examination|procedure|mesh|problem|tag|manufacturer"
_HINTS = {
    "id": "(question|doc|custom)id",
    "prediction": "(model)?(response|completion)s?",
    "reference": "labels?",
    "context": (
        f"(system|user|clinical)?({_GIVEN_TO_MODEL}|{_ABOUT_STUDY})s?|(study|series)description|(prior|previous).+"
        "|images?|.*(path|url|filename)s?|meta(data)?|arguments|error|reasoning(content)?"
    ),
}


def plain(name: str) -> str:
    """`Study ID`, `study_id` and `studyId` are one name."""
    return re.sub(r"[\s_\ufeff-]", "", name).casefold()


def _first_match(patterns: dict[str, str], name: str) -> str | None:
    name = plain(name)
    return next((kind for kind, pattern in patterns.items() if re.fullmatch(pattern, name)), None)


@lru_cache(maxsize=1024)
def kind_of(name: str) -> str | None:
    """What a column of this name holds. `text` and the sections could be of either side."""
    return _first_match(_KINDS, name)


@lru_cache(maxsize=1024)
def hint_of(name: str) -> str | None:
    """What a column of this name often holds: a `label` may be a reference, or a class. `context` is never scored."""
    return _first_match(_HINTS, name)


def matching(names: Iterable[str], wanted: str | None) -> list[str]:
    """The columns that an option names. It may list several, and an exact name comes before a near one."""
    names = list(names)
    if wanted is None or wanted in names:
        return [name for name in names if name == wanted]
    if "," in wanted:
        return [name for part in wanted.split(",") for name in matching(names, part)]
    return [name for name in names if plain(name) == plain(wanted)]


def column_number(wanted: str, width: int) -> int | None:
    return int(wanted) if re.fullmatch(r"[1-9][0-9]{0,5}", wanted) and int(wanted) <= width else None


def columns_named(names: Sequence[str], wanted: str) -> list[Column]:
    """The columns that one name, number or dotted path stands for, in that order of preference."""
    found = matching(names, wanted)
    if found:
        return [(name,) for name in found]
    steps = wanted.split(".")
    if UNNAMED in names and steps[0] == "*":
        return [(UNNAMED, *steps)]
    number = column_number(wanted, len(names))
    if number and UNNAMED not in names:
        return [(name,) for name in names if name == names[number - 1]]
    for length in range(len(steps) - 1, 0, -1):
        found = matching(names, ".".join(steps[:length]))
        if found:
            return [(name, *steps[length:]) for name in found]
    return []


def named_columns(options: ReadOptions) -> list[str]:
    """All that the options name, each whole and as the items of a list."""
    roles = ("id", "prediction", "reference", "source", "system")
    given = filter(None, (getattr(options, f"{role}_column") for role in roles))
    return list(dict.fromkeys(part for wanted in given for part in (wanted, *wanted.split(","))))


def is_known(name: str, options: ReadOptions) -> bool:
    if kind_of(name) or hint_of(name) not in (None, "context"):
        return True
    return any(plain(name) in (plain(wanted), plain(wanted.partition(".")[0])) for wanted in named_columns(options))


def is_safe_to_show(name: str) -> bool:
    """Where a file has no header its "names" are report text, so only those that look like names are shown."""
    return bool(kind_of(name) or re.fullmatch(r"[\w-]{1,40}( [\w-]{1,20})?", name, re.ASCII))


def listed(names: Iterable[str]) -> str:
    names = list(names)
    shown = [name for name in names if is_safe_to_show(name)][:20]
    if len(shown) < len(names):
        shown.append(f"{len(names) - len(shown)} not shown")
    return ", ".join(shown)


def spelled(column: Column) -> str:
    """As an option names it."""
    return ".".join(column[1:] if column[0] == UNNAMED else column)


def shown_id(value: str) -> str | None:
    """An id is shown only if it cannot be a short report: it has no space, and a digit unless it is tiny."""
    return repr(value) if re.fullmatch(r"[!-~]{1,2}|(?=.*[\d_])[!-~]{1,128}", value) else None
