"""Failures on separate hosts, whose workers cannot see the driver's files. The results are those of threads."""

import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scorefleet
from fixtures.hosts import ADDRESS, HEAD, ON_HOST, Hosts
from fixtures.reports import reports
from holding import Held
from host_cases import hosts, skip_without_hosts, started_hosts  # noqa: F401
from scorefleet.metrics.base import Needs
from scorefleet.options import RunOptions
from scorefleet.runtime.ray.actors import Actors
from scorefleet.storage.run_dir import RunDir
from scorefleet.storage.store import LEXICAL_SHARD_ROWS

pytestmark = pytest.mark.hosts

SHARDS = 8
ROOT = Path(__file__).parents[1]


def score(file, folder, **options):
    result = scorefleet.score(file, None, ["rouge", Held(folder=str(folder))], **options)
    return result.summary, result.rows


def score_on_the_head(*arguments, **options):
    os.environ["RAY_gcs_rpc_server_reconnect_timeout_s"] = "5"  # noqa: SIM112  A lost head is otherwise awaited for 60.
    return score(*arguments, **options)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """A file of rows, and what threads make of it."""
    folder = tmp_path_factory.mktemp("threads")
    references, (predictions,) = reports(SHARDS * LEXICAL_SHARD_ROWS)
    numbered = [f"{text} {row}" for row, text in enumerate(predictions)]
    pq.write_table(pa.table({"prediction": numbered, "reference": references}), folder / "rows.parquet")
    return folder / "rows.parquet", score(folder / "rows.parquet", folder, ray="off")


class Case:
    """A run on the hosts, and the means to watch and hold its calls."""

    def __init__(self, cluster, name, file, expected):
        self.hosts = cluster
        self.file = shutil.copy(file, cluster.private)
        self.expected = expected
        self.folder = cluster.shared / name
        self.folder.mkdir()

    def hold(self, host="*", first_row="*"):
        (self.folder / f"hold host{host} {first_row}").touch()

    def release(self, host="*", first_row="*"):
        (self.folder / f"hold host{host} {first_row}").unlink()

    def begun(self, host="*"):
        """The first rows of the tasks that it has begun."""
        return {int(file.name.split()[-1]) for file in self.folder.glob(f"began host{host} *")}

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert not self.run.done(), self.run.exception()
            assert time.monotonic() < deadline
            time.sleep(0.05)

    @contextmanager
    def running(self, **options):
        with ThreadPoolExecutor(1) as thread:
            self.run = thread.submit(self.hosts.call, score_on_the_head, self.file, self.folder, **options)
            try:
                yield
            finally:
                for hold in self.folder.glob("hold *"):
                    hold.unlink()

    def check(self):
        assert self.run.result(120) == self.expected


@pytest.fixture
def case(hosts, undisturbed, request):  # noqa: F811
    return Case(hosts, request.node.name, *undisturbed)


def hosts_for_models():
    """With no model, so that nothing is loaded."""
    actors = Actors(ADDRESS, RunOptions(), remember=False)
    try:
        capacity = actors._capacity(Needs.DEVICE)._replace(device=None)
        pool = actors._pools[Needs.DEVICE]
        actors._grow(pool, capacity, backlog=100)
        answers = [actor.handle.greet.remote().future() for actor in pool.actors]
        # For a while, Ray still lists a node that another test has stopped.
        return sorted(answer.result().host for answer in answers if not answer.exception())
    finally:
        actors.close()


def test_without_gpus_models_go_to_each_node_that_has_cores(hosts):  # noqa: F811
    assert hosts.call(hosts_for_models) == ["host1", "host2"]


def test_a_node_that_joins_late_gets_work_and_none_needs_the_drivers_disk(case):
    assert case.hosts.run(ON_HOST, 1, "test", "-e", case.file, check=False).returncode == 1
    case.hold()
    with case.running():
        case.wait_until(lambda: case.begun(1) and case.begun(2))
        case.hosts.join(3)
        case.wait_until(lambda: case.begun(3))
    case.check()
    assert not case.begun(HEAD)


