"""Labels for reports that have no references: `scorefleet.label`, which the command calls too."""

import os
from collections.abc import Iterator
from contextlib import closing, nullcontext
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.api.scoring import Metrics, metrics_of, resolved
from scorefleet.columns import TEXT, arrow_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import lists_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.files import locate
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.paths import PathName
from scorefleet.inputs.reports import read_reports
from scorefleet.metrics.base import Metric, Needs, defines
from scorefleet.metrics.registry import METRICS, metric_class
from scorefleet.notes import reading_quietly
from scorefleet.options import RunOptions, take_run_options
from scorefleet.runtime.labelling import Labelling, Reports
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.workers import Workers
from scorefleet.storage.label_folder import LabelFolder

PART_ROWS = 1 << 14


def label(texts: Any, metrics: Metrics, *, out: PathName | None = None, **options: Any) -> pa.Table:
    """`id`, and each metric's labels, for each text in its order.

    With `out`, the labels are also written to that folder as Parquet parts, and those that it has are reused.
    `options` are those of `ReadOptions` and `RunOptions`.
    """
    folder = None if out is None else LabelFolder(out)
    parts = label_parts(texts, metrics, folder, **options)
    return folder.read() if folder else pa.concat_tables(parts)


def label_parts(
    texts: Any, metrics: Metrics, folder: LabelFolder | None, progress: Progress | None = None, **options: Any
) -> list[pa.Table]:
    """The parts go to the folder if there is one, and are otherwise returned."""
    chosen = _labellers(metrics)
    running = RunOptions(**take_run_options(options))
    reading = ReadOptions(**options)
    rows = None
    if _can_be_read_twice(texts):  # A bad row is then refused before any model has spent time.
        rows = sum(len(part.texts) for part in _checked_parts(texts, chosen, reading))
    has_models = any(metric.needs is Needs.DEVICE for metric in chosen)
    with closing(Workers(running, has_models, remember=False)) as workers:
        ready = resolved(chosen, False, workers)
        with folder.writing() if folder else nullcontext(), reading_quietly() if rows else nullcontext():
            parts = _checked_parts(texts, chosen, reading)
            return Labelling(ready, parts, workers.executor(), progress or Progress(), folder).run(rows)


def _labellers(given: Metrics) -> list[Metric]:
    metrics = metrics_of(given) if given else []
    names = [metric.name for metric in metrics]
    if not metrics or not all(defines(metric, "labels") for metric in metrics):
        unable = [f"{metric.name} gives no labels." for metric in metrics if not defines(metric, "labels")]
        able = [name for name in METRICS if defines(metric_class(name), "labels")]
        raise InputError(" ".join([*unable, f"Name any of these with -m: {', '.join(able)}."]))
    if len(set(names)) < len(names):
        raise InputError("A metric is named twice, and its columns would clash. Label into a folder for each.")
    return metrics


def _can_be_read_twice(given: Any) -> bool:
    if isinstance(given, str | os.PathLike):
        return locate(given, "reports").address is not None
    return not isinstance(given, Iterator)


def _checked_parts(texts: Any, metrics: list[Metric], options: ReadOptions) -> Iterator[Reports]:
    for part in _parts(texts, options):
        corpus = Corpus(lists_of(part.texts), {"reports": part.texts}, part.ids)
        for metric in metrics:
            metric.check(corpus)
        yield part


def _parts(given: Any, options: ReadOptions) -> Iterator[Reports]:
    """Of PART_ROWS each, however the reader cuts them. Where there are no ids, a row's id is its number from 1."""
    waiting = pa.table({"id": pa.nulls(0, TEXT), "text": pa.nulls(0, TEXT)})
    rows_read = 0
    for ids, texts in read_reports(given, options):
        if ids is None:
            ids = arrow_of(np.arange(len(texts)) + rows_read + 1).cast(TEXT)
        rows_read += len(texts)
        waiting = pa.concat_tables([waiting, pa.table({"id": ids, "text": texts})])
        while len(waiting) >= PART_ROWS:
            yield _reports_of(waiting[:PART_ROWS])
            waiting = waiting[PART_ROWS:]
    if len(waiting):
        yield _reports_of(waiting)


def _reports_of(table: pa.Table) -> Reports:
    return Reports(table["id"].combine_chunks(), table["text"].combine_chunks())
