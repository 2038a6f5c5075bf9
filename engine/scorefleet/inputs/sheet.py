"""What every reader gives: named columns, a batch at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pyarrow as pa

Cells: TypeAlias = pa.Array | Sequence[Any]
BARE = "\0text"
"""The name of a column that has none, such as the lines of a text file."""


@dataclass(frozen=True)
class Sheet:
    names: list[str]
    batches: Callable[[list[str]], Iterable[Sequence[Cells]]]
    """Reads the columns with these names, in this order."""
    metadata: dict[str, str] = field(default_factory=dict)


def bare(batches: Iterable[Cells]) -> Sheet:
    return Sheet([BARE], lambda _: ([cells] for cells in batches))
