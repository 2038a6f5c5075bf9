"""A cluster of three nodes with fake GPUs, on loopback, through failures."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import faults
import scorefleet
from fixtures.reports import reports
from scorefleet import InputError, ScorefleetError
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.ray.actors import Actors
from scorefleet.runtime.ray.pool import Pool
from scorefleet.runtime.ray.session import private_settings

REFERENCES, (PREDICTIONS,) = reports(400)
LENGTHS = list(map(len, PREDICTIONS))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, private_settings(), tempfile.TemporaryDirectory() as folder:
        from ray.cluster_utils import Cluster

        patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("nodes")))
        patch.setenv("CUDA_VISIBLE_DEVICES", "0")
        patch.setenv("RAY_TMPDIR", folder)
        # A dead node is noticed in 3 s, and not in 15.
        config = {
            "health_check_initial_delay_ms": 0,
            "health_check_period_ms": 1000,
            "health_check_failure_threshold": 3,
        }
        head = {"num_cpus": 0, "include_dashboard": False, "_system_config": config}
        nodes = Cluster(initialize_head=True, head_node_args=head | {"num_gpus": 0, "resources": {"TPU": 0}})
        try:
            nodes.grow = lambda: nodes.add_node(num_cpus=1, num_gpus=1, resources={"TPU": 0})
            nodes.grow(), nodes.grow()
            yield nodes
        finally:
            nodes.shutdown()


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    for name in ("LEXICAL", "NEURAL"):
        monkeypatch.setattr(f"scorefleet.storage.store.{name}_SHARD_ROWS", 10)


@pytest.fixture(autouse=True)
def no_task_is_late(monkeypatch):
    """These tests count calls, and on a busy machine a worker may seem late."""
    monkeypatch.setattr(Pool, "late", lambda pool: [])


def calls(folder):
    """Each call's node, metric, number of GPUs, start and end."""
    return [file.name.split()[1:] for file in folder.glob("call *")]


def test_lexical_scores_are_bit_identical_to_those_of_threads(cluster):
    metrics = ["bleu", "rouge", "chrf", "cider"]
    ours, theirs = (scorefleet.score(PREDICTIONS, REFERENCES, metrics, ray=ray) for ray in (cluster.address, "off"))
    assert (ours.summary, ours.rows) == (theirs.summary, theirs.rows)


def test_cpu_and_gpu_actors_work_at_once_on_every_node(cluster, tmp_path):
    metrics = [kind(log=str(tmp_path), seconds=0.1, nodes=4) for kind in (faults.Length, faults.GpuLength)]
    result = scorefleet.score(PREDICTIONS, REFERENCES, metrics, ray=cluster.address)
    assert result.rows["length"].to_pylist() == result.rows["gpu-length"].to_pylist() == LENGTHS
    lexical, neural = ([call for call in calls(tmp_path) if call[1] == name] for name in ("length", "gpu-length"))
    assert (len({call[0] for call in lexical}), len({call[0] for call in neural})) == (2, 2)
    assert ({call[2] for call in lexical}, {call[2] for call in neural}) == ({"0"}, {"1"})
    assert any(float(a[3]) < float(b[4]) and float(b[3]) < float(a[4]) for a in lexical for b in neural)


def test_the_user_can_allow_fewer(cluster, tmp_path):
    scorefleet.score(
        PREDICTIONS, REFERENCES, [faults.Length(log=str(tmp_path), seconds=0.1)], ray=cluster.address, workers=1
    )
    assert len({call[0] for call in calls(tmp_path)}) == 1


def test_a_killed_actor_costs_only_its_shards_in_flight(cluster, tmp_path):
    predictions = [*PREDICTIONS[:205], "poison", *PREDICTIONS[206:]]
    result = scorefleet.score(
        predictions, REFERENCES, [faults.Length(log=str(tmp_path), fatal="once")], ray=cluster.address
    )
    assert result.rows["length"].to_pylist() == list(map(len, predictions))
    assert (tmp_path / "survived").exists()
    assert len(calls(tmp_path)) <= 41


