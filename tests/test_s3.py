"""Inputs and run directories on an S3 server that the test starts on loopback."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import scorefleet
from fixtures.reports import reports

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


def test_a_missing_object_is_bad_input(cli, bucket):
    url, _ = bucket
    outcome = cli("score", url("gone.parquet"), "-r", url("r.parquet"))
    assert (outcome.code, "s3://reports/gone.parquet does not exist" in outcome.err) == (2, True)
