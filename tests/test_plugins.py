"""Metrics from outside the package: the manual's examples, and the mistakes that could pass for scores."""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
import traceback
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pytest

import scorefleet
from fixtures.reports import reports
from scorefleet import InputError, ScorefleetError
from scorefleet.metrics.base import MeanMetric
from test_docs import blocks

JACCARD = blocks("docs/own-metrics.md", "python")[0]
ROWS = ["a b", "c"], [["a", "a b"], ["d", "c e"]]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package of one file, for this process and for those that it starts."""
    (info := tmp_path / "site/my_metrics-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: my-metrics\nVersion: 1\n")
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setenv("PYTHONPATH", str(info.parent), prepend=os.pathsep)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "rows.csv").write_text("prediction,reference\na b,a\na,a b c d\n")

    def put(source, entry="jaccard = my_metrics:Jaccard"):
        (info.parent / "my_metrics.py").write_text(source)
        (info / "entry_points.txt").write_text(f"[scorefleet.metrics]\n{entry}\n")
        sys.modules.pop("my_metrics", None)
        importlib.invalidate_caches()

    yield put
    sys.modules.pop("my_metrics", None)


@dataclass(frozen=True)
class Given(MeanMetric):
    name = "given"

    what: str = "lengths"

    def statistics(self, batch, fitted):
        lengths = [len(row.prediction) for row in batch.rows()]
        if self.what == "quoting":
            float(next(batch.rows()).prediction)
        return {
            "lengths": lengths,
            "pairs": batch.by_pair(np.array(lengths)),
            "nothing": np.zeros((len(batch), 0)),
            "nan": [0, np.nan],
            "widths": np.ones((len(batch), lengths[0])),
        }[self.what]


@dataclass(frozen=True)
class Typed(MeanMetric):
    name = "typed"
    score_names = ("scaled", "source")
    reads_sources = True

    file: Path
    times: int = 1
    side: Literal["left", "right"] | None = None

    def statistics(self, batch, fitted):
        return [[self.times * float(self.file.read_text()), len(row.source)] for row in batch.rows()]


def test_the_manuals_metric_gets_shards_ray_resuming_and_tests(install, command, tmp_path):
    install(JACCARD)
    references, systems = reports(9000, systems=2)
    for name, texts in zip(("r", "a", "b"), (references, *systems), strict=True):
        (tmp_path / f"{name}.txt").write_text("\n".join(texts))
    sets = [(set(p.lower().split()), set(r.lower().split())) for p, r in zip(systems[0], references, strict=True)]
    line = "score a.txt b.txt -r r.txt -m jaccard:lowercase=true --format json".split()
    records = command(*line, "--ray", "local", "-o", "run").records
    assert records == command(*line).records
    assert records[0]["low"] < records[0]["value"] < records[0]["high"]
    assert records[0]["value"] == pytest.approx(np.mean([len(a & b) / len(a | b) for a, b in sets]), 1e-12)
    stored = {file: file.stat().st_mtime_ns for file in tmp_path.glob("run/store/*")}
    assert command(*line, "-o", "run").records == records
    assert {file: file.stat().st_mtime_ns for file in tmp_path.glob("run/store/*")} == stored
    assert len(stored) == 2
    assert command("compare", "run", "--format", "json").records[1]["p_value"] < 0.01


def test_the_manuals_metric_on_arrays(install, command, tmp_path):
    example = next(block for block in blocks("docs/own-metrics.md", "python") if "LengthGap" in block)
    install(f"{JACCARD}import numpy as np\n{example.partition('assert ')[0]}", "length-gap = my_metrics:LengthGap")
    (tmp_path / "rows.csv").write_text("prediction,reference\na b c,a\na,a b c d e\n")
    for ray in ("off", "local"):
        (record,) = command("score", "rows.csv", "-m", "length-gap", "--ray", ray, "--format", "json").records
        assert (record["value"], record["low"], record["high"]) == (3, 2, 4)
    assert "length-gap" in command("metrics", "length-gap").out


@pytest.mark.parametrize("line", ["score rows.csv", "sweep rows.c*"])
def test_an_edit_is_not_served_the_old_result(install, cli, line, monkeypatch):
    monkeypatch.setattr("scorefleet.sweep.passes.SETTLE_SECONDS", 0)
    for source, value in ((JACCARD, 0.375), (JACCARD.replace("return len(", "return 2 * len("), 0.75)):
        install(source)
        assert cli(*line.split(), "-m", "jaccard", "-o", "run", "--format", "json").values == {"jaccard": value}


def test_a_node_with_other_code_is_refused(install, tmp_path):
    """Ray's workers import from the current folder, and the installed command does not."""
    install(JACCARD)
    (tmp_path / "my_metrics.py").write_text(JACCARD.replace("return len(", "return 2 * len("))
    line = [sys.executable, "-P", "-m", "scorefleet", "score", "rows.csv", "-m", "jaccard", "--ray", "local"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Give every node the same code and files for jaccard" in done.stderr


def test_options_of_each_type_and_the_file_that_one_names(install, cli, tmp_path):
    install("from test_plugins import Typed", "typed = my_metrics:Typed")
    line = "score rows.csv -m typed:file=n.txt,times=3,side=left -o run --format json".split()
    assert "typed needs sources" in cli(*line).err
    assert "typed needs file=VALUE" in cli("score", "rows.csv", "-m", "typed").err
    (tmp_path / "rows.csv").write_text("prediction,reference,source\na,b,four\n")
    for number in (1, 20):
        (tmp_path / "n.txt").write_text(str(number))
        assert cli(*line).values == {"scaled": 3 * number, "source": 4}
    assert "side: one of left, right" in cli("metrics", "typed").out


def test_what_is_fitted_is_keyed_by_its_value(tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Counted(MeanMetric):
        name = "counted"

        def fit(self, corpus):
            return {"counts": Counter(corpus.references.flatten().to_pylist())}

        def statistics(self, batch, fitted):
            return [fitted["counts"]["a"]] * len(batch)

    monkeypatch.setattr("scorefleet.storage.store.LEXICAL_SHARD_ROWS", 1)
    for rows in range(1, 12):
        assert scorefleet.score(["a"] * rows, ["a"] * rows, Counted(), out=tmp_path)["counted"] == rows


def test_classes_of_one_name_do_not_share_results(tmp_path):
    class Doubled(Given):
        def statistics(self, batch, fitted):
            return 2 * np.array(super().statistics(batch, fitted))

    assert [scorefleet.score(*ROWS, kind(), out=tmp_path)["given"] for kind in (Given, Doubled)] == [2, 4]
    with pytest.raises(InputError, match="Two scores are called given"):
        scorefleet.score(*ROWS, [Given(), Doubled()])


@pytest.mark.parametrize(
    ("what", "message"),
    [
        ("pairs", r"gave the shape \(4,\) for 2 rows"),
        ("nothing", "fewer numbers for a row than it has score_names"),
        ("nan", "not finite for row 2 of predictions"),
        ("widths", "more numbers for some rows than for others"),
    ],
)
def test_statistics_of_the_wrong_kind(what, message, monkeypatch):
    monkeypatch.setattr("scorefleet.storage.store.LEXICAL_SHARD_ROWS", 1 if what == "widths" else 2)
    with pytest.raises(ScorefleetError, match=message):
        scorefleet.score(*ROWS, Given(what))


def test_an_exception_gives_its_place_and_no_text():
    secret = "a private " + "report"
    with pytest.raises(ScorefleetError, match=r"given raised ValueError at .*test_plugins.py, line \d+") as raised:
        scorefleet.score([secret], ["a"], Given("quoting"))
    assert secret not in "".join(traceback.format_exception(raised.value))
    assert secret in str(raised.value.__context__)


def test_objects_that_cannot_be_signed():
    class Undecorated(Given):
        def __init__(self, times):
            self.times = times

    for metric, message in ((Undecorated(2), "Put @dataclass"), (Given(len), "plain values"), (Given, "an instance")):
        with pytest.raises(InputError, match=message):
            scorefleet.score(*ROWS, [metric])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("from dataclasses", "from absent", "cannot be imported"),
        ('"jaccard"', '"other"', "with name = 'jaccard'"),
        ("@dataclass(frozen=True)", "", "Put @dataclass"),
        ("    lowercase:", "    lower_is_better = True\n    lowercase:", "must be a tuple"),
    ],
)
def test_a_broken_plug_in_is_named_and_spoils_no_other(install, cli, old, new, message):
    install(JACCARD.replace(old, new))
    refused, listing = cli("score", "rows.csv", "-m", "jaccard"), cli("metrics")
    assert (refused.code, listing.code) == (2, 0)
    assert message in refused.err
    assert "jaccard: unusable" in listing.out


