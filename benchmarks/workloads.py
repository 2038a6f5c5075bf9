"""Reports to time, and their files. No text occurs twice, so that skipping duplicates flatters nothing."""

import csv
import gzip
import json
import os
import random
import re
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from pyarrow import feather

from benchmarks.measure import command

DATA = os.environ.get("SCOREFLEET_TEST_DATA")

WORDS = """
the is no are of and normal or pleural heart there lungs size acute in effusion pneumothorax within limits clear focal
cardiopulmonary consolidation pulmonary right left with mediastinal silhouette disease airspace abnormality stable
spine thoracic changes degenerative mild lung cardiomediastinal unremarkable evidence contour structures chest without
calcified lobe bony opacity appear intact vascularity lower upper osseous mediastinum large edema aorta atelectasis
cardiac bilaterally granuloma opacities small seen visualized volumes low findings identified scarring base nodule
prior unchanged rib soft hilar fracture enlarged interstitial tortuous infiltrate costophrenic pneumonia lateral
suspicious apex catheter sternotomy emphysema hyperexpanded diaphragm blunting adenopathy consistent may represent
""".split()


def _made_up_reports() -> list[list[str]]:
    """Reports with the lengths and word frequencies of real ones, and no meaning."""
    rng = random.Random(0)
    words = WORDS + [rng.choice(["sub", "para", "non", "re"]) + rng.choice(WORDS) for _ in range(1500)]
    weights = list(accumulate(1 / (rank + 3) ** 1.25 for rank in range(len(words))))

    def sentence() -> str:
        chosen = rng.choices(words, cum_weights=weights, k=rng.randint(2, 11))
        return " ".join(word + "," * (rng.random() < 0.04) for word in chosen).rstrip(",").capitalize() + "."

    return [[sentence() for _ in range(3 + int(rng.expovariate(0.29)))] for _ in range(3500)]


@cache
def _reports() -> list[list[str]]:
    if not DATA:
        return _made_up_reports()
    with gzip.open(Path(DATA, "iu-xray/indiana_reports.csv.gz"), "rt", newline="") as file:
        texts = [f"{row['findings']} {row['impression']}".strip() for row in csv.DictReader(file)]
    return [report for text in texts if len(report := re.split(r"(?<=[a-zA-Z]\.)\s+", text)) >= 3]


def reports(rows: int, systems: int = 1, seed: int = 0) -> tuple[list[str], list[list[str]]]:
    """References, and each system's predictions: reports with some sentences swapped for those of other reports."""
    sentences = [sentence for report in _reports() for sentence in report]
    rng, seen = random.Random(seed), set()

    def vary(report: list[str], keep: float) -> list[str]:
        while True:
            varied = [sentence if rng.random() < keep else rng.choice(sentences) for sentence in report]
            if (text := " ".join(varied)) not in seen:
                seen.add(text)
                return varied

    references = [vary(rng.choice(_reports()), 0.6) for _ in range(rows)]
    predictions = [[" ".join(vary(r, 0.2 + 0.3 * k / systems)) for r in references] for k in range(systems)]
    return [" ".join(report) for report in references], predictions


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
