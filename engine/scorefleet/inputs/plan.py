"""All that is decided about one input, as plain data. Reading follows a plan, and guesses nothing."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeAlias

UNNAMED = "(unnamed)"
"""The name of a column that has none, such as the lines of a text file."""

Column: TypeAlias = tuple[str, ...]
"""A column's name, and then the steps of a path into its cells, if there is one."""

Layout: TypeAlias = dict[str, Any]
"""How the rows lie in a file, in its reader's terms: a CSV file's delimiter and header line, say."""


class Partition(NamedTuple):
    """Whole rows that can be read without the others."""

    part: str
    """A file's name within its folder. Empty where the input is one file."""
    start: int
    stop: int
    """Bytes of the text as UTF-8, or Parquet's row groups. Other formats are one partition a part."""


@dataclass(frozen=True)
class Plan:
    """It goes into run directories, so it holds no text of the input but the names of the columns in use."""

    path: str | None
    """None for what cannot be opened again: memory, standard input or a pipe."""
    format: str
    encoding: str
    layout: Layout
    columns: dict[str, list[Column]]
    """By role: prediction, reference, source, id, split, system, or extra for one that `compare` groups by."""
    only: dict[str, str] = field(default_factory=dict)
    """The value that a row needs in the column of a role, to be read: its split, or its system."""
    keeps_blank_reference: bool = False
    """Whether a row's only reference counts even if it is blank."""
    several_references: bool = False
    """Whether the first `*` of a path to references parts them, in place of joining them."""
    partitions: tuple[Partition, ...] = ()

    @property
    def wanted(self) -> list[str]:
        """The names of the columns to read."""
        return list(dict.fromkeys(column[0] for columns in self.columns.values() for column in columns))

    def to_json(self) -> dict[str, Any]:
        columns = {role: list(map(list, columns)) for role, columns in self.columns.items()}
        return vars(self) | {"columns": columns, "partitions": list(map(list, self.partitions))}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        columns = {role: list(map(tuple, columns)) for role, columns in saved["columns"].items()}
        partitions = tuple(Partition(*partition) for partition in saved["partitions"])
        return replace(cls(**saved), columns=columns, partitions=partitions)
