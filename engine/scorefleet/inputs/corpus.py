"""Aligned rows, ready to score."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.hashing import column_hash, digest, whole_hash

REFERENCES = "references"
IDS = "ids"
SOURCES = "sources"


def predictions_of(system: str) -> str:
    """The name of a system's column, beside REFERENCES, IDS and SOURCES."""
    return f"predictions of {system}"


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
    hashed_whole: bool = False
    """Whether even long columns are hashed whole, to match the scores that format 1 left in a run directory."""

    def __len__(self) -> int:
        return len(self.references)

    @cached_property
    def columns(self) -> dict[str, pa.Array]:
        """Those that it has, by name."""
        shared = {REFERENCES: self.references, IDS: self.ids, SOURCES: self.sources}
        predictions = {predictions_of(system): texts for system, texts in self.systems.items()}
        return {name: column for name, column in shared.items() if column is not None} | predictions

    def hash_of(self, column: str) -> str:
        return (whole_hash if self.hashed_whole else column_hash)(self.columns[column])

    def hash_of_shard(self, column: str, shard: range) -> str:
        return whole_hash(self.columns[column][shard.start : shard.stop])

    @cached_property
    def references_digest(self) -> str:
        return digest(self.hash_of(REFERENCES))
