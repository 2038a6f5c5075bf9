"""`label`: order, resuming, privacy and refusals. tests/test_neural_parity.py holds the labels to the packages'."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scorefleet
from fixtures.reports import reports
from scorefleet import InputError
from scorefleet.api import labelling
from scorefleet.metrics.base import MeanMetric, Needs
from scorefleet.runtime import planning

TEXTS, (PREDICTIONS,) = reports(100)
IDS = [f"s{row}" for row in range(100)]


@dataclass(frozen=True)
class Initial(MeanMetric):
    name = "initial"
    needs = Needs.DEVICE
    seen = []  # noqa: RUF012
    most = [float("inf")]  # noqa: RUF012

    def statistics(self, batch, fitted):
        return [0] * len(batch)

    def labels(self, batch):
        if len(self.seen) >= self.most[0]:
            raise InterruptedError
        texts = batch.texts.to_pylist()
        self.seen.extend(texts)
        return pa.table({"initial": [text[:1] for text in texts], "letters": [list(text[:2]) for text in texts]})


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(labelling, "PART_ROWS", 40)
    monkeypatch.setattr(planning, "CPU_MODEL_BYTES", 2000)
    Initial.seen.clear()
    Initial.most[0] = float("inf")


def test_rows_keep_their_order_and_a_repeated_text_is_labelled_once():
    texts = [*TEXTS[:20], "", *TEXTS[:19], *TEXTS[50:]]
    table = scorefleet.label(texts, Initial())
    assert table["id"].to_pylist() == [str(row) for row in range(1, 91)]
    assert table["initial"].to_pylist() == [text[:1] for text in texts]
    assert sorted(Initial.seen) == sorted(set(texts))


def test_it_resumes_within_a_part_and_redoes_only_what_changed(tmp_path):
    rows = pa.table({"id": IDS, "report": TEXTS})
    expected = scorefleet.label(rows, Initial()).to_pydict()
    Initial.seen.clear()
    Initial.most[0] = 55
    with pytest.raises(scorefleet.ScorefleetError):
        scorefleet.label(rows, Initial(), out=tmp_path)
    assert [file.name for file in tmp_path.glob("[!.]*")] == ["part-000000.parquet"]
    Initial.most[0] = float("inf")
    assert scorefleet.label(rows, Initial(), out=tmp_path).to_pydict() == expected
    assert sorted(Initial.seen) == sorted(TEXTS)
    assert pq.read_table(tmp_path).to_pydict() == expected

    Initial.seen.clear()
    (tmp_path / "part-000001.parquet").write_text("damaged")
    assert scorefleet.label(rows[:80], Initial(), out=tmp_path)["id"].to_pylist() == IDS[:80]
    assert sorted(Initial.seen) == sorted(TEXTS[40:80])
    assert [file.name for file in sorted(tmp_path.glob("[!.]*"))] == [
        "_SUCCESS",
        *(f"part-00000{n}.parquet" for n in "01"),
    ]


def test_what_is_refused_costs_nothing(tmp_path):
    pq.write_table(pa.table({"report": TEXTS}), tmp_path / "part-0.parquet")
    scorefleet.score(["a"], ["a"], "chrf", out=tmp_path / "run")
    for texts, metrics, out, message in [
        (TEXTS, "bleu", None, "bleu gives no labels. Name any of these with -m: chexbert, radgraph"),
        (TEXTS, [Initial(), Initial()], None, "named twice"),
        ([*TEXTS, 7], Initial(), None, "row 101"),
        (tmp_path, Initial(), tmp_path, "Parquet files of its own"),
        (TEXTS, Initial(), tmp_path / "run/labels", "outside any run directory"),
        (TEXTS, Initial(), "s3://bucket/labels", "local folder"),
    ]:
        with pytest.raises(InputError, match=message):
            scorefleet.label(texts, metrics, out=out)
    assert Initial.seen == []


def test_the_command_gives_the_labels_that_scoring_compares(cli, stand_ins, tmp_path):
    (tmp_path / "reports.jsonl").write_text(
        "".join(json.dumps({"study_id": i, "report": t}) + "\n" for i, t in zip(IDS, TEXTS, strict=True))
    )
    outcome = cli("label", "reports.jsonl", "-m", stand_ins.chexbert(), "-m", stand_ins.radgraph(), "-o", "labels")
    assert (outcome.code, outcome.out, outcome.err.count("study_id")) == (0, "labels\n", 1)
    table = pq.read_table(tmp_path / "labels")
    assert (table["id"].to_pylist(), table.num_columns) == (IDS, 1 + 14 + 1)
    rows = scorefleet.score(PREDICTIONS, TEXTS, stand_ins.chexbert()).rows
    for finding in table.column_names[1:-1]:
        assert table[finding].to_pylist() == rows[f"{finding}-reference"].to_pylist()
    entity = next(entity for entities in table["radgraph"].to_pylist() for entity in entities)
    assert list(entity) == ["text", "label", "start", "end", "relations"]
    files = [tmp_path / "labels", *tmp_path.glob("labels/*.parquet")]
    assert [file.stat().st_mode & 0o077 for file in files] == [0] * 4


def test_a_killed_command_is_finished_by_the_same_one(stand_ins, tmp_path):
    texts, _ = reports(3000, systems=0)
    (tmp_path / "reports.txt").write_text("\n".join(texts))
    line = [sys.executable, "-m", "scorefleet", "label", "reports.txt", "-m", stand_ins.chexbert(), "-o", "labels"]
    with subprocess.Popen(line, cwd=tmp_path) as process:
        while not list(tmp_path.glob("labels/.pieces/[!.]*")) and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not (tmp_path / "labels/_SUCCESS").exists()
    subprocess.run(line, cwd=tmp_path, check=True)
    assert pq.read_table(tmp_path / "labels").to_pydict() == scorefleet.label(texts, stand_ins.chexbert()).to_pydict()
