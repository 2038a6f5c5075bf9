"""Trackers get each score once, at its own step, and nothing else. W&B is offline, and MLflow's store is a file."""

import getpass
import json
import os
import re
import socket
import struct
import subprocess
import sys

import pytest

import scorefleet
from fixtures.reports import reports
from scorefleet.errors import ScorefleetError
from scorefleet.storage.folder import Folder
from scorefleet.sweep.trackers import sending
from scorefleet.sweep.trackers.ledger import LedgerTracker
from scorefleet.sweep.trackers.mlflow import MLflow, key_of
from scorefleet.sweep.trackers.points import Point, _without_places
from scorefleet.sweep.trackers.weights_and_biases import WeightsAndBiases

REFERENCES, SYSTEMS = reports(12, systems=3)
TEXTS = dict(zip((100, 300, 200), SYSTEMS, strict=True))
SWEEP = ["sweep", "out", "-r", "wanted.txt", "-o", "run", "-m", "chrf"]


def write(path, texts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(texts) + "\n")
    os.utime(path, (1e9, 1e9))


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    for folder in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{folder}_DIR", str(tmp_path / "home"))
    write(tmp_path / "wanted.txt", REFERENCES)
    for step in (100, 300):
        write(tmp_path / f"out/step-{step}.txt", TEXTS[step])


def expected():
    return [(step, scorefleet.score(TEXTS[step], REFERENCES, "chrf")["chrf"]) for step in TEXTS]


def wandb_records(file):
    """An offline run is a LevelDB log of all that `wandb sync` would upload. These fit in its first block."""
    from wandb.proto.wandb_internal_pb2 import Record

    data = file.read_bytes()[7:]
    while data:
        _, length, _ = struct.unpack("<IHB", data[:7])
        yield Record.FromString(data[7 : 7 + length])
        data = data[7 + length :]


def items(updates):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in updates}


def test_wandb_gets_a_late_checkpoint_at_its_step_and_nothing_but_scores(cli, tmp_path, monkeypatch):
    pytest.importorskip("wandb")
    (tmp_path / "config-defaults.yaml").write_text("note:\n  value: PRIVATE\n")
    for command in (["init", "-q"], ["remote", "add", "origin", "PRIVATE.git"]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True)
    for name in ("NOTES", "TAGS", "RUN_ID", "RUN_GROUP", "DOCKER", "HOST", "GIT_COMMIT"):
        monkeypatch.setenv(f"WANDB_{name}", "PRIVATE")
    line = [*SWEEP, "--wandb", "lab/reports"]
    outcome = cli(*line)
    assert outcome.code == 0, outcome.err
    write(tmp_path / "out/step-200.txt", TEXTS[200])
    assert [cli(*line).code, cli(*line).code] == [0, 0]

    files = sorted(tmp_path.glob("wandb/offline-run-*/*.wandb"))
    assert len(files) == 2, "an idle pass starts no run"
    records = [record for file in files for record in wandb_records(file)]
    rows = [items(record.history.item) for record in records if record.HasField("history")]
    assert [(row["checkpoint"], row["chrf/chrf"]) for row in rows] == expected()
    assert [row["_step"] for row in rows] == [0, 1, 2]
    assert any(record.metric.glob_name == "*" and record.metric.step_metric == "checkpoint" for record in records)
    summary = {key: value for record in records for key, value in items(record.summary.update).items()}
    assert (summary["checkpoint"], summary["chrf/chrf"]) == expected()[1]
    runs = [record.run for record in records if record.HasField("run")]
    assert {(run.entity, run.project, run.display_name, run.run_id) for run in runs} == {
        ("lab", "reports", "checkpoints", runs[0].run_id)
    }

    kinds = {record.WhichOneof("record_type") for record in records}
    assert kinds <= {"header", "run", "telemetry", "metric", "history", "summary", "exit"}
    assert not list(tmp_path.glob("wandb/offline-run-*/files/*"))
    uploaded = "".join(map(str, records))
    for private in ("PRIVATE", str(tmp_path), sys.executable, f'"{socket.gethostname()}"', f'"{getpass.getuser()}"'):
        assert private not in uploaded