def test_a_shard_that_keeps_killing_is_reported_by_its_ids_and_the_rest_are_kept(cluster, tmp_path):
    predictions = {f"s{row}": "poison" if row == 205 else text for row, text in enumerate(PREDICTIONS)}

    def score(fatal):
        metric = faults.Length(log=str(tmp_path), fatal=fatal)
        table = pa.table({"id": list(predictions), "prediction": list(predictions.values()), "reference": REFERENCES})
        return scorefleet.score(table, None, [metric], ray=cluster.address, out=tmp_path / "run")

    with pytest.raises(ScorefleetError, match=r"1 shard.* rows 201 to 210 \(ids 's200' to 's209'\)") as caught:
        score("always")
    assert not isinstance(caught.value, InputError)
    assert not (tmp_path / "run/summary.parquet").exists()
    before = len(calls(tmp_path))
    assert score("never").rows["length"].to_pylist() == list(map(len, predictions.values()))
    assert len(calls(tmp_path)) == before + 1


def test_pending_work_is_demand_and_a_new_node_takes_over_from_a_dead_one(cluster, tmp_path):
    import ray

    states = []

    class ReplaceANode(Progress):
        """On the driver's thread, since Ray starts a node only from the main one."""

        def finish(self, task):
            if not states and len({call[0] for call in calls(tmp_path)}) == 2:
                states.extend(actor["State"] for actor in ray._private.state.actors().values())
                ours = ray.get_runtime_context().get_node_id()  # In older releases a driver may be on any node.
                other = next(node for node in cluster.worker_nodes if node.node_id != ours)
                cluster.remove_node(other, allow_graceful=False)
                cluster.grow()

    metrics = [faults.Length(log=str(tmp_path), seconds=0.7)]
    result = scorefleet.score(PREDICTIONS, REFERENCES, metrics, ray=cluster.address, progress=ReplaceANode())
    assert result.rows["length"].to_pylist() == LENGTHS
    assert "PENDING_CREATION" in states
    assert len({call[0] for call in calls(tmp_path)}) == 3
    assert len(calls(tmp_path)) <= 42


def test_model_files_reach_nodes_without_the_drivers_disk(cluster, stand_ins, monkeypatch):
    monkeypatch.setattr(Actors, "worker_class", faults.WithoutTheDriversDisk)
    monkeypatch.setattr("scorefleet.runtime.ray.actors._BLOCK_BYTES", 1 << 20)
    specs = [stand_ins.bertscore() + ",layer=2,idf=true,precision=fp32", stand_ins.chexbert() + ",precision=fp32"]
    ours, theirs = (
        scorefleet.score(PREDICTIONS, REFERENCES, specs, ray=ray, device="cpu") for ray in (cluster.address, "off")
    )
    for score in ("bertscore-f1", "sembscore"):
        np.testing.assert_allclose(ours.rows[score], theirs.rows[score], atol=1e-5)
    assert len(list(Path(os.environ["XDG_CACHE_HOME"], "scorefleet/models").iterdir())) == 3


def test_a_node_with_another_build_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(Actors, "worker_class", faults.OtherBuild)
    with pytest.raises(ScorefleetError, match=r"has scorefleet 0\.0\.1\+other, and the driver"):
        scorefleet.score(PREDICTIONS, REFERENCES, ray=cluster.address)


def test_resources_that_never_come_are_named_at_the_deadline(cluster, monkeypatch, caplog):
    import ray

    monkeypatch.setattr("scorefleet.runtime.ray.actors._PATIENCE_SECONDS", 0.5)
    ray.init(cluster.address)
    try:
        hog = ray.remote(num_cpus=1)(type("Hog", (), {}))
        holders = [hog.remote(), hog.remote()]
        ray.get([holder.__ray_ready__.remote() for holder in holders])
        with pytest.raises(ScorefleetError, match="did not offer a free CPU in 2 s"):
            scorefleet.score(PREDICTIONS, REFERENCES, ray=cluster.address, wait=2)
        assert "Waiting for Ray to offer a free CPU" in caplog.text
        with pytest.raises(InputError, match="This process is connected to Ray"):
            scorefleet.score(PREDICTIONS, REFERENCES, ray="local")
        assert ray.is_initialized()
    finally:
        ray.shutdown()


def test_a_ray_job_uses_its_cluster(cluster, tmp_path, monkeypatch):
    """Ray tells a job's driver where it is by RAY_ADDRESS."""
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    assert scorefleet.score(["ab"], ["a"], [faults.Length(log=str(tmp_path))])["length"] == 2
    assert calls(tmp_path)[0][0] in {node.node_id for node in cluster.worker_nodes}
