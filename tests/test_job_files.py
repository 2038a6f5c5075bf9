"""Job files: one command for several test sets, and a line and a fix for each mistake."""

import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import scorefleet
from fixtures.reports import reports
from scorefleet.cli.score import score
from scorefleet.inputs.checkpoint_names import run_and_step
from scorefleet.metrics.spec import parse_metric
from scorefleet.runtime.progress import Progress
from scorefleet.storage.run_dir import RunDir
from scorefleet.sweep import job_file, passes, reporting, running
from scorefleet.sweep.wildcards import matched_name
from scorefleet.sweep.yaml_values import parse

VAL, ON_VAL = reports(12, systems=2)
TEST, ON_TEST = VAL[::-1][:10], [texts[::-1][:10] for texts in ON_VAL]
JOB = """\
out: run
metrics: [chrf]
test_sets:
  val:  {references: val.txt,  predictions: "outputs/*/val.txt"}
  test: {references: test.txt, predictions: "outputs/*/test.txt"}
best: {test_set: val, score: chrf}
"""
RUN = ["run", "project/job.yaml", "--format", "json"]


def write(path, texts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(texts) + "\n")
    os.utime(path, (1e9, 1e9))


@pytest.fixture
def project(tmp_path):
    """step-200 is the best on val, and step-100 on test."""
    folder = tmp_path / "project"
    write(folder / "val.txt", VAL)
    write(folder / "test.txt", TEST)
    for step, val, test in ((100, ON_VAL[0], TEST), (200, VAL, ON_TEST[1])):
        write(folder / f"outputs/step-{step}/val.txt", val)
        write(folder / f"outputs/step-{step}/test.txt", test)
    (folder / "job.yaml").write_text(JOB + "report: false\n")
    return folder


def values(outcome):
    return {(each["test_set"], each["system"]): each["value"] for each in json.loads(outcome.out)}


def chrf(predictions, references):
    return scorefleet.score(predictions, references, "chrf")["chrf"]


def test_one_run_scores_picks_and_reports_and_the_next_does_nothing(cli, project, tmp_path, monkeypatch):
    (project / "job.yaml").write_text(JOB + "tensorboard: board\nray: off\n")
    first = cli(*RUN)
    assert first.code == 0, first.err
    assert values(first) == {("val", "step-200"): chrf(VAL, VAL), ("test", "step-200"): chrf(ON_TEST[1], TEST)}
    test_sets = RunDir(project / "run").manifest().test_sets
    assert list(test_sets) == ["val", "test"]
    assert all(list(each.systems) == ["step-100", "step-200"] for each in test_sets.values())
    assert str(project / "run/report.html") in first.err
    assert "step-200" in (project / "run/report.html").read_text()
    assert (list(tmp_path.iterdir()), Path.cwd()) == ([project], tmp_path)

    def files():
        return {file: file.stat().st_mtime_ns for file in project.rglob("*.*") if not file.name.endswith(".lock")}

    before = files()
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); import scorefleet.cli.app as a; a.main()"  # noqa: E501
    idle = subprocess.run([sys.executable, "-c", program, *RUN], capture_output=True, text=True)
    assert (idle.returncode, idle.stdout, files()) == (0, first.out, before)
    assert not {"torch", "ray", "matplotlib", "tensorboardX", "wandb", "mlflow"} & set(idle.stderr.split())

    redrawn = []
    monkeypatch.setattr(reporting, "_write", lambda *arguments: redrawn.append(True))
    (project / "run/report.html").unlink()
    cli(*RUN)
    shutil.rmtree(project / "outputs/step-200")
    assert list(values(cli(*RUN))) == [("val", "step-100"), ("test", "step-100")]
    assert len(redrawn) == 2


