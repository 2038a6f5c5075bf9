"""How files are read and joined. This module stays light: `--help` imports it."""

from dataclasses import dataclass
from typing import Any

from scorefleet.errors import InputError
from scorefleet.options import option

_CHOICES = {
    "section": ("findings", "impression", "both"),
    "unmatched": ("refuse", "shared", "empty"),
    "input_format": ("text", "csv", "tsv", "jsonl", "json", "parquet", "arrow"),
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
        None, "The column that rows are joined on. Give two names if the files differ.", "NAME[,NAME]"
    )
    by_position: bool = option(False, "Join rows in file order, whatever ids they have.")
    unmatched: str = option(
        "refuse",
        "For ids on one side only. shared: score the ids that every file has. empty: a missing prediction is empty.",
        "|".join(_CHOICES["unmatched"]),
    )
    drop_unreferenced: bool = option(False, "Leave out the rows that have no reference, in place of refusing them.")
    prediction_column: str | None = option(None, "The column of predictions.", "NAME")
    reference_column: str | None = option(None, "The column, or columns, of references.", "NAME[,NAME...]")
    source_column: str | None = option(None, "The column of sources.", "NAME")
    section: str | None = option(None, "The report sections to score.", "|".join(_CHOICES["section"]))
    split: str | None = option(None, "Read only this split of the files that have splits.", "NAME")
    input_format: str | None = option(
        None,
        "The format of standard input and of files with an unknown suffix. By default, text.",
        "|".join(_CHOICES["input_format"]),
    )
    encoding: str = option("utf-8", "The encoding of text files.", "NAME")
    delimiter: str | None = option(None, "What separates CSV fields. By default, what the header uses.", "CHARACTER")
    literal_quotes: bool = option(False, "In CSV and TSV files, quotation marks are ordinary characters.")
    plain_lines: bool = option(
        False, "A file without a known header holds a text a row, even if it looks like a table."
    )

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices and (value is not None or name == "unmatched"):
                raise InputError(f"{flag(name)} is one of {', '.join(choices)}, not {value!r}.")
        if self.by_position and self.unmatched != "refuse":
            raise InputError("--unmatched needs ids, and --by-position ignores them. Leave one of the two out.")
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if (mark := self.delimiter) is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise InputError("--delimiter is one ASCII character, such as ';', or the word tab.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is unknown. Use a name like cp1252 or utf-16.") from None

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {name: value for name, value in vars(self).items() if value != getattr(ReadOptions, name)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
