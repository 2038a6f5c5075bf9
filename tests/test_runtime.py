"""Where work runs, how it is cut into tasks, and what a scorer and a result survive."""

import copy
import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
import weakref
from dataclasses import dataclass

import pyarrow as pa
import pytest

import scorefleet
from fixtures.reports import reports
from scorefleet.metrics.base import MeanMetric, Needs, inverse
from scorefleet.options import RunOptions
from scorefleet.runtime import choice, cores, planning
from scorefleet.runtime.ray.session import _why_not
from scorefleet.runtime.threads import Threads
from scorefleet.runtime.worker import Worker

REFERENCES, SYSTEMS = reports(200, systems=12)
NAMED = {str(number): texts for number, texts in enumerate(SYSTEMS)}


@dataclass(frozen=True)
class Slow(MeanMetric):
    """It is sized as a model is."""

    name = "slow"
    needs = Needs.DEVICE

    def statistics(self, batch, fitted):
        return [len(row.prediction) / len(row.references[0]) for row in batch.rows()]


@pytest.fixture
def tasks(monkeypatch):
    """The pairs and the bytes of distinct text of each task. Work stops once `limit` pairs are done."""

    class Tasks(list):
        limit = float("inf")

    done, run = Tasks(), Worker.run

    def counting(self, work, table, advance):
        if sum(pairs for pairs, _ in done) > done.limit:
            raise InterruptedError
        texts = {text for column in table.columns[1:] for text in column.to_pylist()}
        texts |= {text for row in table["reference"].to_pylist() for text in row}
        done.append((len(table) * (table.num_columns - 1), sum(map(len, texts))))
        return run(self, work, table, advance)

    monkeypatch.setattr(Worker, "run", counting)
    return done


def test_a_model_on_a_cpu_loses_only_a_short_task(tasks, tmp_path):
    expected = scorefleet.score(NAMED, REFERENCES, [Slow()])
    tasks.clear()
    tasks.limit = 1800
    with pytest.raises(InterruptedError):
        scorefleet.score(NAMED, REFERENCES, [Slow()], out=tmp_path)
    assert max(size for _, size in tasks) <= planning.CPU_MODEL_BYTES
    tasks.limit = float("inf")
    resumed = scorefleet.score(NAMED, REFERENCES, [Slow()], out=tmp_path)
    assert sum(pairs for pairs, _ in tasks) == 12 * 200, "no pair is scored twice"
    assert (resumed.records, resumed.rows) == (expected.records, expected.rows)
    texts = sum(len(text) for side in (REFERENCES, *SYSTEMS) for text in side)
    assert sum(size for _, size in tasks) == texts, "each reference is encoded once"


def test_systems_that_repeat_themselves_are_not_encoded_again_and_again(tasks, tmp_path):
    repeating = {name: texts[:25] * 8 for name, texts in NAMED.items()}
    scorefleet.score(repeating, REFERENCES, [Slow()], out=tmp_path)
    once = sum(map(len, {*REFERENCES, *(text for texts in repeating.values() for text in texts)}))
    assert sum(size for _, size in tasks) < 1.7 * once


def test_long_texts_are_cut_by_bytes_and_stored_as_whole_shards(tasks, tmp_path, monkeypatch):
    whole = scorefleet.score(NAMED, REFERENCES, "chrf")
    tasks.clear()
    monkeypatch.setattr(planning, "MOST_BYTES", 50_000)
    assert scorefleet.score(NAMED, REFERENCES, "chrf", out=tmp_path).records == whole.records
    assert max(size for _, size in tasks) < 56_000
    monkeypatch.undo()
    monkeypatch.delattr(Worker, "run")
    assert scorefleet.score(NAMED, REFERENCES, "chrf", out=tmp_path).records == whole.records


def test_a_result_is_a_mapping():
    one = scorefleet.score(SYSTEMS[0], REFERENCES, ["bleu", "rouge"])
    assert ("rouge-l" in one, "ter" in one, 3 in one) == (True, False, False)
    assert dict(one) == {record["score"]: record["value"] for record in one.records}
    two = scorefleet.score({"a": SYSTEMS[0], "b": SYSTEMS[1]}, REFERENCES, "bleu")
    assert dict(two) == {("a", "bleu"): one["bleu"], ("b", "bleu"): two["b", "bleu"]}
    assert ("bleu" in two, ("b", "bleu") in two, ("c", "bleu") in two) == (True, True, False)


def test_a_result_can_be_copied_and_holds_no_text():
    texts = pa.array(SYSTEMS[0], pa.large_string())
    result = scorefleet.score(texts, REFERENCES, ["cider", "rouge"])
    data = pickle.dumps(result)
    assert not any(word in data for word in (b"effusion", b"pleural"))
    for other in (pickle.loads(data), copy.deepcopy(result)):
        assert (other.records, other.rows) == (result.records, result.rows)
        assert other.counts("predictions") == result.counts("predictions")
    held = weakref.ref(texts)
    del texts
    gc.collect()
    assert held() is None


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_warm_scorer_can_be_copied_and_forked():
    rows = SYSTEMS[0] * 6, REFERENCES * 6
    with scorefleet.Scorer("rouge") as scorer:
        expected = dict(scorer.score(*rows))
        for other in (pickle.loads(pickle.dumps(scorer)), copy.deepcopy(scorer)):
            assert dict(other.score(*rows)) == expected
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sys.exit(dict(scorer.score(*rows)) != expected)
        )
        child.start()
        child.join(60)
        child.kill()
        assert child.exitcode == 0
        assert dict(scorer.score(*rows)) == expected


