"""Millions of pairs as folders of Parquet parts. No text occurs twice."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fixtures.reports import reports

TEXTS = 100_000
PART_ROWS = 1_000_000


@contextmanager
def folder_for_parts():
    """With SCOREFLEET_BENCHMARK_PARTS, the parts are kept there for later runs."""
    with tempfile.TemporaryDirectory() as temporary:
        yield Path(os.environ.get("SCOREFLEET_BENCHMARK_PARTS", temporary))


def parts(folder, rows, shuffled=False):
    """The predictions and the references. Only the predictions are ever shuffled."""
    references, (predictions,) = reports(TEXTS)
    in_order = np.arange(rows)
    order = np.random.default_rng(0).permutation(rows) if shuffled else in_order
    return (
        _written(folder / f"{'shuffled' if shuffled else 'ours'}-{rows}", "prediction", pa.array(predictions), order),
        _written(folder / f"truth-{rows}", "reference", pa.array(references), in_order),
    )


def _written(folder, role, texts, order):
    def write_part(start):
        with pq.ParquetWriter(draft / f"part-{start}.parquet", schema) as file:
            for first in range(start, min(start + PART_ROWS, len(order)), TEXTS):
                rows = order[first : first + TEXTS]
                ids = pa.array(rows).cast(pa.string())
                numbered = pc.binary_join_element_wise(texts.take(rows % TEXTS), ids, " n")
                file.write_table(pa.table([ids, numbered], schema))

    if not folder.exists():
        schema = pa.schema({"id": pa.string(), role: pa.string()})
        draft = folder.with_suffix(".draft")
        draft.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(write_part, range(0, len(order), PART_ROWS)))
        draft.rename(folder)
    return folder
