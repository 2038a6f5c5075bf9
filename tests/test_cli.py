"""`score`, `metrics`, `download` and `verify` as a user meets them."""

import csv
import io
import os
import pty
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fixtures.reports import reports
from scorefleet.metrics.registry import METRICS

REFERENCES, (PREDICTIONS,) = reports(30)
ODD_NAME = "=a_b|c&[red]<i>"


@pytest.fixture(autouse=True)
def files(tmp_path):
    for name, texts in (("p", PREDICTIONS), (ODD_NAME, REFERENCES), ("r", REFERENCES), ("short", PREDICTIONS[1:])):
        (tmp_path / f"{name}.txt").write_text("\n".join(texts))


def test_formats(cli):
    def shown(form):
        return cli("score", "p.txt", f"{ODD_NAME}.txt", "-r", "r.txt", "--format", form)

    records = shown("json").records
    assert list(records[0]) == ["system", "score", "value", "low", "high", "rows", "signature", "test_set"]
    assert len(records) == 2 * 11
    rows = list(csv.DictReader(io.StringIO(shown("csv").out)))
    assert [float(row["value"]) for row in rows] == [record["value"] for record in records]
    assert rows[-1]["system"] == "'" + ODD_NAME
    table, value = shown("table").out, f"{records[0]['value']:.4f}"
    assert (len(table.splitlines()), value in table, ODD_NAME in table, "recall" in table) == (12, True, True, False)
    assert shown("markdown").out.splitlines()[3].startswith(r"| =a\_b\|c\&\[red\]\<i\> | 100.0000 | 1.0000 |")
    assert r"=a\_b\textbar{}c\&{[}red{]}\textless{}i\textgreater{} & 100.0000 & 1.0000" in shown("latex").out


def test_repeated_and_empty_outputs_are_seen_at_a_glance(cli, tmp_path):
    (tmp_path / "same.txt").write_text("\n" + "No effusion.\n" * 29)
    assert "same: rows 30, empty 1, distinct 2, length ratio 0.0" in cli("score", "same.txt", "-r", "r.txt").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gone.txt -r r.txt", "gone.txt does not exist"),
        ("short.txt -r r.txt -m bertscore:model=never/fetched", "29"),
        ("p.txt -r r.txt -m blue", "Did you mean bleu?"),
        ("p.txt -r r.txt -m meteor", "two definitions"),
        ("p.txt -r r.txt -m bleu:stem=true", "bleu has no option 'stem'"),
        ("p.txt -r r.txt -m rouge:stem", "true or false"),
        ("p.txt -r r.txt -m chrf:char_order=0", "from 1 to 16"),
        ("p.txt -r r.txt -m chrf:beta=nan", "from 0 to 1000"),
        ("p.txt -r r.txt -m bertscore:model=owner/unknown", "bertscore:layer=N"),
        ("p.txt -r r.txt --ray yes", "--ray takes"),
        ("p.txt -r r.txt --workers 0", "--workers must be above 0"),
        ("p.txt -r r.txt -o p.txt", "p.txt"),
        ("p.txt -r r.txt --preset r2", "There is no preset"),
        ("p.txt -r r.txt --set bleu:lowercase=true", "Without --preset"),
    ],
)
def test_bad_input_exits_2_with_one_message(cli, arguments, message):
    outcome = cli("score", *arguments.split())
    assert (outcome.code, outcome.out, outcome.err.count("Error: ")) == (2, "", 1)
    assert message in outcome.err
    assert not any(text[:20] in outcome.err for text in PREDICTIONS)


def test_metrics_lists_each_with_its_options(cli):
    out = cli("metrics").out
    assert [line.partition(":")[0] for line in out.splitlines() if not line.startswith(" ")] == list(METRICS)
    assert "stem: true or false [false]" in out


def test_progress_is_drawn_on_a_terminal(tmp_path):
    references, (predictions,) = reports(60000)
    pq.write_table(pa.table({"prediction": predictions, "reference": references}), tmp_path / "long.parquet")
    ours, theirs = pty.openpty()
    line = [sys.executable, "-m", "scorefleet", "score", tmp_path / "long.parquet", "-m", "ter", "--workers", "1"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        drawn = b""
        while b" left" not in drawn:
            drawn += os.read(ours, 4096)
        process.send_signal(2)
        assert process.communicate(timeout=30)[0] == b""
    os.close(ours)
    assert b"/60,000" in drawn
    assert b"rows/s" in drawn
    assert process.returncode == 130


def test_what_download_fetched_scores_without_a_network(command, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    spec, offline = "bertscore:model=sentence-transformers/all-MiniLM-L6-v2,layer=2", {"HF_HUB_OFFLINE": "1"}
    assert command("download", "-m", spec, "-m", "bleu").out == "bertscore: ready\nbleu: ready\n"
    outcome = command("score", "r.txt", "-r", "r.txt", "-m", spec, "--format", "json", env=os.environ | offline)
    assert outcome.values["bertscore-f1"] == pytest.approx(1, abs=1e-3)


def test_verify_lexical_metrics(cli, tmp_path):
    specs = "bleu sentence-bleu:lowercase=true nltk-bleu:smoothing=4 coco-bleu rouge:stem=true,lsum=true coco-rouge"
    specs += " chrf ter cider rouge:tokenize=unicode,stem=true" + " coco-meteor" * bool(shutil.which("java"))
    assert (
        cli("score", "p.txt", "r.txt", "-r", "r.txt", *(f"-m{spec}" for spec in specs.split()), "-o", "run").code == 0
    )
    outcome = cli("verify", "run", "--rows", "7")
    assert (outcome.code, outcome.out.count("agrees")) == (0, len(specs.split())), outcome.out + outcome.err


def test_verify_notices_a_wrong_score_a_changed_file_and_a_missing_package(cli, tmp_path):
    cli("score", "p.txt", "-r", "r.txt", "-m", "chrf", "-o", "run")
    (bare := tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    outcome = cli("verify", "run", "--python", bare)
    assert (outcome.code, "lacks sacrebleu" in outcome.err, "not checked" in outcome.out) == (2, True, True)
    rows = pq.read_table(tmp_path / "run/rows/p.parquet")
    pq.write_table(rows.set_column(1, "chrf", [rows["chrf"].to_numpy() + 1e-9]), tmp_path / "run/rows/p.parquet")
    outcome = cli("verify", "run")
    assert (outcome.code, "DIFFERS" in outcome.out) == (1, True)
    (tmp_path / "p.txt").write_text("\n".join(PREDICTIONS[::-1]))
    outcome = cli("verify", "run")
    assert (outcome.code, "has changed" in outcome.err) == (2, True)


@pytest.mark.official
def test_verify_neural_metrics(cli, stand_ins):
    specs = [stand_ins.bertscore() + ",layer=2,idf=true", stand_ins.comet(), stand_ins.chexbert(), stand_ins.radgraph()]
    assert cli("score", "p.txt", "-r", "r.txt", *(f"-m{spec}" for spec in specs), "-o", "run").code == 0
    outcome = cli("verify", "run", "--rows", "12")
    assert (outcome.code, outcome.out.count("agrees")) == (0, 4), outcome.out + outcome.err
