"""`compare` and `report`, and simulations of the statistics behind them."""

import base64
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sacrebleu
from sacrebleu.significance import PairedTest

import scorefleet
from fixtures.reports import reports
from scorefleet.metrics.base import Metric, inverse
from scorefleet.metrics.registry import METRICS, metric_class
from scorefleet.report.resampling import ROUNDS
from scorefleet.stats import bootstrap
from scorefleet.stats.significance import could_be_best, p_values

REFERENCES, SYSTEMS = reports(300, systems=3)
SITES = ["north", "<b>south</b>", "north"] * 100
HOSTILE = "<img src=x onerror=alert(1)>$x^$"


@pytest.fixture
def run(tmp_path):
    columns = {"id": range(300), "reference": REFERENCES, "site": SITES, "patient": [row // 10 for row in range(300)]}
    pq.write_table(pa.table(columns), tmp_path / "references.parquet")
    close = [*SYSTEMS[2][:-2], *SYSTEMS[1][-2:]]
    files = {}
    for name, texts in {"step-1": SYSTEMS[0], "step-2": SYSTEMS[2], "step-3": close, HOSTILE: SYSTEMS[0]}.items():
        (file := tmp_path / f"{len(files)}.txt").write_text("\n".join(texts))
        files[name] = file
    return lambda metrics=("bleu", "ter"): scorefleet.score(
        files, tmp_path / "references.parquet", metrics, out=tmp_path / "run"
    )


def test_compare(cli, run):
    result = run()
    records = cli("compare", "run", "--format", "json").records
    for record, own in zip(
        sorted(records, key=lambda r: result.systems.index(r["system"])), result.records, strict=True
    ):
        assert {name: record[name] for name in own} == pytest.approx(own)
        assert record["difference"] == pytest.approx(own["value"] - result["step-1", own["score"]])
    for score in ("bleu", "ter"):
        _, better, close, same = (record for record in records if record["score"] == score)
        assert (better["p_value"], same["p_value"], same["difference_high"]) == pytest.approx((1 / 10001, 1, 0))
        assert better["difference_low"] * better["difference_high"] > 0
        assert [record["could_be_best"] for record in (better, close, same)] == [True, True, False]
        assert {better["rank"], close["rank"]} == {1, 2}
    table = cli("compare", "run", "--baseline", "step-2", "--score", "ter").out
    assert re.search(r"ter +step-2 +[\d.]+ +baseline", table)
    assert "bleu" not in table
    assert cli("compare", "run", "--baseline", "step-9").code == cli("compare", "elsewhere").code == 2


def test_scores_with_other_settings_or_references_are_never_compared(cli, run, tmp_path):
    scorefleet.score({"a": SYSTEMS[0]}, REFERENCES, "bleu", out=tmp_path / "two")
    scorefleet.score({"b": SYSTEMS[1]}, REFERENCES, "bleu:lowercase=true", out=tmp_path / "two")
    assert cli("compare", "two").code == 2
    run()
    scorefleet.score({"other": SYSTEMS[0]}, SYSTEMS[1], "bleu", out=tmp_path / "run")
    records = cli("compare", "run", "--format", "json").records
    assert {(r["test_set"], r["baseline"]) for r in records} == {("references", "step-1"), ("default", "other")}


def test_one_row_is_no_evidence(cli, tmp_path):
    scorefleet.score({"a": ["clear"], "b": ["xyz"]}, ["clear"], "chrf", out=tmp_path / "run")
    assert [(r["p_value"], r["could_be_best"]) for r in cli("compare", "run", "--format", "json").records] == [
        (1, True)
    ] * 2


def test_slices_and_groups(cli, run, tmp_path):
    run()
    records = cli("compare", "run", "--by", "site", "--score", "bleu", "--format", "json").records
    south = next(record for record in records if record["slice"] == SITES[1])
    assert (south["rows"], south["value"]) == (
        100,
        pytest.approx(scorefleet.score(SYSTEMS[0][1::3], REFERENCES[1::3])["bleu"]),
    )
    refused = cli("compare", "run", "--by", "reference")
    assert (refused.code, REFERENCES[0][:20] in refused.err) == (2, False)
    assert cli("compare", "run", "--group", "patient").code == 0
    (tmp_path / "1.txt").unlink()
    assert cli("compare", "run", "--by", "site", "--score", "bleu", "--format", "json").records == records
    (tmp_path / "references.parquet").unlink()
    assert (cli("compare", "run").code, cli("compare", "run", "--by", "site").code) == (0, 2)


def test_grouping_widens_the_interval_of_rows_that_repeat(cli, tmp_path):
    columns = {"prediction": SYSTEMS[0] * 9, "reference": REFERENCES * 9, "patient": [*range(300)] * 9}
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    cli("score", "rows.parquet", "-m", "chrf", "-o", "run")
    (by_row,), (by_patient,) = (
        cli("compare", "run", *group, "--format", "json").records for group in ([], ["--group", "patient"])
    )
    assert (by_patient["high"] - by_patient["low"]) / (by_row["high"] - by_row["low"]) == pytest.approx(3, rel=0.15)


def test_the_test_agrees_with_sacrebleus_approximate_randomisation(cli, tmp_path):
    references, (first, second) = reports(500, systems=2)
    for swapped in (12, 40, 80):
        mixed = {"base": first, "mixed": second[:swapped] + first[swapped:]}
        scorefleet.score(mixed, references, "bleu", out=tmp_path / "run")
        test = PairedTest(list(mixed.items()), {"BLEU": sacrebleu.BLEU(references=[references])}, None, "ar", 2000)
        expected = test()[1]["BLEU"][1].p_value
        assert cli("compare", "run", "--format", "json").records[1]["p_value"] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("rows", [500, 5000, 200_000])
def test_intervals_cover_and_tests_hold_their_level(rows):
    """Four systems of one quality, with skewed scores that share each row's difficulty."""
    trials = 1000
    rng = np.random.default_rng(rows)
    assigned = bootstrap.assign(rows, None)
    sizes = np.bincount(assigned).astype(np.float64)
    # A sum of gamma variables is one, so each bucket's sum is drawn whole.
    sums = rng.gamma(2 * sizes, 1, (trials, 1, len(sizes))) + rng.gamma(sizes, 1, (trials, 4, len(sizes)))
    drawn = np.concatenate(
        [(sums.reshape(-1, len(sizes)) @ w.T) / (w @ sizes) for w in bootstrap.draw(len(sizes), ROUNDS)], 1
    )
    values = sums.sum(2) / rows
    drawn = drawn.reshape(trials, 4, -1)
    low, high = bootstrap.interval(drawn[:, :, : bootstrap.RESAMPLES])
    assert 0.93 <= np.mean((low <= 3) & (high >= 3)) <= 0.97
    low, high = bootstrap.interval(drawn[:, 1] - drawn[:, 0])
    assert 0.93 <= np.mean((low <= 0) & (high >= 0)) <= 0.97
    trials = list(zip(values, drawn, strict=True))
    assert 0.03 <= np.mean([p_values(*trial, 0).min() < 0.05 for trial in trials]) <= 0.07
    assert 0.93 <= np.mean([could_be_best(*trial) for trial in trials]) <= 0.97


@pytest.mark.parametrize("shape", ["independent", "drifting", "sparse"])
def test_could_be_best_is_the_test_of_every_pair_in_every_resample(shape):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(60, 200))
    if shape == "drifting":
        rows = rows.cumsum(axis=0)
    if shape == "sparse":
        rows *= rng.random(rows.shape) < 0.02
    rows += np.linspace(0, 0.3, 60)[:, None] * rows.std()
    rows[-1] = rows[-2]
    values = rows.mean(axis=1)
    drawn = rows @ np.vstack(list(bootstrap.draw(200, 2))).T / 200
    expected = []
    for own, resampled in zip(values, drawn, strict=True):
        centred = drawn - resampled - (values - own)[:, None]
        spreads = np.maximum(np.sqrt(np.mean(centred**2, axis=1)), 1e-9)
        by_chance = (centred / spreads[:, None]).max(axis=0)
        expected.append(np.mean(by_chance >= ((values - own) / spreads).max() - 1e-4) > 0.05)
    assert 2 < sum(expected) < 58
    assert could_be_best(values, drawn).tolist() == could_be_best(-values, -drawn, -1).tolist() == expected


@dataclass(frozen=True)
class Excess(Metric):
    """As RadCliQ: lower is better, it can be negative, and its inverse is what gets shown."""

    name = "excess"
    lower_is_better = ("excess",)
    inverses: ClassVar = {"inverse": "excess"}

    @property
    def score_names(self):
        return ["inverse", "excess"]

    def statistics(self, batch, fitted):
        return [float(text.split()[1]) for text in batch.texts.take(batch.predictions).to_pylist()]

    def scores(self, sums, rows):
        return {"inverse": inverse(sums[:, 0] / rows), "excess": sums[:, 0] / rows}


def test_an_inverse_is_ranked_and_tested_by_its_base(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(METRICS, "excess", f"{__name__}:Excess")
    monkeypatch.setattr("scorefleet.sweep.passes.SETTLE_SECONDS", 0)
    (tmp_path / "out").mkdir()
    (tmp_path / "r.txt").write_text("clear\n" * 40)
    for step, mean in enumerate((2, -1, 1)):
        (tmp_path / f"out/step-{step}.txt").write_text("".join(f"is {mean + (n - 20) / 10}\n" for n in range(40)))
    assert cli(*"sweep out -r r.txt -m excess -o run --best inverse".split()).out == "step-1\n"
    records = cli("compare", "run", "--format", "json").records
    for shown, base in zip(records[:3], records[3:], strict=True):
        assert all(shown[field] == base[field] for field in ("rank", "p_value", "could_be_best"))
    assert [record["rank"] for record in records[:3]] == [3, 1, 2]
    assert [records[1][field] for field in ("value", "low", "high", "difference", "difference_low")] == [None] * 5
    assert (records[2]["low"], records[2]["high"]) == (1 / records[5]["high"], 1 / records[5]["low"])
    for form in ("table", "markdown", "latex"):
        assert "n/a" in cli("compare", "run", "--format", form).out
    assert cli("report", "run", "--worst", "1", "-o", "worst.html").code == 0
    assert f"is {-1 + 19 / 10}" in (tmp_path / "worst.html").read_text()


def test_a_note_that_a_model_is_the_published_one_does_not_part_its_scores(cli, run, tmp_path, monkeypatch):
    run(["bleu"])
    monkeypatch.setattr(metric_class("bleu"), "signature_notes", lambda self: ["published=bleu"])
    scorefleet.score({"later": tmp_path / "0.txt"}, tmp_path / "references.parquet", "bleu", out=tmp_path / "run")
    last = cli("compare", "run", "--format", "json").records[-1]
    assert (last["system"], last["difference"], "published" in last["signature"]) == ("later", 0, True)


def test_the_report_is_written_through_a_link_or_a_device(cli, command, run, tmp_path):
    run(["bleu"])
    (tmp_path / "page.html").write_text("old")
    (tmp_path / "link.html").symlink_to("page.html")
    assert cli("report", "run", "-o", "link.html").code == 0
    page = (tmp_path / "page.html").read_text()
    assert ((tmp_path / "link.html").is_symlink(), page[:9]) == (True, "<!doctype")
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "piped.html").open("w") as piped, subprocess.Popen(["cat", tmp_path / "pipe"], stdout=piped):
        assert cli("report", "run", "-o", "pipe").code == 0
    assert (tmp_path / "piped.html").read_text() == command("report", "run", "-o", "/dev/stdout").out == page


def test_the_report_opens_offline_and_keeps_names_as_text(cli, run, stand_ins, tmp_path):
    run(["bleu", stand_ins.chexbert()])
    assert cli("report", "run", "--by", "site").out == "run/report.html\n"
    page = (tmp_path / "run/report.html").read_text()
    pictures = [base64.b64decode(data).decode() for data in re.findall(r'base64,([^"]+)"', page)]
    assert len(pictures) == 6
    assert "$x^$" in page
    assert "cardiomegaly" in page
    assert "chexbert|v1|" in page
    assert not any(text[:30] in page for text in REFERENCES)
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    quiet += " --disable-component-update --disable-sync" + " --no-sandbox" * (os.geteuid() == 0)
    line = [
        chromium,
        *quiet.split(),
        f"--user-data-dir={tmp_path}/profile",
        "--dump-dom",
        f"file://{tmp_path}/run/report.html",
    ]
    parsed = subprocess.run(line, capture_output=True, text=True, timeout=120).stdout
    assert re.findall(r'<img[^>]* (?:src|href)="(\w+)', parsed) == ["data"] * 6
    assert ">&lt;img src=x onerror=alert(1)&gt;$x^$</td>" in parsed
    assert "&lt;b&gt;south" in parsed
    assert not re.search("<script|<link|https?:", parsed)


def test_the_worst_rows_are_shown_only_outside_the_run_directory(cli, run, tmp_path):
    result = run(["ter"])
    assert (
        cli("report", "run", "--worst", "2").code == cli("report", "run", "--worst", "2", "-o", "run/a.html").code == 2
    )
    assert cli("report", "run", "--worst", "2", "-o", "worst.html").code == 0
    worst = result.rows["ter"].to_numpy()[300:600].argmax()
    assert REFERENCES[worst][:30] in (tmp_path / "worst.html").read_text()
    assert (tmp_path / "worst.html").stat().st_mode & 0o077 == 0
