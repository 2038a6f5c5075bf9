"""On separate hosts, workers read and write what they can reach, and the scores are the same if they cannot."""

import shutil

import pyarrow.parquet as pq
import pytest

import scorefleet
from host_cases import hosts, started_hosts  # noqa: F401
from scorefleet.report.score_formats import render_scores
from stream_cases import ids, texts, write

pytestmark = pytest.mark.hosts

METRICS = ["rouge", "cider"]
BY_WORKERS = "The workers read the inputs and wrote the results themselves."
BY_DRIVER = "This process reads the inputs whole and hands out their rows, since a worker cannot use the same files"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    write(folder / "ours", part_rows=100_000, id=ids(), prediction=texts(1))
    write(folder / "truth.parquet", id=ids(), reference=texts(2))
    return folder


@pytest.fixture(scope="module")
def in_threads(files):
    return scorefleet.score(files / "ours", files / "truth.parquet", METRICS, ray="off")


def score(cluster, expected, predictions, references, out):
    """Returns the command's notes."""
    metrics = (word for metric in METRICS for word in ("-m", metric))
    done = cluster.scorefleet(
        "score", predictions, "-r", references, *metrics, "-o", out, "--format", "json", text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout == render_scores(expected.records, expected.headlines, "json")
    return done.stderr


def has_rows(run, expected):
    return pq.read_table(run / "rows/ours.parquet").equals(expected.rows.drop_columns("system"))


def test_a_shared_disk(hosts, files, in_threads):  # noqa: F811
    folder = shutil.copytree(files, hosts.shared / "shared-disk")
    assert BY_WORKERS in score(hosts, in_threads, folder / "ours", folder / "truth.parquet", folder / "run")
    assert has_rows(folder / "run", in_threads)


def test_s3(hosts, files, in_threads, tmp_path):  # noqa: F811
    hosts.copy(files, hosts.s3("in"))
    notes = score(hosts, in_threads, hosts.s3("in/ours"), hosts.s3("in/truth.parquet"), hosts.s3("run"))
    assert BY_WORKERS in notes
    hosts.copy(hosts.s3("run"), hosts.shared / "from-s3")
    assert has_rows(hosts.shared / "from-s3", in_threads)


@pytest.mark.parametrize("private", ["inputs", "run"])
def test_what_only_the_driver_reaches(hosts, files, in_threads, private):  # noqa: F811
    folder = shutil.copytree(files, (hosts.private if private == "inputs" else hosts.shared) / f"{private}-private")
    run = (hosts.private if private == "run" else hosts.shared) / f"run-with-{private}-private"
    assert BY_DRIVER in score(hosts, in_threads, folder / "ours", folder / "truth.parquet", run)
    assert has_rows(run, in_threads)
    assert not [path for host in hosts.workers for path in hosts.disk(host).rglob("*.pack")]