def test_the_tasks_of_a_worker_that_hangs_are_given_to_another(case):
    case.hold(1)
    case.hold(2)
    with case.running():
        case.wait_until(lambda: case.begun(1) and case.begun(2))
        case.release(2)
        case.check()
    assert len(case.begun(2)) == SHARDS


def test_a_run_ends_while_a_link_is_cut(case):
    case.hold()
    with case.running():
        case.wait_until(lambda: case.begun(1) and case.begun(2))
        case.hosts.cut(1)
    case.check()
    assert len(case.begun(2)) == SHARDS


def test_a_task_that_is_answered_twice_over_a_restored_link_counts_once(case):
    case.hold(1)
    case.hold(2)
    with case.running():
        case.wait_until(lambda: case.begun(1) and case.begun(2))
        case.hosts.cut(1)
        (first,) = case.begun(1)
        case.release(1)
        case.wait_until(lambda: len(case.begun(1)) == 2)
        (second,) = case.begun(1) - {first}
        # Host 2 answers for the first of them. The run then ends only by host 1's answers, which come for both.
        case.hold(2, second)
        case.release(2)
        case.wait_until(lambda: {first, second} <= case.begun(2))
        case.hosts.restore(1)
        case.check()


def test_after_the_head_is_lost_the_same_call_scores_what_is_left(case):
    out = case.hosts.private / "run"
    last = (SHARDS - 1) * LEXICAL_SHARD_ROWS
    case.hold(first_row=last)
    with case.running(out=out):
        case.wait_until(lambda: last in case.begun())
        case.wait_until(lambda: sum(map(len, RunDir(out).store.list_packs().values())) == 2 * (SHARDS - 1))
        case.hosts.stop(HEAD)
        assert "exited with 1" in str(case.run.exception(120))
    assert not (out / "summary.parquet").exists()
    case.hosts.start_cluster()
    for began in case.folder.glob("began *"):
        began.unlink()
    with case.running(out=out):
        case.check()
    assert case.begun() == {last}


def test_the_slurm_script_scores_across_its_allocation(stand_ins):
    """With a stand-in for srun, and a small model in place of the script's own."""
    skip_without_hosts()
    references, (predictions,) = reports(300)
    with Hosts(workers=1, ray=False) as allocation:
        job = allocation.private
        pq.write_table(pa.table({"prediction": predictions}), job / "predictions.parquet")
        pq.write_table(pa.table({"reference": references}), job / "references.parquet")
        model = stand_ins.bertscore().partition("model=")[2]
        spec = f"bertscore:model={shutil.copytree(model, job / 'model')},layer=2"
        (job / "job.sh").write_text((ROOT / "configs/slurm.sh").read_text().replace("-m bertscore", f"-m {spec}"))
        slurm = {
            "PATH": f"{ROOT}/fixtures/hosts/slurm:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "SLURM_JOB_ID": "7",
            "SLURM_JOB_NUM_NODES": "2",
            "SLURM_CPUS_PER_TASK": "1",
            "RAY_TMPDIR": "/run/host/tmp",
            "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": "300000000",
        }
        # Slurm would end the steps that outlast the script, and they hold its output open.
        done = allocation.run("sh", "-c", "bash job.sh > job.log 2>&1", env=slurm, check=False)
        assert done.returncode == 0, (job / "job.log").read_text()
        ours = pq.read_table(job / "run/rows/predictions.parquet")
        theirs = scorefleet.score(predictions, references, ["bleu", spec], ray="off").rows
        assert ours["bleu"].to_pylist() == theirs["bleu"].to_pylist()
        np.testing.assert_allclose(ours["bertscore-f1"], theirs["bertscore-f1"], atol=1e-5)
        assert not [folder for host in (0, 1) for folder in allocation.disk(host).glob("tmp/sf*")]