def test_mlflow_gets_each_score_once_even_if_a_pass_is_cut_short(cli, tmp_path, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    line = [*SWEEP, "--mlflow", "store", "--mlflow-experiment", "reports"]
    outcome = cli(*line)
    assert outcome.code == 0, outcome.err
    write(tmp_path / "out/step-200.txt", TEXTS[200])
    with monkeypatch.context() as patch:
        patch.setattr(mlflow.MlflowClient, "set_terminated", lambda *_: exec("raise OSError('lost db://me:pass@x')"))
        outcome = cli(*line)
    assert (outcome.code, "step-200" in outcome.out) == (1, True)
    assert "Cannot log to MLflow: lost db://x. The scores are kept" in outcome.err
    assert cli(*line).code == 0
    with monkeypatch.context() as patch:
        patch.setattr(MLflow, "send", None)
        assert cli(*line).code == 0

    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/store/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("reports").experiment_id])
    history = client.get_metric_history(run.info.run_id, "chrf/chrf")
    assert sorted((point.step, point.value) for point in history) == sorted(expected())
    assert (run.info.run_name, run.info.user_id, run.info.status) == ("checkpoints", "unknown", "FINISHED")
    assert (set(run.data.tags), run.data.params) == ({"mlflow.runName", "scorefleet_id"}, {})

    tags = ["chrf/chrf+", "chrf/chrf++", "bleu/bleu:tokenize=zh", "../a//b/", "é?", "é!", "x" * 300, "x" * 301]
    MLflow(str(tmp_path / "store"), "odd", Folder(tmp_path / "run")).update({"a'b": [Point(1, t, 0.5) for t in tags]})
    (run,) = client.search_runs([client.get_experiment_by_name("odd").experiment_id])
    assert len(run.data.metrics) == len(tags)
    assert key_of("val/chrf/chrf++") == "val/chrf/chrf_plus_plus"


def test_no_path_or_server_is_in_a_tag():
    labels = ["green:model=/home/me/a,b,url=http://judge:8000/v1,failed=accept", "green:model=owner/name"]
    assert re.fullmatch(r"green:model=\w{8},url=\w{8},failed=accept", _without_places(labels[0]))
    assert _without_places(labels[1]) == labels[1]


class Recorder(LedgerTracker):
    name = "recorder"
    is_down = False

    def __init__(self, folder):
        super().__init__(Folder(folder))
        self.sent = []

    def send(self, runs):
        if self.is_down:
            raise ScorefleetError("down")
        self.sent += [(run.name, row.step, row.values) for run in runs for row in run.rows[run.confirmed :]]


def test_a_changed_score_starts_a_new_run_and_an_added_one_does_not(tmp_path):
    tracker = Recorder(tmp_path)
    points = [Point(1, "a", 0.1), Point(2, "a", 0.2)]
    tracker.update({"base": points})
    tracker.update({"base": [*points, Point(1, "b", 0.3)]})
    assert tracker.sent == [("base", 1, {"a": 0.1}), ("base", 2, {"a": 0.2}), ("base", 1, {"b": 0.3})]
    tracker = Recorder(tmp_path)
    tracker.update({"base": [points[0], Point(2, "a", 0.9)]})
    assert tracker.sent == [("base (2)", 1, {"a": 0.1}), ("base (2)", 2, {"a": 0.9})]


def test_a_job_names_its_test_sets_and_a_tracker_that_is_down_holds_up_no_other(cli, tmp_path, monkeypatch):
    trackers = {"wandb": Recorder(tmp_path / "a"), "mlflow": Recorder(tmp_path / "b")}
    monkeypatch.setattr(sending, "_check_installed", lambda *_: None)
    monkeypatch.setattr(WeightsAndBiases, "update", lambda _, curves: trackers["wandb"].update(curves))
    monkeypatch.setattr(MLflow, "update", lambda _, curves: trackers["mlflow"].update(curves))
    write(tmp_path / "out/baseline.txt", REFERENCES)
    (tmp_path / "job.yaml").write_text(
        "{out: run, metrics: chrf, report: false, wandb: reports, mlflow: store, references: wanted.txt,"
        " test_sets: {val: {predictions: out/*}, test: {predictions: out/*}}}"
    )
    trackers["wandb"].is_down = True
    outcome = cli("run", "job.yaml")
    assert (outcome.code, trackers["wandb"].sent) == (1, [])
    assert "no step in their names: baseline" in outcome.err
    trackers["wandb"].is_down = False
    assert cli("run", "job.yaml").code == 0
    scores = dict(expected())
    assert trackers["wandb"].sent == trackers["mlflow"].sent
    assert trackers["wandb"].sent == [
        ("checkpoints", 100, {"test/chrf/chrf": scores[100], "val/chrf/chrf": scores[100]}),
        ("checkpoints", 300, {"test/chrf/chrf": scores[300], "val/chrf/chrf": scores[300]}),
    ]


@pytest.mark.parametrize("tracker", ["tensorboard", "wandb", "mlflow"])
def test_a_missing_extra_is_named_before_anything_is_scored(cli, tmp_path, monkeypatch, tracker):
    monkeypatch.setattr(sending, "find_spec", lambda name: None)
    outcome = cli(*SWEEP, f"--{tracker}", "somewhere")
    assert (outcome.code, f"`{tracker}` extra" in outcome.err, (tmp_path / "run").exists()) == (2, True, False)
