"""The files that benchmarks time."""

import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from pyarrow import feather

from benchmarks.measure import command


def table(role, texts, shuffled=False):
    rows = pa.table({"id": [f"s{row}" for row in range(len(texts))], role: texts})
    return rows.take(np.random.default_rng(0).permutation(len(rows))) if shuffled else rows


def write(rows, path):
    """In the format of the path's suffix, and dated in the past so that a sweep does not wait for it."""
    if path.suffix == ".parquet":
        pq.write_table(rows, path)
    elif path.suffix == ".arrow":
        feather.write_feather(rows, path)
    elif path.suffix == ".csv":
        pyarrow.csv.write_csv(rows, path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows.to_pylist()))
    else:
        lines = map(json.dumps, rows.to_pylist()) if path.suffix == ".jsonl" else rows.columns[-1].to_pylist()
        path.write_text("".join(f"{line}\n" for line in lines))
    os.utime(path, (1e9, 1e9))
    return path


def write_pair(folder, predictions, references, suffix="parquet"):
    sides = {"prediction": predictions, "reference": references}
    return [write(table(role, texts), folder / f"{role}.{suffix}") for role, texts in sides.items()]


def numbered(texts, start):
    """Each text with a word that no other row has, which makes any number of distinct texts from a few, quickly."""
    numbers = pa.array(np.arange(start, start + len(texts))).cast(pa.string())
    return pc.binary_join_element_wise(texts, numbers, " n")


def many(texts, rows):
    """`rows` distinct texts, from as few as there are."""
    if rows <= len(texts := pa.array(texts)):
        return texts[:rows]
    starts = range(0, rows, len(texts))
    return pa.concat_arrays([numbered(texts, start).cast(pa.large_string()) for start in starts])[:rows]


def prepared(folder, references):
    """The references as `prepare iu-rr` writes them. One more study serves as the training split."""
    ids, texts = list(map(str, range(len(references) + 1))), [*references, " ".join(references[:300])]
    studies = {"uid": ids, "findings": texts, "impression": ["No change. Stable. Clear."] * len(ids)}
    write(pa.table(studies), folder / "a.csv")
    views = {"uid": ids * 2, "filename": ids * 2, "projection": ["Frontal"] * len(ids) + ["Lateral"] * len(ids)}
    write(pa.table(views), folder / "b.csv")
    (folder / "ids").write_text("\n".join(ids[:-1]))
    command("prepare", "iu-rr", folder / "a.csv", folder / "b.csv", "--test-ids", folder / "ids", "-o", folder)
    return folder / "test.parquet"
