"""Sweeps: finding checkpoints, scoring only what is new, and losing nothing."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from filelock import FileLock

import scorefleet
from fixtures.reports import reports
from scorefleet.inputs.checkpoint_names import run_and_step
from scorefleet.storage.run_dir import RunDir
from scorefleet.sweep import passes
from scorefleet.sweep.finding import find_checkpoints
from scorefleet.sweep.listing import open_for_writing

REFERENCES, SYSTEMS = reports(40, systems=4)
SWEEP = ["sweep", "out", "-r", "out/wanted.txt", "-o", "out/run", "-m", "chrf", "-m", "ter"]


def write(path, texts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(texts) + "\n")
    os.utime(path, (1e9, 1e9))


@pytest.fixture
def out(tmp_path):
    write(tmp_path / "out/wanted.txt", REFERENCES)
    for step, texts in ((1000, SYSTEMS[3]), (200, SYSTEMS[0])):
        write(tmp_path / f"out/step-{step}.txt", texts)
    return tmp_path / "out"


@pytest.fixture
def read(monkeypatch):
    """The checkpoints that were read since it was last called."""
    names = []
    add = passes.add_systems
    monkeypatch.setattr(passes, "add_systems", lambda r, systems, o: names.extend(systems) or add(r, systems, o))
    return lambda: [names.pop(0) for _ in list(names)]


def systems(outcome):
    return list(dict.fromkeys(record["system"] for record in json.loads(outcome.out)))


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("step-1000", 1000),
        ("lr3e-4/checkpoint-500/preds", 500),
        ("epoch1/test_preds", 1),
        ("epoch=2-step=30-loss=0.25", 30),
        ("gpt2/iter_10k", 10000),
        ("run-7/00120", 120),
        ("epoch1.25", 1.25),
        ("step_10_000", 10000),
        ("ckpt/42/ep3", 3),
        ("1000steps", 1000),
        ("preds200", 200),
        ("gpt2", None),
        ("seed_42", None),
        ("preds_100/seed-42", 100),
    ],
)
def test_steps(name, step):
    assert run_and_step(name)[1] == step


def test_checkpoints_of_one_run_share_its_name():
    assert run_and_step("a/epoch=2-step=30-loss=0.25")[0] == run_and_step("a/epoch=3-step=40-loss=0.2")[0]
    assert run_and_step("step-5_seed1")[0] != run_and_step("step-5_seed2")[0]
    assert run_and_step("lr1/step-5")[0] != run_and_step("lr2/step-5")[0]


def test_finding(tmp_path):
    files = "a/checkpoint-500/preds.jsonl a/checkpoint-500/trainer_state.json a/checkpoint-500/vocab.txt"
    files += " a/checkpoint-500/model.safetensors a/checkpoint-60/preds.jsonl b/step-2.parquet/x.parquet"
    files += " b/step-10/part-0.parquet b/step-10/part-1.parquet b/.step-11.csv b/step-12.csv.tmp b/step-1.hyp"
    files += " final.csv.gz final.txt test_refs.json mine.txt old/manifest.json old/.lock old/rows/x.parquet"
    for name in [*files.split(), "wandb/run-1/summary.json", os.fsdecode(b"caf\xe9.txt")]:
        write(tmp_path / name, ["text"])
    for link, target in (("a/best", "checkpoint-60"), ("latest", "."), ("wanted.txt", "mine.txt")):
        (tmp_path / link).symlink_to(target)

    def found(pattern):
        return list(
            find_checkpoints(
                f"{tmp_path}/{pattern}",
                [str(tmp_path / "mine.txt")],
            ).checkpoints
        )

    runs = ["a/checkpoint-60/preds", "a/checkpoint-500/preds", "b/step-2", "b/step-10"]
    assert found("") == [*runs, "final", "final.txt"]
    assert found("**/*.jsonl") == runs[:2]
    assert found("a/checkpoint-*") == [name.removeprefix("a/") for name in runs[:2]]
    assert found("b/*.hyp") == ["step-1.hyp"]


def test_a_link_is_a_checkpoint_unless_it_leads_to_another(tmp_path):
    write(tmp_path / ".dvc/cache/ab12", ["text"])
    write(tmp_path / ".snapshots/7/preds.txt", ["text"])
    write(tmp_path / "a/wandb/files/step-4.txt", ["text"])
    links = {
        "step-1.txt": ".dvc/cache/ab12",
        "step-2.txt": ".dvc/cache/ab12",
        "last.txt": "step-2.txt",
        "step-3": ".snapshots/7",
        "best": "step-3",
        "step-5.txt": ".dvc/cache/not-pulled",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    found = find_checkpoints(str(tmp_path), [])
    assert list(found.checkpoints) == ["step-1", "step-2", "step-3/preds"]
    assert found.passed_over == ["a/wandb/files/step-4.txt", "step-5.txt"]
    for pattern in ("*/wandb", "a/**/step-*.txt", "*/wandb/*/*.txt", "**/.snapshots/*/*"):
        assert len(find_checkpoints(f"{tmp_path}/{pattern}", []).checkpoints) == 1


def test_a_folder_that_cannot_be_read_is_reported(cli, out, monkeypatch):
    write(out / "private/step-2000.txt", REFERENCES)
    iterdir = Path.iterdir

    def refusing(path):  # Permissions do not bind root, as whom tests may run.
        if path.name == "private":
            raise PermissionError
        return iterdir(path)

    monkeypatch.setattr(Path, "iterdir", refusing)
    outcome = cli(*SWEEP, "--best", "chrf")
    assert (outcome.code, "is scored: private." in outcome.err) == (2, True)
    assert cli("sweep", "out/step-*", *SWEEP[2:]).code == 0


def test_an_option_that_spells_a_folders_name_is_no_path(cli, tmp_path, read):
    write(tmp_path / "exp/step-1.txt", SYSTEMS[0])
    write(tmp_path / "wanted.txt", REFERENCES)
    for expected in (["step-1"], []):
        assert (cli(*"sweep exp -r wanted.txt -o exp/run -m bleu".split()).code, read()) == (0, expected)
        write(tmp_path / "exp/train.log", expected)


def test_markup_breaks_its_checkpoint_alone_and_clean_mends_it(cli, out):
    write(out / "step-300.txt", [f"<think>Let me see.</think> {text}" for text in REFERENCES])
    outcome = cli(*SWEEP, "--best", "chrf")
    assert (outcome.code, outcome.out, "step-300 is broken" in outcome.err) == (2, "step-1000\n", True)
    outcome = cli(*SWEEP, "--best", "chrf", "--clean", "reasoning")
    assert (outcome.code, outcome.out) == (0, "step-300\n")


def test_broken_checkpoints_are_marked_in_one_write(cli, out, monkeypatch):
    for step in range(20):
        write(out / f"step-{step}.txt", ["one row"])
    commits = []
    commit = RunDir.commit
    monkeypatch.setattr(RunDir, "commit", lambda *arguments: commits.append(commit(*arguments)))
    assert (cli(*SWEEP).err.count(" is broken"), len(commits)) == (20, 2)


def test_each_pass_reads_only_what_is_new_or_changed(cli, out, read):
    first = cli(*SWEEP, "--format", "json")
    assert systems(first) == read() == ["step-200", "step-1000"]
    assert first.values["chrf"] == scorefleet.score(SYSTEMS[3], REFERENCES, "chrf")["chrf"]
    assert (cli(*SWEEP, "--format", "json").out, read()) == (first.out, [])
    write(out / "step-500.txt", SYSTEMS[1])
    (out / "step-200.txt").unlink()
    write(out / "step-1000.txt", [text.swapcase() for text in SYSTEMS[3]])  # The same size and time.
    last = cli(*SWEEP, "--format", "json")
    assert (systems(last), read()) == (["step-200", "step-500", "step-1000"], ["step-500", "step-1000"])
    assert last.values["chrf"] < first.values["chrf"]
    assert pq.read_table(out / "run/summary.parquet").to_pylist() == last.records
    write(out / "wanted.txt", SYSTEMS[2])
    assert (cli(*SWEEP).code, read()) == (0, ["step-500", "step-1000"])
    assert (cli(*SWEEP, "-m", "bleu").code, read()) == (0, ["step-500", "step-1000"])


def test_best_minds_the_direction(cli, out):
    assert cli(*SWEEP, "--best", "chrf").out == cli(*SWEEP, "--best", "ter").out == "step-1000\n"
    assert systems(cli(*SWEEP, "--best", "ter", "--format", "json")) == ["step-1000"]
    assert cli(*SWEEP, "--best", "bleu").code == 2


@pytest.mark.parametrize("fate", ["deleted", "broken"])
def test_a_checkpoint_that_is_gone_or_broken_keeps_its_scores_and_is_not_best(cli, out, fate):
    scores = cli(*SWEEP, "--format", "json").out
    (out / "step-1000.txt").unlink()
    if fate == "broken":
        write(out / "step-1000.txt", ["one row"])
    assert cli(*SWEEP, "--format", "json").out == scores
    best = cli(*SWEEP, "--best", "chrf")
    assert (best.out, f"are {fate}: step-1000" in best.err) == ("step-200\n", True)
    compared = cli("compare", "out/run", "--score", "chrf", "--format", "json")
    assert [(record["rank"], record["could_be_best"]) for record in compared.records] == [(1, True), (2, False)]
    assert f"are {fate}: step-1000" in compared.err
    if fate == "broken":
        with (out / "step-1000.txt").open("a") as file:
            print("still being written", file=file, flush=True)
            os.utime(file.name, (1e9, 1e9))
            assert cli(*SWEEP, "--best", "chrf").out == "step-200\n"
    write(out / "step-1000.txt", SYSTEMS[3])
    assert cli(*SWEEP, "--best", "chrf").out == "step-1000\n"
    assert cli("compare", "out/run", "--format", "json").records[1]["rank"] == 1


def test_no_checkpoint_is_best_on_different_rows_or_among_none(cli, tmp_path):
    for name, rows in (("r", 40), ("out/step-1", 38), ("out/step-2", 39)):
        write(
            tmp_path / f"{name}.jsonl",
            [json.dumps({"id": n, "text": text}) for n, text in enumerate(REFERENCES[:rows])],
        )
    for pattern, message in (("out", "other rows"), ("out/none*", "no checkpoint")):
        outcome = cli("sweep", pattern, "-r", "r.jsonl", "-o", message, "--unmatched", "shared", "--best", "chrf")
        assert (outcome.code, outcome.out, message in outcome.err) == (2, "", True)


def test_another_folder_replaces_nothing_and_a_moved_one_keeps_its_names(cli, out, tmp_path):
    write(tmp_path / "second/step-200.txt", SYSTEMS[2])
    first, line = cli(*SWEEP, "--format", "json").records, ["sweep", "second", *SWEEP[2:], "--format", "json"]
    for _ in range(2):
        assert cli(*line).records[2:] == first
    (tmp_path / "second").rename(tmp_path / "elsewhere")
    (tmp_path / "moved").mkdir()
    (out / "step-200.txt").rename(tmp_path / "moved/step-200.txt")
    assert systems(cli("sweep", "moved", *line[2:])) == ["second/step-200", "step-200", "step-1000"]
    checked = cli("verify", "out/run", "--rows", "2")
    assert (checked.code, "gone: second/step-200." in checked.err) == (0, True)


def test_deleted_checkpoints_with_old_settings_are_not_the_baseline(cli, out):
    cli(*SWEEP)
    (out / "step-200.txt").unlink()
    write(out / "step-2000.txt", SYSTEMS[2])
    assert "Not comparable" in cli(*SWEEP[:6], "-m", "chrf:beta=1").err
    assert systems(cli("compare", "out/run", "--score", "chrf", "--format", "json")) == ["step-1000", "step-2000"]


def test_damaged_tables_are_written_again(cli, out):
    cli(*SWEEP)
    for name in ("summary", "rows/step-200", "buckets/step-1000"):
        before = pq.read_table(file := out / f"run/{name}.parquet")
        file.write_text("junk")
        assert cli(*SWEEP).code == 0
        assert pq.read_table(file) == before


def test_a_broken_checkpoint_is_marked_and_the_others_are_scored(cli, out, read):
    write(out / "step-300.txt", SYSTEMS[1][:5])
    for expected in (["step-200", "step-300", "step-1000"], []):
        outcome = cli(*SWEEP, "--format", "json")
        assert (outcome.code, systems(outcome), read()) == (2, ["step-200", "step-1000"], expected)
        assert "step-300 is broken" in outcome.err
    write(out / "step-300.txt", SYSTEMS[1])
    assert (cli(*SWEEP).code, read()) == (0, ["step-300"])
    write(out / "step-400.txt", ["one row"])
    assert cli(*SWEEP).code == 2
    (out / "step-400.txt").unlink()
    assert cli(*SWEEP).code == 0


def test_a_file_that_is_being_written_waits(cli, out, monkeypatch):
    write(out / "step-300.txt", SYSTEMS[1][:5])
    write(out / "step-400.txt", SYSTEMS[2][:5])
    # One writer has its file open, and another, as on another machine, is seen only by its file's growth.
    monkeypatch.setattr(
        passes, "open_for_writing", lambda: write(out / "step-400.txt", SYSTEMS[2]) or open_for_writing()
    )
    with (out / "step-300.txt").open("a") as file:
        outcome = cli(*SWEEP, "--format", "json")
        assert (outcome.code, systems(outcome), outcome.err.count("still being")) == (0, ["step-200", "step-1000"], 2)
        file.write("\n".join(SYSTEMS[1][5:]))
    monkeypatch.setattr(passes, "open_for_writing", open_for_writing)
    assert len(systems(cli(*SWEEP, "--format", "json"))) == 4


def test_one_sweep_at_a_time(cli, out):
    (out / "run").mkdir()
    with FileLock(out / "run/.sweep.lock"):
        outcome = cli(*SWEEP)
    assert (outcome.code, "Another sweep" in outcome.err) == (1, True)
    assert cli(*SWEEP).code == 0


def test_watch_scores_files_as_they_appear(out):
    line = [sys.executable, "-m", "scorefleet", *SWEEP, "--watch", "--interval", "0.1", "--best", "chrf"]
    with subprocess.Popen(line, cwd=out.parent, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "step-1000\n"
            write(out / "step-2000.txt", REFERENCES)
            assert process.stdout.readline() == "step-2000\n"
        finally:
            process.send_signal(signal.SIGINT)


def test_a_pass_encodes_the_references_once_and_an_idle_one_loads_nothing(cli, command, out, stand_ins, encoded):
    line = [*SWEEP[:6], "-m", stand_ins.bertscore() + ",layer=1"]
    assert (cli(*line).code, sum(encoded)) == (0, 3 * 40)
    idle = command(*line, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (idle.code, "step-200" in idle.out, " torch\n" in idle.err) == (0, True, False)


def test_tensorboard_gets_each_score_once_and_in_the_order_of_its_steps(cli, out, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def events(run):
        found = EventAccumulator(str(tmp_path / "board" / run)).Reload().Scalars("chrf/chrf")
        return [event.step for event in found], [event.value for event in found]

    cli(*SWEEP)
    texts = {200: SYSTEMS[0], 1000: SYSTEMS[3]}
    for step, new in ((3000, REFERENCES), (4000, SYSTEMS[2]), (500, SYSTEMS[1]), (1000, SYSTEMS[2])):
        texts[step] = new
        write(out / f"step-{step}.txt", new)
        cli(*SWEEP, "--tensorboard", "board")
        expected = [scorefleet.score(texts[step], REFERENCES, "chrf")["chrf"] for step in sorted(texts)]
        assert events("step") == (sorted(texts), pytest.approx(expected))
    files = list(tmp_path.glob("board/step/*"))
    for epoch in ("0.25", "0.5", "1"):
        write(out / f"epoch{epoch}.txt", SYSTEMS[0])
    cli(*SWEEP, "--tensorboard", "board")
    assert (events("epoch")[0], list(tmp_path.glob("board/step/*"))) == ([250, 500, 1000], files)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """The arguments of a sweep of 3 checkpoints by 5 shards, how long it takes, and its run directory."""
    folder, (references, predictions) = tmp_path_factory.mktemp("large"), reports(40000, systems=3)
    pq.write_table(pa.table({"reference": references}), folder / "references.parquet")
    for step, texts in enumerate(predictions):
        pq.write_table(pa.table({"prediction": texts}), folder / f"step-{step}.parquet")
        os.utime(folder / f"step-{step}.parquet", (1e9, 1e9))
    line = [sys.executable, "-m", "scorefleet", "sweep", folder, "-r", folder / "references.parquet", "--workers", "1"]
    for run in ("compiled", "whole"):
        began = time.monotonic()
        subprocess.run([*line, "-o", folder / run], check=True, capture_output=True)
    return line, time.monotonic() - began, folder / "whole"


def stored(run):
    """Each record's key and generation. A shard that is scored again has a second record."""
    return sorted(place[:2] for index in RunDir(run).store.list_packs().values() for place in index.tolist())


