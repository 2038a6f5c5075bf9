"""`compare --fail-if-worse`, and `scorefleet.compare`."""

from dataclasses import dataclass

import numpy as np
import pytest

import scorefleet
from fixtures.reports import reports
from scorefleet.metrics.base import Metric
from scorefleet.metrics.job import Shown
from scorefleet.metrics.registry import METRICS
from scorefleet.report.gate import are_worse, parse_margins
from scorefleet.report.ranking import Order

REFERENCES, SYSTEMS = reports(150, systems=3)


@pytest.fixture
def result(tmp_path):
    systems = {"good": SYSTEMS[2], "close": SYSTEMS[2][:-1] + SYSTEMS[0][-1:], "bad": SYSTEMS[0]}
    return scorefleet.score(systems, REFERENCES, ["chrf", "ter"], out=tmp_path / "run")


@pytest.mark.parametrize("score", ["chrf", "ter"])
def test_only_a_significant_loss_beyond_the_margin_fails(cli, result, score):
    def gate(margin, *more):
        return cli("compare", "run", "--fail-if-worse", f"{score}{margin}", *more)

    loss = abs(result["bad", score] - result["good", score])
    failed = gate("")
    assert (failed.code, "bad is worse than good" in failed.err, "close" in failed.err) == (3, True, False)
    assert failed.out.count("FAILS") == 1
    assert [gate(f":{share * loss}").code for share in (0.2, 0.95, 2)] == [3, 0, 0]
    assert gate("", "--baseline", "bad").code == gate("", "--baseline", "good", "--system", "close").code == 0


def test_the_gate_does_not_pass_what_it_cannot_judge(cli, result, tmp_path):
    passing = ("compare", "run", "--baseline", "bad", "--fail-if-worse")
    assert {cli(*passing, wrong).code for wrong in ("bleu", "chrf:-1", "chrf:nan", "chrf:1%")} == {2}
    assert cli(*passing, "chrf", "--system", "bad").code == 2
    scorefleet.score({"other": SYSTEMS[1]}, SYSTEMS[0], "chrf", out=tmp_path / "run", test_set="more")
    assert "test set more" in cli(*passing, "chrf").err
    assert [cli(*passing, "chrf", *more).code for more in ([], ["--test-set", "default"])] == [2, 0]
    scorefleet.score({"unlike": SYSTEMS[0]}, REFERENCES, "chrf:beta=1", out=tmp_path / "run")
    assert "cannot judge unlike" in cli(*passing, "chrf", "--test-set", "default").err


def test_a_margin_is_on_the_scale_that_is_shown():
    assert parse_margins(["bleu:lowercase=true", "chrf:beta=1:.5"]) == {"bleu:lowercase=true": 0, "chrf:beta=1": 0.5}
    drawn = np.array([[1.0], [2.0]]) + np.random.default_rng(0).normal(0, 1e-3, (2, 1000))
    cost = Shown("cost", "cost")
    scaled = cost._replace(scale=100)
    for order, loss in ((Order(scaled, scaled, -1), 100), (Order(Shown("1/cost", "inverse"), cost, -1), 0.5)):
        assert [are_worse(drawn, order, 0, share * loss)[1] for share in (0.9, 1.1, 3)] == [True, False, False]


def test_compare_in_python(cli, result, tmp_path):
    assert scorefleet.compare(tmp_path / "run").to_pylist() == cli("compare", "run", "--format", "json").records
    gated = scorefleet.compare(tmp_path / "run", scores="ter", fail_if_worse="ter")
    assert gated["worse"].to_pylist() == [False, False, True]


@dataclass(frozen=True)
class Partly(Metric):
    """As a judge: the mean over the rows that have a verdict. A prediction is its score, or `none`."""

    name = "partly"

    def statistics(self, batch, fitted):
        return [[0, 0] if row.prediction == "none" else [float(row.prediction), 1] for row in batch.rows()]

    def scores(self, sums, rows):
        return {"partly": sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], np.nan)}


def test_resamples_without_a_score_are_no_evidence(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(METRICS, "partly", f"{__name__}:Partly")
    systems = {"whole": ["1", "5", "2", "4"], "gaps": ["none", "4", "1", "3"], "other": ["4", "1", "4", "2"]}
    scorefleet.score(systems, ["clear"] * 4, "partly", out=tmp_path / "run")
    _, gaps, other = records = cli("compare", "run", "--format", "json").records
    assert (gaps["p_value"], other["p_value"] > 0.5) == (None, True)
    assert all(record["could_be_best"] for record in records)
    assert "cannot judge gaps" in cli("compare", "run", "--fail-if-worse", "partly").err
    assert cli("table", "run", "--baseline", "whole", "--format", "json").records[1]["p_value"] is None
