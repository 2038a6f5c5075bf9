"""What the reader of every format does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.plan import Layout

Cells: TypeAlias = pa.Array | Sequence[Any]
Batch: TypeAlias = Sequence[Cells]


class Counted(NamedTuple):
    """A partition of one file, and how many rows it has."""

    start: int
    stop: int
    rows: int
    fingerprint: str


def runs(sizes: Sequence[int], fewest_rows: int) -> Iterator[tuple[int, int, int]]:
    """Joins blocks of these many rows into runs: the start, the stop and the rows of each."""
    start = rows = 0
    for stop, size in enumerate(sizes, 1):
        rows += size
        if rows >= fewest_rows or stop == len(sizes):
            yield start, stop, rows
            start = stop
            rows = 0


class Reader(ABC):
    """One file, or one object in memory. Only `find_layout` decides anything: the rest follows `layout`."""

    layout: Layout
    fingerprint = ""
    """Tells the file from another of its name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def find_layout(self, options: ReadOptions, roles: Sequence[str]) -> Layout:
        """`roles` are what the file is read for. With none, it is a table whose header need have no known name."""
        return {}

    @abstractmethod
    def names(self) -> list[str]:
        """The columns that any row has."""

    def partitions(self) -> list[tuple[int, int]]:
        return [(0, 1)]

    @abstractmethod
    def batches(self, wanted: list[str], start: int, stop: int) -> Iterable[Batch]:
        """These columns of one partition. A column that is not there is all nulls."""

    def counted(self) -> list[Counted]:
        """For a format that is read in place: partitions that are quick to start within."""
        raise NotImplementedError

    def small_batches(self, wanted: list[str], start: int, stop: int, size: int) -> Iterable[Batch]:
        """As `batches`, in this thread alone, and of about `size` rows where a partition can be huge."""
        return self.batches(wanted, start, stop)

    def close(self) -> None:  # noqa: B027
        """Lets go of the file, until its cells are asked for."""

    def may_hold_text(self, column: str) -> bool:
        return True

    def metadata(self) -> dict[str, str]:
        return {}