@dataclass(frozen=True)
class Excess(MeanMetric):
    name = "excess"
    inverses = {"excess-inverse": "excess"}  # noqa: RUF012

    def statistics(self, batch, fitted):
        return [float(row.prediction) for row in batch.rows()]

    def scores(self, sums, rows):
        return {"excess": sums[:, 0] / rows, "excess-inverse": inverse(sums[:, 0] / rows)}


def test_an_inverse_follows_its_base_and_has_no_value_unless_that_is_positive():
    systems = {"above": ["1", "2", "4"], "about": ["-1", "1", "3"], "below": ["-1", "-2", "0"]}
    above, inverted, about, doubtful, _, none = scorefleet.score(systems, ["x"] * 3, [Excess()]).records
    assert [inverted[field] for field in ("value", "low", "high")] == [1 / above[f] for f in ("value", "high", "low")]
    assert (doubtful["value"], doubtful["low"], doubtful["high"]) == (1, 1 / about["high"], None)
    assert (none["value"], none["low"], none["high"]) == (None, None, None)


NOISY = """
import os, subprocess, sys
from scorefleet.cli.app import main
from scorefleet.runtime.worker import Worker
run = Worker.run
def noisy(*arguments):
    print("by print"), os.write(1, b"by descriptor"), subprocess.run(["echo", "by a child"])
    sys.__stdout__.write("by the first stream")
    return run(*arguments)
Worker.run = noisy
main()
"""


@pytest.mark.parametrize("redirection", ["", "2>&-"])
def test_stdout_holds_results_alone(tmp_path, cli, redirection):
    (tmp_path / "rows.csv").write_text("prediction,reference\na b,a c\n")
    arguments = ["score", "rows.csv", "-m", "chrf", "--format", "json"]
    line = ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-c", NOISY, *arguments]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, cli(*arguments).out)


@pytest.mark.parametrize(
    ("group", "files", "expected"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ("4:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 1),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_quota_limits_the_cores(tmp_path, monkeypatch, group, files, expected):
    for name, content in (files | {"own": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    monkeypatch.setattr(cores, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(cores, "_quotas", cores._quotas.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))
    assert cores.cores() == expected


def test_a_rank_of_a_training_job_uses_threads_and_its_own_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    monkeypatch.setenv("LOCAL_RANK", "2")
    executor = choice.make_executor(RunOptions(), has_models=True, remember=False)
    assert (type(executor), executor._options.device) == (Threads, "cuda:2")
    assert choice.make_executor(RunOptions(device="cpu"), True, False)._options.device == "cpu"


def test_the_address_of_a_job_server_is_not_a_cluster(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    assert type(choice.make_executor(RunOptions(), has_models=False, remember=False)) is Threads
    with pytest.raises(scorefleet.InputError, match="job server"):
        RunOptions(ray="http://127.0.0.1:8265")


def test_a_cluster_of_another_version_is_named_with_ours():
    import ray
    from ray._private.utils import check_version_info

    with pytest.raises(RuntimeError) as caught:
        check_version_info({"ray_version": "2.9.0", "python_version": "3.9.1"}, "node")
    assert _why_not(caught.value).startswith(
        f"it runs Ray 2.9.0 on Python 3.9.1, and this process Ray {ray.__version__}"
    )


def test_an_added_model_sees_the_text_as_read_and_the_users_cleaning():
    texts = ["<think>Hm.</think>No   Effusion."]
    result = scorefleet.score(texts, ["x"], [Slow(), "chrf"], preset="r2gen", clean="reasoning")
    assert result["slow"] == len("No   Effusion.")
    signatures = {record["score"]: record["signature"] for record in result.records}
    assert ("|clean=reasoning|" in signatures["slow"], "|clean=reasoning+r2gen|" in signatures["chrf"]) == (True, True)


def test_fit_on_fixes_the_frequencies_and_is_signed():
    whole = scorefleet.score(SYSTEMS[0], REFERENCES, ["cider", "chrf"])
    with scorefleet.Scorer(["cider", "chrf"], fit_on=REFERENCES) as scorer:
        part = scorer.score(SYSTEMS[0][:3], REFERENCES[:3])
    assert part.rows["cider"].to_pylist() == whole.rows["cider"][:3].to_pylist()
    assert ["|fit=" in record["signature"] for record in part.records] == [True, False]
    with pytest.raises(scorefleet.InputError, match="none of these metrics is fitted"):
        scorefleet.Scorer("chrf", fit_on=REFERENCES)


def test_a_presets_own_step_removes_markup_before_it_is_refused(tmp_path):
    (tmp_path / "mine.yaml").write_text("clean: [reasoning]\nmetrics: [chrf]")
    assert scorefleet.score(["<think>Hm.</think>Clear."], ["Clear."], preset=tmp_path / "mine.yaml")["chrf"] == 100
