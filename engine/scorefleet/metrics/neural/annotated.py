"""A batch's annotations: through the worker's cache for scoring, and past it for labelling."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of
from scorefleet.errors import ScorefleetError
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.neural.base import device_of
from scorefleet.models.annotation_columns import flags_of
from scorefleet.models.annotator import Annotator


class Annotated(NamedTuple):
    """The texts of a batch that a metric reads, and a row of annotations for each."""

    texts: pa.Array
    table: pa.Table
    rows: np.ndarray
    """For each of the batch's texts that is read, its row here."""


def annotated(batch: Batch, annotator: Annotator, kept: np.ndarray | None = None) -> Annotated:
    """The predictions and the `kept` texts, by default the references. Those stay in the cache for later batches."""
    is_kept = np.zeros(len(batch.texts), np.bool_)
    is_kept[batch.references if kept is None else kept] = True
    is_read = is_kept.copy()
    is_read[batch.predictions] = True
    texts = batch.texts if is_read.all() else batch.texts.filter(arrow_of(is_read))
    device = device_of(batch)
    table = device.annotations.annotate(
        annotator.identity, texts, is_kept[is_read], lambda missing: annotator.annotate(missing, device, batch.advance)
    )
    return Annotated(texts, table, np.cumsum(is_read) - 1)


def annotate_all(batch: Batch, annotator: Annotator) -> pa.Table:
    """A row for each of `batch.texts`. Those that overflow in fp16 are annotated again in fp32."""
    device = device_of(batch)
    table = device.run(lambda: annotator.annotate(batch.texts, device, batch.advance))
    overflowed = np.flatnonzero(flags_of(table["overflowed"]))
    if not len(overflowed):
        return table
    if annotator.precision == "fp32":
        raise ScorefleetError(f"{annotator.name}'s model gives numbers that are not finite. Its weights are damaged.")
    again = replace(batch, texts=batch.texts.take(arrow_of(overflowed)), advance=lambda share: batch.advance(0))
    redone = annotate_all(again, replace(annotator, precision="fp32"))
    rows = np.arange(len(table))
    rows[overflowed] = len(table) + np.arange(len(redone))
    return pa.concat_tables([table, redone]).take(arrow_of(rows))
