"""How files are read and joined. This module stays light: `--help` imports it."""

import os
from dataclasses import dataclass
from typing import Any

from scorefleet.errors import InputError
from scorefleet.options import option

_COLUMNS = ("id_column", "prediction_column", "reference_column", "source_column", "system_column")
_CHOICES = {
    "section": ("findings", "impression", "both"),
    "unmatched": ("refuse", "shared", "empty"),
    "input_format": ("text", "csv", "tsv", "jsonl", "json", "parquet", "arrow", "excel"),
}


@dataclass(frozen=True)
class Location:
    """A file as the user named it. A `Path` would fold the two slashes of a URL into one."""

    name: str

    def __fspath__(self) -> str:
        return self.name


@dataclass(frozen=True)
class ReadOptions:
    id_column: str | None = option(
        None, "The column that rows are joined on. Give two names if the files differ.", "COLUMN[,COLUMN]"
    )
    by_position: bool = option(False, "Join rows in file order, whatever ids they have.")
    unmatched: str = option(
        "refuse",
        "For ids on one side only. shared: score the ids that every file has. empty: a missing prediction is empty.",
        "|".join(_CHOICES["unmatched"]),
    )
    drop_unreferenced: bool = option(False, "Leave out the rows that have no reference, in place of refusing them.")
    prediction_column: str | None = option(
        None, "The column of predictions: a name, a number from 1, or a dotted path, where * joins sentences.", "COLUMN"
    )
    reference_column: str | None = option(None, "The column, or columns, of references.", "COLUMN[,COLUMN...]")
    source_column: str | None = option(None, "The column of sources.", "COLUMN")
    system_column: str | None = option(None, "The column that says which system wrote each prediction.", "COLUMN")
    several_references: bool = option(
        False, "Each tab-separated field of a line of references, and each item of a list, is one reference."
    )
    section: str | None = option(None, "The report sections to score.", "|".join(_CHOICES["section"]))
    split: str | None = option(None, "Read only this split of the files that have splits.", "NAME")
    sheet: str | None = option(None, "The sheet of a workbook that has several.", "NAME[,NAME]")
    input_format: str | None = option(
        None,
        "The format of standard input and of files with an unknown suffix. By default, text.",
        "|".join(_CHOICES["input_format"]),
    )
    encoding: str = option("utf-8", "The encoding of text files.", "NAME")
    delimiter: str | None = option(None, "What separates CSV fields. By default, what the header uses.", "CHARACTER")
    literal_quotes: bool = option(False, "In CSV and TSV files, quotation marks are ordinary characters.")
    plain_lines: bool = option(False, "A file without a known header has none, even if it looks like a table.")
    metadata: str | None = option(
        None, "A table by id, whose columns `compare` and `report` can then take for --by and --group.", "FILE"
    )

    def __post_init__(self) -> None:
        if self.metadata is not None:
            if not isinstance(self.metadata, str | os.PathLike):
                raise InputError("metadata is read again later, so it must be the path of a file.")
            object.__setattr__(self, "metadata", os.fspath(self.metadata))
        for name in _COLUMNS:
            if isinstance(getattr(self, name), int):
                object.__setattr__(self, name, str(getattr(self, name)))
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value not in choices and (value is not None or name == "unmatched"):
                raise InputError(f"{flag(name)} is one of {', '.join(choices)}, not {value!r}.")
        if self.by_position and self.unmatched != "refuse":
            raise InputError("--unmatched needs ids, and --by-position ignores them. Leave one of the two out.")
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise InputError("--delimiter is one ASCII character, such as ';', or the word tab.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is unknown. Use a name like cp1252 or utf-16.") from None

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {name: value for name, value in vars(self).items() if value != _DEFAULTS[name]}


_DEFAULTS = vars(ReadOptions())


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
