"""Aligned rows, ready to score."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.hashing import digest


@dataclass(frozen=True)
class Corpus:
    """Columns of equal length, in the references' order, without nulls."""

    references: pa.LargeListArray
    """One or more texts a row."""
    systems: dict[str, pa.LargeStringArray]
    ids: pa.LargeStringArray | None = None
    """None where no input had ids."""
    sources: pa.LargeStringArray | None = None
    origins: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each system, the files and options that give its rows again, as the manifest records them."""
    metadata: dict[str, str] = field(default_factory=dict)
    """The key-value metadata of the references' Parquet or Arrow file."""
    cleaning: tuple[str, ...] = ()
    """The steps that the texts have been through."""
    row_numbers: np.ndarray | None = None
    """Where there are no ids and rows were left out: each row's number in its file, from 1."""
    given_names: frozenset[str] = frozenset()
    """The systems that the user named, and that keep their names in a run directory."""
    has_references: bool = True
    """False where none were given, for metrics that read none. Each row then has one empty reference."""

    def __len__(self) -> int:
        return len(self.references)

    @cached_property
    def references_digest(self) -> str:
        return digest(self.references)
