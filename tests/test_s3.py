"""Inputs and run directories on an S3 server that the test starts on loopback."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import scorefleet
from fixtures.reports import reports
from scorefleet.hashing import digest
from scorefleet.runtime.worker import Worker
from scorefleet.storage.folder import Folder
from scorefleet.storage.store import Store

REFERENCES, SYSTEMS = reports(300, systems=3)


@pytest.fixture
def bucket(monkeypatch):
    """A function from a path to its URL, and the file system."""
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    # With keys, a region and an endpoint, the client asks no other host for them.
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true"}
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("scorefleet.storage.store.LEXICAL_SHARD_ROWS", 100)
    monkeypatch.setattr("scorefleet.sweep.passes.SETTLE_SECONDS", 0)
    server.start()
    query = "?endpoint_override={}:{}&scheme=http&region=us-east-1".format(*server.get_host_and_port())
    files, _ = fs.FileSystem.from_uri(f"s3://reports{query}&allow_bucket_creation=true")
    files.create_dir("reports")
    files.delete_dir_contents("reports")  # Servers in one process share their objects.
    pq.write_table(pa.table({"reference": REFERENCES, "site": ["a", "b"] * 150}), "reports/r.parquet", filesystem=files)
    yield (lambda path: f"s3://reports/{path}{query}"), files
    server.stop()


def test_a_sweep_and_all_that_reads_its_run(cli, bucket):
    url, files = bucket

    def stored():
        return {
            info.path: info.mtime_ns
            for info in files.get_file_info(fs.FileSelector("reports/run/store", recursive=True))
            if info.is_file
        }

    before = {}
    for step, texts in enumerate(SYSTEMS):
        with files.open_output_stream(f"reports/out/step-{step}.txt.gz") as file:
            file.write("\n".join(texts).encode())
        records = cli("sweep", url("out/step-*"), "-r", url("r.parquet"), "-o", url("run"), "--format", "json").records
        assert before.items() < stored().items()
        before = stored()
        assert len(before) == 2 * (step + 1), "a pack of results and one of their lists, for each pass"
    expected = scorefleet.score({f"step-{n}": texts for n, texts in enumerate(SYSTEMS)}, REFERENCES).records
    assert records == [record | {"test_set": "r"} for record in expected]
    assert pq.read_table("reports/run/summary.parquet", filesystem=files).to_pylist() == records
    assert len(cli("compare", url("run"), "--by", "site", "--format", "json").records) == 3 * 3 * 5
    assert cli("report", url("run")).out == "s3://reports/run/report.html\n"
    assert cli("verify", url("run"), "--rows", "3").code == 0

    for name in ("summary.parquet", "manifest.json"):
        files.delete_file(f"reports/run/{name}")
    again = cli("sweep", url("out"), "-r", url("r.parquet"), "-o", url("run"), "--format", "json")
    assert (json.loads(again.out), stored()) == (records, before)


def test_commits_survive_in_few_objects(bucket):
    url, _ = bucket
    folder = Folder(url("run"))
    store = Store(folder)
    store.refresh()
    keys = [digest(str(number)) for number in range(45)]
    for number, key in enumerate(keys):
        store.put(key, np.full((2, 2), number))
        store.commit()
        store._writer._wait()
    reader = Store(folder)
    assert [reader.get(key)[0, 0] for key in keys] == list(range(45))
    assert len(folder.files("store")) < 20
    store.flush()
    store.finish()
    assert len(folder.files("store")) == 1
    assert [reader.get(key)[0, 0] for key in keys] == list(range(45))


def test_format_1_is_migrated_rescored_and_pruned(cli, bucket, tmp_path, monkeypatch):
    url, files = bucket
    shutil.copytree(Path(__file__).parent / "runs/format-1", tmp_path, dirs_exist_ok=True)
    for file in filter(Path.is_file, tmp_path.glob("run/**/*")):
        with files.open_output_stream(f"reports/{file.relative_to(tmp_path)}") as target:
            target.write(file.read_bytes())
    before = cli("compare", url("run"), "--format", "json").records
    with monkeypatch.context() as patch:
        patch.delattr(Worker, "run")
        assert cli("score", "baseline.jsonl", "-r", "references.jsonl", "-m", "chrf", "-o", url("run")).code == 0
        assert cli("prune", url("run"), "--forget", "tuned").code == 0
        assert cli("score", "baseline.jsonl", "-r", "references.jsonl", "-o", url("run")).code == 0
    after = cli("compare", url("run"), "--format", "json").records
    assert {record["score"] for record in after} == {record["score"] for record in before}
    left = [name for name in Folder(url("run")).files() if not name.endswith(".pack")]
    assert sorted(left) == ["buckets/baseline.parquet", "manifest.json", "rows/baseline.parquet", "summary.parquet"]


def test_a_missing_object_is_bad_input(cli, bucket):
    url, _ = bucket
    outcome = cli("score", url("gone.parquet"), "-r", url("r.parquet"))
    assert (outcome.code, "s3://reports/gone.parquet does not exist" in outcome.err) == (2, True)


def test_a_job_whose_files_and_run_are_in_a_bucket(cli, bucket, tmp_path):
    url, files = bucket
    for path, texts in zip(("out/1/val.txt", "out/2/val.txt", "published.txt"), SYSTEMS, strict=True):
        with files.open_output_stream(f"reports/{path}") as file:
            file.write("\n".join(texts).encode())
    predictions = {"ours": url("out/*/val.txt"), "published": url("published.txt")}
    job = {"out": url("run"), "metrics": "chrf", "references": url("r.parquet"), "predictions": predictions}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    records = cli("run", "job.yaml", "--format", "json").records
    assert [record["system"] for record in records] == ["ours/1", "ours/2", "published"]
    written = files.get_file_info("reports/run/report.html").mtime_ns
    assert cli("run", "job.yaml", "--format", "json").records == records
    assert written == files.get_file_info("reports/run/report.html").mtime_ns is not None
