"""A fit as a map and a merge: slices of the references are counted apart, and their counts are merged in order."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from scorefleet.columns import texts_of
from scorefleet.inputs.arrays import spans
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Fitted, Metric

SLICE_ROWS = 16384


class Counted(NamedTuple):
    """All the references, as a merge sees them."""

    slices: Callable[[], Iterator[Any]]
    """Each slice's counts. Every call counts them anew."""
    rows: int
    text_bytes: int


@dataclass(frozen=True)
class FittedBySlices(Metric):
    @abstractmethod
    def count_slices(self, slices: Iterable[pa.LargeListArray]) -> Iterator[Any]:
        """The counts of each slice of the references. This may run on a worker."""

    @abstractmethod
    def merge_counts(self, counted: Counted) -> Fitted: ...

    def fit(self, corpus: Corpus) -> Fitted:
        if not self.is_fitted:
            return {}
        references = corpus.references

        def slices() -> Iterator[Any]:
            return self.count_slices(references[span] for span in spans(len(references), SLICE_ROWS))

        return self.merge_counts(Counted(slices, len(references), len(texts_of(references.flatten()).data)))
