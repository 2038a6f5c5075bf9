"""What the reader of every format does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from scorefleet.inputs.blocks import Text, line_ends
from scorefleet.inputs.files import Handle
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.plan import Layout

Cells: TypeAlias = pa.Array | Sequence[Any]
Batch: TypeAlias = Sequence[Cells]


class Counted(NamedTuple):
    """A partition of one file, and how many rows it has."""

    start: int
    stop: int
    rows: int


def runs(sizes: Sequence[int], fewest_rows: int) -> Iterator[Counted]:
    """Joins row groups of these sizes into partitions. Only the last can have fewer rows."""
    start = rows = 0
    for stop, size in enumerate(sizes, 1):
        rows += size
        if rows >= fewest_rows or stop == len(sizes):
            yield Counted(start, stop, rows)
            start = stop
            rows = 0


class Reader(ABC):
    """One file, or one object in memory. Only `find_layout` decides anything: the rest follows `layout`."""

    layout: Layout
    handle: Handle | None = None
    batch_rows: int | None = None
    """The size of a batch, in place of the usual one, where a partition can be huge."""
    use_threads = True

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

    def may_have(self, rows: int) -> bool:
        """False spares counting the rows, where that is slow."""
        return True

    def counted(self) -> list[Counted]:
        """For a file that is read in place. The smaller they are, the less is lost by starting within one."""
        column = self.names()[:1]
        return [
            Counted(start, stop, sum(len(batch[0]) for batch in self.batches(column, start, stop)))
            for start, stop in self.partitions()
        ]

    @property
    def fingerprint(self) -> str:
        """Tells the file from another of its name. Empty unless the file is read in place."""
        return self.handle.stamp if self.handle else ""

    def check_unchanged(self) -> None:
        if self.handle:
            self.handle.check()

    def close(self) -> None:
        """Lets go of a file that is read in place, until its cells are asked for."""
        if self.handle:
            self.handle.close()

    def may_hold_text(self, column: str) -> bool:
        return True

    def metadata(self) -> dict[str, str]:
        return {}


class TextReader(Reader):
    def __init__(self, text: Text) -> None:
        super().__init__(text.name)
        self._text = text
        self.handle = text.handle

    def partitions(self) -> list[tuple[int, int]]:
        return self._text.partitions

    def may_have(self, rows: int) -> bool:
        lines = accumulate(1 + line_ends(self._text.block(*span)) for span in self.partitions())
        return any(so_far >= rows for so_far in lines)

    def close(self) -> None:
        self._text.close()
