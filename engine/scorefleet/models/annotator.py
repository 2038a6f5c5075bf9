"""What a model makes of a text, apart from how a metric compares two of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import pyarrow as pa

from scorefleet.hashing import digest
from scorefleet.models.files import ModelFiles

if TYPE_CHECKING:
    from scorefleet.models.device import Device


@dataclass(frozen=True)
class Annotator(ABC):
    """A subclass is a frozen dataclass, and its fields are all the settings that decide its annotations."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when the annotations or their columns change, since sweeps keep them on disk."""

    files: tuple[ModelFiles, ...]
    precision: str

    @cached_property
    def identity(self) -> str:
        """Annotators with one identity give the same annotations, on any machine."""
        settings = [f"{field.name}={getattr(self, field.name)}" for field in fields(self) if field.name != "files"]
        return digest(self.name, str(self.version), *(files.digest for files in self.files), *settings)

    @abstractmethod
    def annotate(self, texts: pa.Array, device: "Device", advance: Callable[[float], None]) -> pa.Table:
        """A row for each text. It holds labels, positions and vectors, and never words.

        It calls `advance` with each share of the texts that it finishes. One that serves `label` has a column
        `overflowed`, which is true where the encoder's output was not finite and the other columns mean nothing.
        """
