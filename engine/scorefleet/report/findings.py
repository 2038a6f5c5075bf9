"""CheXbert's findings, from the labels and the scores that a run stores."""

from typing import Literal

import numpy as np
import pyarrow.compute as pc

from scorefleet.columns import mask_of, scalar_of
from scorefleet.metrics.clinical.chexbert import FINDINGS
from scorefleet.storage.manifest import MetricEntry, SystemEntry
from scorefleet.storage.run_dir import RunDir

NO_FINDING = "no-finding"


def chexbert_of(entry: SystemEntry) -> list[MetricEntry]:
    return [metric for metric in entry.metrics if metric.name == "chexbert"]


def present(
    run: RunDir,
    entry: SystemEntry,
    metric: MetricEntry,
    side: Literal["prediction", "reference"],
    findings: list[str] = FINDINGS,
) -> np.ndarray:
    """[rows, findings], with uncertain labels counted as the metric counted them."""
    labels = {column.score: column.label for column in metric.columns}
    table = run.tables.row_columns(entry, metric, [labels[f"chexbert-{finding}-{side}"] for finding in findings])
    classes = {"positive", "uncertain"} if metric.options["uncertain"] == "positive" else {"positive"}
    flags = np.zeros((len(findings), entry.rows), np.bool_)
    for place, column in enumerate(table.columns):
        for name in classes:
            flags[place] |= mask_of(pc.equal(column.combine_chunks(), scalar_of(name).cast(column.type)))
    return flags.T


def finding_score(metric: MetricEntry, finding: str, measure: str) -> float | None:
    """`measure` is precision, recall, f1 or support. A preset's scale is undone."""
    shown = next(each for each in metric.shown if each.score == f"chexbert-{finding}-{measure}")
    value = metric.value(shown.label)
    return None if value is None else value / shown.scale
