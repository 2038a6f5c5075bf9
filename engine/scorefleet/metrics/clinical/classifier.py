"""What SRR-BERT and RadBERT-CT share: a report has each finding or not, and the sets of two reports are compared."""

import re
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import arrow_of, column_of, matrix_of, scalar_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Fitted, Scores, Tolerance
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.clinical.findings import Counts
from scorefleet.metrics.neural.annotated import annotate_all, annotated
from scorefleet.metrics.neural.base import NeuralMetric, require_one_reference
from scorefleet.models.annotation_columns import flags_of
from scorefleet_kernels.lexical.texts import Texts
from scorefleet_kernels.ragged import bounds_from

# The statistics are the three blocks of `Counts`, these two, and `TRUNCATED`.
JACCARD = -3
_ACCURACY = -2


def slug(label: str) -> str:
    """As it is in the names of scores and columns: "Edema (Present)" is edema-present."""
    return "-".join(re.findall("[a-z0-9]+", label.lower()))


def official_findings(names: list[str], flags: Any) -> list[str]:
    """An official package's labels for each text, as the per-row output has them."""
    return [" ".join(slug(name) for name, flag in zip(names, row, strict=True) if flag) for row in flags]


@dataclass(frozen=True)
class Classifier(NeuralMetric):
    @property
    @abstractmethod
    def findings(self) -> list[str]: ...

    def found(self, annotations: pa.Table) -> np.ndarray:
        """[texts, findings]: whether each has each."""
        return np.unpackbits(matrix_of(annotations["labels"]), axis=1, count=len(self.findings)).view(np.bool_)

    @property
    def score_names(self) -> list[str]:
        return list(self.scores(np.zeros((1, 3 * len(self.findings) - JACCARD)), np.ones(1)))

    def check(self, corpus: Corpus) -> None:
        require_one_reference(self, corpus)

    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        _, table, rows = batch.shared(annotated, *self.annotators)
        pairs = rows[np.column_stack([batch.predictions, batch.references])]
        found = self.found(table)
        counts = Counts.of(found[pairs[:, 0]], found[pairs[:, 1]])
        in_both = counts.hits.sum(1)
        in_either = (counts.predicted | counts.expected).sum(1)
        jaccard = np.where(in_either > 0, in_both / np.maximum(in_either, 1), 1)
        jaccard[flags_of(table["overflowed"])[pairs].any(1)] = np.nan
        truncated = flags_of(table["truncated"])[pairs].any(1)
        return np.column_stack([*counts, jaccard, in_both == in_either, truncated])

    def labels(self, batch: Batch) -> pa.Table:
        found = self.found(annotate_all(batch, *self.annotators))
        return pa.table({f"{self.name}-{finding}": arrow_of(found[:, n]) for n, finding in enumerate(self.findings)})

    def _overall(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        return Counts.leading(sums, len(self.findings)).averages(self.name) | {
            f"{self.name}-accuracy": sums[:, _ACCURACY] / rows,
            f"{self.name}-jaccard": sums[:, JACCARD] / rows,
        }

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        return self._overall(sums, rows) | Counts.leading(sums, len(self.findings)).by_finding(self.name, self.findings)

    def row_columns(self, statistics: np.ndarray) -> Scores:
        counts = Counts.leading(statistics, len(self.findings))
        return self._overall(statistics, np.ones(len(statistics))) | {
            f"{self.name}-prediction": self._listed(counts.predicted),
            f"{self.name}-reference": self._listed(counts.expected),
        }

    def _listed(self, found: np.ndarray) -> pa.Array:
        """Each row's findings, with spaces between them."""
        names = column_of(Texts.of_strings(self.findings)).take(arrow_of(np.nonzero(found)[1]))
        lists = pa.LargeListArray.from_arrays(arrow_of(bounds_from(np.count_nonzero(found, axis=1))), names)
        return pc.binary_join(lists, scalar_of(" ")).cast(pa.string())

    def tolerance(self, column: str) -> Tolerance:
        """RadEval adds 1e-8 to the divisors of a row's values."""
        return self.decision_tolerance(in_fp32=1e-7)
