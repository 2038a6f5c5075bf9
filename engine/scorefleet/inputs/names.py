"""The column names that are known, and which names and ids a message may show."""

import re
from collections.abc import Iterable
from functools import lru_cache

from scorefleet.inputs.options import ReadOptions

_OUTPUT = "pred|(model)?prediction|hypo?|hypothes[ie]s|candidate|generated|generation|(model)?output|mt"
_GENERATED = "(pred|predicted|gen|generated|model|candidate|output)(report|text|caption|summary)"
_TRUE = "(ref|reference|gt|groundtruth|gold|target|true)(report|text|caption|summary)?"
_KINDS = {
    "id": "u?id|(study|dicom|image|img|report|case|exam|sample|example|segment|seg)u?id",
    "prediction": f"({_OUTPUT}|{_GENERATED})s?",
    "reference": f"{_TRUE}s?",
    "numbered reference": r"ref(erence)?(\d+|[a-d])",
    "source": "(source|src)(text)?s?",
    "text": "(report|text|caption|reporttext)s?|summary|translation",
    "findings": "(section)?findings?",
    "impression": "(section)?impressions?",
    "split": "split",
}
_KIND = re.compile("|".join(f"({re.sub(r'[(]', '(?:', pattern)})" for pattern in _KINDS.values()))


def plain(name: str) -> str:
    """`Study ID`, `study_id` and `studyId` are one name."""
    return re.sub(r"[\s_\ufeff-]", "", name).casefold()


@lru_cache(maxsize=1024)
def kind_of(name: str) -> str | None:
    found = _KIND.fullmatch(plain(name))
    return list(_KINDS)[found.lastindex - 1] if found and found.lastindex else None


def matching(names: Iterable[str], wanted: str | None) -> list[str]:
    """The columns that an option names. It may list several, and an exact name comes before a near one."""
    names = list(names)
    if wanted is None or wanted in names:
        return [name for name in names if name == wanted]
    if "," in wanted:
        return [name for part in wanted.split(",") for name in matching(names, part)]
    return [name for name in names if plain(name) == plain(wanted)]


def is_known(name: str, options: ReadOptions) -> bool:
    named = (options.id_column, options.prediction_column, options.reference_column, options.source_column)
    return bool(kind_of(name)) or any(matching([name], wanted) for wanted in named)


def listed(names: Iterable[str]) -> str:
    """Where a file has no header its "names" are report text, so only those that look like names are shown."""
    names = list(names)
    shown = [name for name in names if kind_of(name) or re.fullmatch(r"[\w-]{1,40}", name, re.ASCII)][:20]
    return ", ".join([*shown, f"{len(names) - len(shown)} not shown"] if len(shown) < len(names) else shown)


def shown_id(value: str) -> str | None:
    """An id is shown only if it cannot be a short report: it has no space, and a digit unless it is tiny."""
    return repr(value) if re.fullmatch(r"[!-~]{1,2}|(?=.*[\d_])[!-~]{1,128}", value) else None
