"""The rows that a worker scores at once, each distinct text held once."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, repeat
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of, bounds_of, texts_of
from scorefleet_kernels.lexical.rewriting import number_texts
from scorefleet_kernels.ragged import bounds_from, ranges

if TYPE_CHECKING:
    from scorefleet.models.device import Device

T = TypeVar("T")


class Row(NamedTuple):
    prediction: str
    references: list[str]
    source: str | None


def _distinct(texts: pa.LargeStringArray) -> tuple[pa.LargeStringArray, np.ndarray]:
    """Each text once, in order of first appearance, and where each of the given texts is among those."""
    ids = number_texts(texts_of(texts)).astype(np.int64)
    if len(ids) and ids[-1] < len(ids) - 1:
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(ids), prepend=-1))
        texts = texts.take(arrow_of(firsts))
    return texts, ids


@dataclass
class Batch:
    """Every array but `bounds` holds indices into `texts`. A pair is a row's prediction and one of its references."""

    texts: pa.LargeStringArray
    predictions: np.ndarray
    """One a row. With several systems, all rows of the first come before those of the next."""
    references: np.ndarray
    """One a pair."""
    bounds: np.ndarray
    """Row i has the pairs from `bounds[i]` up to `bounds[i + 1]`, and at least one."""
    sources: np.ndarray | None = None
    """One a row."""
    device: "Device | None" = None
    """Where neural metrics keep and run their models."""
    advance: Callable[[float], None] = lambda share: None
    """A slow metric calls this with each share of its work that it finishes. It raises if the run has been stopped."""
    pooled: "Batch | None" = None
    """In `select`, a batch of the same texts that outlives this one. Each text there meets many others, over several
    batches, so a model keeps its encodings of all of them in `pooled.shared`."""
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, references: pa.LargeListArray, systems: list[pa.Array], sources: pa.Array | None = None) -> "Batch":
        flat = references.flatten()
        parts = [flat, *systems, *([] if sources is None else [sources])]
        texts, ids = _distinct(pa.concat_arrays(parts))
        copies = len(systems)
        sources_start = len(flat) + copies * len(references)
        bounds = bounds_of(references)
        if copies > 1:
            bounds = bounds_from(np.tile(np.diff(bounds), copies))
        return cls(
            texts=texts,
            predictions=ids[len(flat) : sources_start],
            references=np.concatenate([ids[: len(flat)]] * copies),
            bounds=bounds,
            sources=None if sources is None else np.concatenate([ids[sources_start:]] * copies),
        )

    @classmethod
    def of_texts(cls, texts: pa.LargeStringArray) -> "Batch":
        """Distinct texts to label, each as a row that is its own reference."""
        each = np.arange(len(texts))
        return cls(texts, each, each, np.arange(len(texts) + 1))

    def __len__(self) -> int:
        return len(self.predictions)

    def rows(self) -> Iterator[Row]:
        """As strings, for a metric in plain Python."""
        text = self.texts.to_pylist().__getitem__
        references = self.references.tolist()
        grouped = (list(map(text, references[start:end])) for start, end in pairwise(self.bounds.tolist()))
        sources = repeat(None) if self.sources is None else map(text, self.sources.tolist())
        return map(Row, map(text, self.predictions.tolist()), grouped, sources)

    def take(self, rows: np.ndarray) -> "Batch":
        counts = np.diff(self.bounds)[rows]
        return replace(
            self,
            predictions=self.predictions[rows],
            references=self.references[ranges(self.bounds[rows], counts)],
            bounds=bounds_from(counts),
            sources=None if self.sources is None else self.sources[rows],
            _shared={},
        )

    def shared(self, function: Callable[..., T], *settings: Hashable) -> T:
        """`function(self, *settings)`, worked out once for all the metrics that ask."""
        key = (function, *settings)
        if key not in self._shared:
            self._shared[key] = function(self, *settings)
        return self._shared[key]

    def with_texts(self, texts: pa.LargeStringArray) -> "Batch":
        """The same indices into other texts. Work is shared with this batch only if they are equal."""
        return self if texts == self.texts else replace(self, texts=texts, pooled=None, _shared={})

    @cached_property
    def pair_predictions(self) -> np.ndarray:
        return self.by_pair(self.predictions)

    def by_pair(self, values: np.ndarray) -> np.ndarray:
        """Each row's values, repeated for each of its pairs."""
        return values if len(self.references) == len(self) else np.repeat(values, np.diff(self.bounds), axis=0)

    def by_row(self, combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        """The values of each row's pairs, combined by such as `np.maximum`."""
        return values if len(self.references) == len(self) else combine.reduceat(values, self.bounds[:-1], axis=0)

    def best(self, values: np.ndarray, merit: np.ndarray) -> np.ndarray:
        """For each row, the values of its first pair with the highest merit."""
        if len(self.references) == len(self):
            return values
        is_best = merit == self.by_pair(self.by_row(np.maximum, merit))
        return values[self.by_row(np.minimum, np.where(is_best, np.arange(len(merit)), len(merit)))]