def test_a_model_named_by_a_relative_path_loads_once_for_all_test_sets(cli, project, stand_ins, monkeypatch):
    from scorefleet_kernels.neural.encoder import PackedEncoder

    loads, load = [], PackedEncoder.__init__
    monkeypatch.setattr(PackedEncoder, "__init__", lambda *a, **k: loads.append(1) or load(*a, **k))
    model = parse_metric(stand_ins.bertscore()).options["model"]
    (project / "model").symlink_to(model)
    job = JOB.replace("[chrf]", '[chrf, "bertscore:model=model,layer=1"]')
    (project / "job.yaml").write_text(job + "report: no\n")
    assert {each["test_set"] for each in cli(*RUN).records if "bertscore" in each["score"]} == {"val", "test"}
    assert len(loads) == 1


def test_a_failing_test_set_or_checkpoint_stops_no_other(cli, project):
    (project / "test.txt").rename(project / "elsewhere.txt")
    outcome = cli(*RUN)
    assert (outcome.code, list(values(outcome))) == (2, [("val", "step-200")])
    assert "Test set test:" in outcome.err
    (project / "elsewhere.txt").rename(project / "test.txt")
    assert len(cli(*RUN).records) == 2
    write(project / "outputs/step-200/test.txt", TEST[:3])
    outcome = cli(*RUN)
    assert (outcome.code, list(values(outcome))) == (2, [("val", "step-200")]), "the earlier file's score is not shown"
    assert "step-200 in test is broken" in outcome.err
    assert "step-200 has no scores on test yet" in outcome.err


def test_edited_references_keep_the_name_and_lose_no_score(cli, project):
    cli(*RUN)
    editions = [[f"edition {number}", *VAL[1:]] for number in range(3)]
    for references in editions:
        write(project / "val.txt", references)
        outcome = cli(*RUN)
        assert values(outcome)["val", "step-200"] == chrf(VAL, references)
    assert "kept, as the test set val-4" in outcome.err
    run = RunDir(project / "run")
    test_sets = run.manifest().test_sets
    for name, references in zip(("val-2", "val-3", "val-4", "val"), [VAL, *editions], strict=True):
        entry = test_sets[name].systems["step-200"]
        rows = scorefleet.score(VAL, references, "chrf").rows["chrf"].to_pylist()
        assert run.tables.rows(entry, entry.metrics[0])["chrf"].to_pylist() == pytest.approx(rows)


def test_top_level_keys_serve_every_test_set_and_predictions_may_be_named(cli, project):
    rows = [{"split": split, "report": text} for split, texts in (("no", VAL), ("010", TEST)) for text in texts]
    write(project / "all.jsonl", map(json.dumps, rows))
    (project / "job.yaml").write_text("""\
out: run
metrics: chrf
references: all.jsonl
reference-column: report
format: json
report: off
wandb: off
test_sets:
  val: &val
    split: no
    by_position: yes
    predictions: {first: outputs/step-100/val.txt, ours: "outputs/*/val.txt"}
  test:
    <<: *val
    split: 010
    predictions: [outputs/step-200/test.txt]
""")
    assert values(cli("run", "project/job.yaml")) == {
        ("val", "first"): chrf(ON_VAL[0], VAL),
        ("val", "ours/step-200"): chrf(VAL, VAL),
        ("test", "test"): chrf(ON_TEST[1], TEST),
    }


def test_a_job_without_test_sets_is_a_sweep(cli, project):
    (project / "job.yaml").write_text(
        "out: run\nmetrics: [chrf]\nreferences: val.txt\npredictions: outputs/*/val.txt\nbest: chrf\nreport: false\n"
    )
    assert values(cli(*RUN)) == {("val", "step-200"): chrf(VAL, VAL)}


def test_a_checkpoint_with_references_of_its_own_that_differ_stops_no_other(cli, project):
    for step, references in ((1, VAL), (2, VAL[::-1]), (3, VAL)):
        rows = [{"prediction": text, "reference": each} for text, each in zip(ON_VAL[0], references, strict=True)]
        write(project / f"both/step-{step}.jsonl", map(json.dumps, rows))
    (project / "job.yaml").write_text("{out: run, metrics: chrf, test_set: val, predictions: both, report: false}")
    outcome = cli(*RUN)
    assert (outcome.code, list(values(outcome))) == (2, [("val", "step-1"), ("val", "step-3")])
    assert "step-2 is broken: The test set val has other references" in outcome.err


