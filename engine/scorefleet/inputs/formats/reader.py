"""What the reader of every format does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import pyarrow as pa

from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.plan import Layout

Cells: TypeAlias = pa.Array | Sequence[Any]
Batch: TypeAlias = Sequence[Cells]


class Reader(ABC):
    """One file, or one object in memory. Only `find_layout` decides anything: the rest follows `layout`."""

    layout: Layout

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

    def may_hold_text(self, column: str) -> bool:
        return True

    def metadata(self) -> dict[str, str]:
        return {}
