import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.pop("RAY_ADDRESS", None)  # A test never joins a cluster that it did not start.
if "PYTEST_XDIST_WORKER" in os.environ:
    # The other worker has the other core, and threads that spin while they wait for one are many times slower.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")


def has_gpu():
    import torch

    return torch.cuda.is_available()


def pytest_runtest_setup(item):
    if item.get_closest_marker("official") and not importlib.util.find_spec("comet"):
        pytest.skip("the official extra is not installed")
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("there is no GPU")


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    from fixtures.stand_ins import StandIns

    return StandIns(tmp_path_factory.mktemp("stand-ins"))


@pytest.fixture(scope="session")
def data():
    """Public data sets that the project may not ship."""
    if not (folder := os.environ.get("SCOREFLEET_TEST_DATA")):
        pytest.skip("SCOREFLEET_TEST_DATA is not set")
    return Path(folder).resolve()


class Outcome:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err

    @property
    def records(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def values(self):
        return {record["score"]: record["value"] for record in self.records}


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, from `tmp_path`."""
    import logging

    from scorefleet.cli.app import main

    log = logging.getLogger("scorefleet")
    for attribute in ("handlers", "propagate", "level"):
        monkeypatch.setattr(log, attribute, getattr(log, attribute))
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["scorefleet", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return Outcome(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def command(tmp_path):
    """Runs the command in a new process, from `tmp_path`."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "scorefleet", *map(str, arguments)]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=300, **options)
        return Outcome(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def encoded(monkeypatch):
    """The number of texts in each batch that an encoder is given."""
    from scorefleet_kernels.neural.encoder import PackedEncoder

    batches, layers = [], PackedEncoder.layers
    monkeypatch.setattr(
        PackedEncoder, "layers", lambda self, p, *a, **k: batches.append(p.texts) or layers(self, p, *a, **k)
    )
    return batches