def test_the_report_has_the_jobs_slices_and_follows_its_files(cli, project):
    def write_rows(path, column, cells):
        write(project / path, [json.dumps({"id": f"s{row}", column: cell}) for row, cell in enumerate(cells)])

    write_rows("all/wanted.jsonl", "reference", VAL)
    write_rows("all/step-1.jsonl", "prediction", ON_VAL[0])
    write_rows("all/patients.jsonl", "site", ["north", "south"] * 6)
    (project / "job.yaml").write_text("""\
out: run
metrics: [chrf]
metadata: all/patients.jsonl
test_sets: {val: {references: all/wanted.jsonl, predictions: all/*}}
report: {by: site}
""")
    assert list(values(cli(*RUN))) == [("val", "step-1")]
    write_rows("all/patients.jsonl", "site", ["north", "uptown"] * 6)
    write_rows("all/wanted.jsonl", "reference", VAL[::-1])
    assert cli(*RUN).code == 0
    page = (project / "run/report.html").read_text()
    assert ("uptown" in page, "south" in page, "val-2" in page) == (True, False, False)


def test_two_files_never_share_a_name(cli, project):
    job = JOB.replace('"outputs/*/val.txt"', "[outputs/step-100/val.txt, outputs/step-200/val.txt]")
    (project / "job.yaml").write_text(job + "report: false\n")
    outcome = cli(*RUN)
    assert outcome.code == 2
    assert "would both be called val" in outcome.err


