"""A run directory of each released format opens whole. Never write one of tests/runs again: add a migration."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scorefleet.columns import TEXT
from scorefleet.runtime.worker import Worker
from scorefleet.stats import bootstrap

RUNS = Path(__file__).parent / "runs"


@pytest.mark.parametrize("name", ["format-1"])
def test_it_opens_and_serves_its_results(cli, tmp_path, monkeypatch, name):
    shutil.copytree(RUNS / name, tmp_path, dirs_exist_ok=True)
    summary, rows = (pq.read_table(tmp_path / f"run/{table}.parquet") for table in ("summary", "rows/tuned"))
    values = {(record["system"], record["score"]): record["value"] for record in summary.to_pylist()}
    records = cli("compare", "run", "--format", "json").records
    assert len(records) == 2 * 6
    assert all(record["value"] == pytest.approx(values[record["system"], record["score"]]) for record in records)
    assert cli("report", "run").code == 0

    monkeypatch.delattr(Worker, "run")
    line = "score baseline.jsonl tuned.jsonl -r references.jsonl -m bleu -m rouge -m chrf -m ter -o run --format json"
    assert cli(*line.split()).records == [
        pytest.approx(record | {"test_set": "references"}) for record in summary.to_pylist()
    ]
    assert pq.read_table(tmp_path / "run/rows/tuned.parquet").select(["id", "rouge-l"]) == rows.select(
        ["id", "rouge-l"]
    )


def test_rows_keep_their_buckets():
    """Sums that were stored earlier are paired with new ones by bucket."""
    ids = pa.array([f"study-{row:06}" for row in range(3000)], TEXT)
    assert bootstrap.assign(3000, ids)[:4].tolist() == [940, 1874, 1961, 560]
    assert bootstrap.assign(3000, None)[:4].tolist() == [0, 1191, 606, 1599]
