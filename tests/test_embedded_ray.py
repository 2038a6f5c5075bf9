"""`--ray local`: private, and gone when the command ends."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scorefleet
from fixtures.reports import reports
from scorefleet.runtime.ray.session import private_settings
from scorefleet.storage.run_dir import RunDir

SECRET = "Mrs Quillfeather has a pneumothorax"

# It looks around while Ray is up, since Ray's folder is removed afterwards.
PROBE = f"""
import os, pathlib, subprocess, ray, scorefleet
with scorefleet.Scorer(ray="local") as scorer:
    assert scorer.score("secret.txt", "secret.txt")["chrf"] == 100
    print(subprocess.run(["ss", "-Hlntu"], capture_output=True, text=True).stdout)
    (folder,) = pathlib.Path(os.environ["TMPDIR"]).glob("sf*")
    assert folder.stat().st_mode & 0o077 == 0
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert any(file.name == "raylet.out" for file in files)
    assert not any({SECRET.encode()} in file.read_bytes() or file.name == "secret.txt" for file in files)
    assert not ray.get_runtime_context().runtime_env
    assert os.environ["RAY_AUTH_MODE"] == "token" and len(os.environ["RAY_AUTH_TOKEN"]) == 64
"""


@pytest.fixture
def scratch():
    """A short one, since Ray's sockets go in it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


def test_it_keeps_to_loopback_and_leaves_no_text(tmp_path, scratch):
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not all(map(shutil.which, ("unshare", "strace", "ss"))) or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("it needs strace, iproute2 and a network namespace of its own")
    (tmp_path / "secret.txt").write_text(f"{SECRET}\n" * 20000)
    traced = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto,sendmmsg", "-s", "0", "-o", "calls"]
    variables = os.environ | {"TMPDIR": str(scratch), "HOME": str(tmp_path)}
    variables.pop("RAY_AUTH_TOKEN", None)
    line = [*isolated, *traced, sys.executable, "-c", PROBE]
    done = subprocess.run(line, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    listening = {line.split()[4].rpartition(":")[0] for line in done.stdout.splitlines() if line}
    assert listening and listening <= {"127.0.0.1", "[::ffff:127.0.0.1]"}
    tried = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', (tmp_path / "calls").read_text()))
    assert tried and tried <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not list(scratch.glob("sf*"))
    assert not (tmp_path / ".ray").exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.delattr("ray._private.node.Node.start_api_server"),
        lambda patch: patch.delattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER"),
        lambda patch: patch.setattr("ray.util.get_node_ip_address", lambda: "10.77.0.1"),
    ],
    ids=["no dashboard hook", "no loopback hook", "a loopback hook with no effect"],
)
def test_a_release_that_cannot_be_kept_private_is_not_started(change, monkeypatch):
    with private_settings():  # Ray's first import in this process, as the other tests need it.
        pass
    change(monkeypatch)
    monkeypatch.setattr("ray.init", lambda **options: pytest.fail("Ray was started"))
    with pytest.raises(scorefleet.ScorefleetError, match=r"cannot be kept private.*--ray off"):
        scorefleet.score(["a"], ["a"], ray="local")


def test_joining_is_refused_where_ray_would_upload_the_current_directory(monkeypatch):
    with private_settings():
        pass
    monkeypatch.setattr("scorefleet.runtime.ray.session._Connection.imported_ray", False)
    monkeypatch.setenv("UV_RUN_RECURSION_DEPTH", "1")
    monkeypatch.delenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV", raising=False)
    monkeypatch.setattr("ray.init", lambda **options: pytest.fail("Ray was joined"))
    with pytest.raises(scorefleet.InputError, match="Set RAY_ENABLE_UV_RUN_RUNTIME_ENV=0"):
        scorefleet.score(["a"], ["a"], ray="127.0.0.1:6379")


def processes_with(marker):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(marker.encode() in (folder / name).read_bytes() for name in ("environ", "cmdline")):
                found.append(int(folder.name))
    return found


def test_ctrl_c_stops_promptly_keeps_finished_shards_and_leaves_no_process(tmp_path, scratch):
    references, (predictions,) = reports(200000)
    pq.write_table(pa.table({"prediction": predictions, "reference": references}), tmp_path / "rows.parquet")
    line = [sys.executable, "-m", "scorefleet", "score", "rows.parquet", "-m", "ter", "--ray", "local", "-o", "run"]
    options = {"env": os.environ | {"TMPDIR": str(scratch)}, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(line, cwd=tmp_path, **options) as process:
        while not list(tmp_path.glob("run/store/*.pack")) and process.poll() is None:
            time.sleep(0.05)
        assert len(processes_with(str(scratch))) > 3
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does: to the whole group that the command started.
        assert process.communicate(timeout=30)[0] == b""
    assert process.returncode == 130
    assert 0 < sum(map(len, RunDir(tmp_path / "run").store.list_packs().values())) < 25
    deadline = time.monotonic() + 5
    while processes_with(str(scratch)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert processes_with(str(scratch)) == []
    assert not list(scratch.glob("sf*"))


@pytest.mark.gpu
def test_actors_on_a_real_gpu(stand_ins):
    references, (predictions,) = reports(9000)
    metrics = ["bleu", stand_ins.bertscore() + ",layer=3", stand_ins.comet()]
    ours, theirs = (scorefleet.score(predictions, references, metrics, ray=ray) for ray in ("local", "off"))
    assert ours.summary["signature"] == theirs.summary["signature"]
    assert "precision=fp16" in ours.records[-1]["signature"]
    for score, tolerance in (("bleu", 0), ("bertscore-f1", 5e-4), ("comet", 3e-3)):
        np.testing.assert_allclose(ours.rows[score], theirs.rows[score], rtol=0, atol=tolerance)