def finishes_alike(line, run, whole):
    before = stored(run)
    subprocess.run([*line, "-o", run], check=True, capture_output=True)
    assert stored(run) == stored(whole), "no finished shard is scored again"
    for name in ("summary", "rows/step-0", "rows/step-2", "buckets/step-1"):
        assert pq.read_table(run / f"{name}.parquet") == pq.read_table(whole / f"{name}.parquet")
    return len(before)


def test_a_sweep_that_is_killed_at_any_moment_finishes_with_the_same_scores(large, tmp_path):
    line, seconds, whole = large
    rng = random.Random(0)
    kept = []
    for trial in range(3):
        with subprocess.Popen(
            [*line, "-o", tmp_path / str(trial)], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        ) as process:
            time.sleep(seconds * (0.25 + (trial + rng.random()) / 4))
            process.kill()
        kept.append(finishes_alike(line, tmp_path / str(trial), whole))
    assert max(kept) > 0


@pytest.mark.parametrize("limit", [100, 600_000])
def test_a_write_that_fails_for_want_of_room_loses_nothing(large, tmp_path, limit):
    """A limit on file size fails a write part way, as a full disk does: here at the first shard, or at a later one."""
    line, _, whole = large
    failed = subprocess.run(["prlimit", f"--fsize={limit}", *line, "-o", tmp_path], capture_output=True, text=True)
    assert (failed.returncode, failed.stdout, "Traceback" in failed.stderr) == (1, "", False)
    assert not list(tmp_path.rglob("*.tmp"))
    finishes_alike(line, tmp_path, whole)
