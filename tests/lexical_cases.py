"""Rows and checks that the tests of TER, CIDEr and nltk's metrics share."""

import gzip
import json
import tracemalloc

import numpy as np

import scorefleet
from fixtures.reports import reports
from texts import corpus

SEEDED = {
    "short": corpus(11, longest=6),
    "ragged": corpus(12, rows=100),
    "single": corpus(13, rows=100, most_references=1),
    "blank": (["", " ", "no effusion", "", "clear"], [["no"], ["clear"], ["no"], ["a", "b c"], ["clear"]]),
}
LOOP = "no pleural effusion . " * 2000
REPORT = "the lungs are clear . there is no pleural effusion or pneumothorax . heart size is normal ."


def report_rows(rows):
    references, (predictions,) = reports(rows)
    return predictions, [[reference] for reference in references]


def caption_rows(data, rows):
    with gzip.open(data / "coco_thumb.jsonl.gz", "rt") as file:
        records = [json.loads(line) for line in file]
    records = records[:: len(records) // rows]
    return [record["prediction"] for record in records], [record["references"] for record in records]


def same(result, score, rows, total=None):
    np.testing.assert_allclose(result.rows[score].to_numpy(), rows, rtol=1e-12, atol=0)
    np.testing.assert_allclose(result[score], np.mean(rows) if total is None else total, rtol=1e-12, atol=0)


def scored_in_little_memory(predictions, references, metric):
    """A table with a cell for each pair of a looping text's words would take 64 MB or more."""
    scorefleet.score([REPORT, "clear"], [REPORT, "clear"], metric)  # Compiling and loading are not measured.
    tracemalloc.start()
    try:
        result = scorefleet.score(predictions, references, metric)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    return result