def test_a_run_opens_without_one_of_its_metrics(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("prediction,reference\na b,a\na,a b c d\n")
    scorefleet.score(tmp_path / "rows.csv", metrics=[Given(), "chrf"], out=tmp_path / "run")
    compared = cli("compare", "run", "--format", "json")
    assert (list(compared.values), "these metrics: given" in compared.err) == (["chrf"], True)
    assert cli("report", "run").code == 0
    verified = cli("verify", "run")
    assert (verified.code, "no official package: given" in verified.err) == (0, True)


EXACT = """
from dataclasses import dataclass
from scorefleet.metrics.base import MeanMetric, Tolerance

@dataclass(frozen=True)
class Exact(MeanMetric):
    name = "exact"
    score_names = ["one", "two"]

    def statistics(self, batch, fitted):
        return [[1, 2]] * len(batch)

    def tolerance(self, column):
        return Tolerance(0)

    @staticmethod
    def official(options, all_references):
        return lambda *texts: ANSWER
"""


@pytest.mark.parametrize(
    ("answer", "code", "verdict"),
    [
        ({"one": [1, 1], "two": [2, None]}, 0, "agrees"),
        ({"one": [1, 1], "two": [2, 3]}, 1, "DIFFERS"),
        ({"one": [None, None]}, 2, "not checked"),
        ({"other": [1, 1]}, 2, "not checked"),
    ],
)
def test_verify_agrees_only_with_what_it_has_compared(install, cli, answer, code, verdict):
    install(EXACT.replace("ANSWER", repr(answer)), "exact = my_metrics:Exact")
    assert cli("score", "rows.csv", "-m", "exact", "-o", "run").code == 0
    verified = cli("verify", "run")
    assert (verified.code, verdict in verified.out) == (code, True)