def test_watch_reports_the_best_as_its_files_appear(cli, project, monkeypatch):
    (project / "outputs/step-200/test.txt").unlink()
    events = [lambda: None, lambda: write(project / "outputs/step-200/test.txt", TEST), sys.exit]
    monkeypatch.setattr(passes, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(running.time, "sleep", lambda seconds: seconds == 7 and events.pop(0)())
    outcome = cli("run", "project/job.yaml", "--watch", "--interval", "7", "--format", "csv")
    assert [line.rpartition(",")[2] for line in outcome.out.splitlines()] == [
        "test_set",
        "val",
        "test_set",
        "val",
        "test",
    ]


@pytest.mark.parametrize(
    ("glob", "path", "name", "step"),
    [
        ("*/val.jsonl", "step-100/val.jsonl", "step-100", 100),
        ("*/val_*.jsonl", "base/val_200.jsonl", "base/200", 200),
        ("**/val.jsonl", "base/seed_1/step-5/val.jsonl", "base/seed_1/step-5", 5),
        ("*", "step-3.jsonl.gz", "step-3", 3),
        ("*/val.*", "step-3/val.csv", "step-3", 3),
        ("*/checkpoint-*/val.json", "base/checkpoint-500/val.json", "base/500", 500),
        ("*/seed_*/val.json", "base/seed_0/val.json", "base/seed_0", None),
        ("val_epoch*.json", "val_epoch0.5.json", "epoch0.5", 0.5),
        ("step-*/beam*/val.json", "step-9/beam4/val.json", "step-9/4", 9),
        ("*/val", "step-7/val/preds.csv", "step-7/preds", 7),
    ],
)
def test_a_system_is_named_by_what_the_wildcards_matched(glob, path, name, step):
    assert matched_name(path, glob.split("/")) == name
    assert run_and_step(name)[1] == step


@pytest.mark.parametrize(
    ("old", "new", "line", "fix"),
    [
        ("metrics:", "metrcs:", 2, "Did you mean metrics?"),
        ("{references: test", "{refrences: test", 5, "Did you mean references?"),
        ("score: chrf", "scores: chrf", 6, "Did you mean score?"),
        ("", "out: other", 7, "already on line 1"),
        ("  test:", "  val:", 5, "already on line 4"),
        ("", "id-column: a\nid_column: b", 8, "already on line 7"),
        ("", "ray: no", 7, "ray takes auto, off, local"),
        ("", "wandb: yes", 7, "wandb: [ENTITY/]PROJECT"),
        ("", "workers: many", 7, "a whole number"),
        ("", "workers: true", 7, "a whole number"),
        ("", "workers: 0", 7, "above 0"),
        ("", "wait: nan", 7, "a number"),
        ("", "by_position: maybe", 7, "true or false"),
        ("", "section: finding", 7, "one of findings"),
        ("", "device:", 7, "has no value"),
        ("", "clean: [tag]", 7, "tags"),
        ("", "preset: r2gn", 7, "r2gen"),
        ("", "format: yaml", 7, "one of table"),
        ("", "baseline: step-100", 7, "under `report`"),
        ("", "system_column: model", 7, "Use `score`"),
        ("", "\tray: off", 7, "tabs"),
        ("", "predictions: */val.txt", 7, "in quotes"),
        ("", 'source: "C:\\data"', 7, "single quotes"),
        ("", "---\nout: other", 7, "one job"),
        ("out: run", "out: [a, b]", 1, "takes one value"),
        ("out: run", "# no directory", 2, "out: run"),
        ("[chrf]", "[chrf", 2, "Close each ["),
        ("[chrf]", "[chrf, blue]", 2, "Did you mean bleu?"),
        ("[chrf]", "[bleu:tokenize=zh,lowercase=true]", 2, "in quotes"),
        ("[chrf]", "\n  - chrf\n  - bleu: tokenize=zh", 4, "no space after the colon"),
        ("[chrf]", "[]", 2, "empty"),
        ("{references: test.txt,", "{references:test.txt,", 5, "space after the colon"),
        ("{references: test.txt,", "{metrics: bleu,", 5, "at the top"),
        (', predictions: "outputs/*/test.txt"', "", 5, "no predictions"),
        ("test_set: val", "test_set: dev", 6, "It has val, test"),
        ("test_set: val, ", "", 6, "test_set: val"),
        ("score: chrf", "score: bleu", 6, "They are chrf"),
    ],
)
def test_a_mistake_gets_its_line_and_its_fix_before_anything_is_written(cli, project, old, new, line, fix):
    (project / "job.yaml").write_text(JOB.replace(old, new, 1) if old else f"{JOB}{new}\n")
    outcome = cli(*RUN)
    assert (outcome.code, outcome.out) == (2, "")
    assert outcome.err.startswith(f"Error: project/job.yaml, line {line}: ")
    assert fix in outcome.err
    assert not (project / "run").exists()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"Small left effusion.",
        b"Small left effusion: new",
        b"out: \xff",
        b"&a {<<: *a}",
        b"- " * 2000,
        b"#" * 2**21,
    ],
    ids=["empty", "text", "text with a colon", "bytes", "endless", "deep", "large"],
)
def test_what_is_no_job_file_is_refused_and_not_quoted(cli, project, content):
    (project / "job.yaml").write_bytes(content)
    outcome = cli(*RUN)
    assert outcome.code == 2
    assert "project/job.yaml" in outcome.err
    assert "effusion" not in outcome.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(cli, project, encoding):
    (project / "job.yaml").write_text(JOB + "report: false\n", encoding, newline="\r\n")
    assert len(cli(*RUN).records) == 2


def test_every_option_of_score_is_a_key_or_is_refused_with_a_reason():
    options = set(inspect.signature(score).parameters) - {"changes", "form", "context"} | {"set", "format"}
    assert options <= {*job_file.JOB_KEYS, *job_file.TEST_SET_KEYS, *job_file._NOT_IN_JOBS}


def test_the_shipped_jobs_are_valid():
    configs = Path(__file__).parents[1] / "configs"
    in_cluster = next(yaml.safe_load_all((configs / "cronjob.yaml").read_bytes()))["data"]["job.yaml"]
    for root in (job_file.read_job_file(configs / "job.yaml"), parse(in_cluster.encode(), "job.yaml")):
        assert [inputs.test_set for inputs in job_file.job_of(root, Progress()).job.test_sets] == ["val", "test"]
