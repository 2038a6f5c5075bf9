"""How files are read and joined. This module stays light: `--help` imports it."""

from dataclasses import dataclass

from scorefleet.options import option


@dataclass(frozen=True)
class Location:
    """A file as the user named it. A `Path` would fold the two slashes of a URL into one."""

    name: str

    def __fspath__(self) -> str:
        return self.name


@dataclass(frozen=True)
class ReadOptions:
    id_column: str | None = option(None, "The column that rows are joined on.", "NAME")
    by_position: bool = option(False, "Join rows in file order, whatever ids they have.")
