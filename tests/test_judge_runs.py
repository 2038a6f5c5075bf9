"""Verdicts in a run directory, failed verdicts, `--explain`, and a user's own judge."""

import itertools
import json
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import scorefleet
from fixtures.judge_servers import Reply
from judge_cases import PREDICTIONS, REFERENCES, crimson_verdict, green_verdict, verdict_for, write_rows
from scorefleet.metrics.judges import green
from scorefleet.runtime import forecast
from scorefleet.storage import verdicts
from scorefleet.storage.folder import Folder

pytest_plugins = ["judge_cases"]


@pytest.fixture
def arguments(stand_in, tmp_path):
    write_rows(tmp_path / "references.jsonl", REFERENCES, "reference")
    write_rows(tmp_path / "a.jsonl", PREDICTIONS, "prediction")

    def arguments(mock, *options, name="green"):
        spec = stand_in.spec(name, f"url={mock.url}", *options)
        return ["score", "a.jsonl", "-r", "references.jsonl", "-m", spec, "-o", "run", "--format", "json"]

    return arguments


def failing(replies):
    """These for the first requests."""
    count = itertools.count()
    return lambda body: replies[number] if (number := next(count)) < len(replies) else green_verdict([1] + [0] * 5, 1)


def test_a_verdict_is_paid_for_once(serve, stand_in, tmp_path):
    mock = serve()
    spec = stand_in.spec("green", f"url={mock.url}")
    repeated = [*PREDICTIONS[:9], PREDICTIONS[0]], [*REFERENCES[:9], REFERENCES[0]]
    first = scorefleet.score(*repeated, spec, out=tmp_path).rows["green"].to_pylist()
    assert len(mock.bodies) == 9
    systems = {"same": ["New.", *PREDICTIONS[:9]], "later": ["New.", "Other.", *PREDICTIONS[1:9]]}
    second = scorefleet.score(systems, ["Inserted.", *REFERENCES[:9]], spec, out=tmp_path, test_set="longer")
    assert len(mock.bodies) == 11
    assert second.rows["green"].to_pylist()[1:10] == first[:9]
    assert len(list(tmp_path.glob("verdicts/*/*"))) == 1
    assert not any(b"zebra" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_a_kill_loses_no_verdict_and_prune_none(serve, arguments, cli, tmp_path):
    count = itertools.count()
    stalled = threading.Event()
    mock = serve(lambda body: verdict_for(body) if next(count) < 150 else stalled.set() or time.sleep(60))
    process = subprocess.Popen([sys.executable, "-m", "scorefleet", *arguments(mock, "concurrency=1")], cwd=tmp_path)
    stalled.wait(60)
    time.sleep(1)
    process.kill()
    process.wait()
    healthy = serve()
    values = cli(*arguments(healthy)).values
    assert cli("prune", "run").code == 0
    assert cli(*arguments(healthy)).values == values
    assert len(healthy.bodies) == 50


def test_commands_that_share_a_run_lose_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(verdicts, "_LOCAL_SECONDS", 0)
    monkeypatch.setattr(verdicts, "_MOST_NEW_FILES", 3)
    killed = verdicts.Verdicts(Folder(tmp_path), "judge")
    for number in range(10):
        killed.put(str(number), np.array([number]))
        killed.commit()
        other = verdicts.Verdicts(Folder(tmp_path), "judge")
        other.put(f"other {number}", np.array([-1]))
        other.close()
    (tmp_path / "verdicts/judge/damaged.arrow").write_bytes(b"x" * 100)
    assert len(verdicts.Verdicts(Folder(tmp_path), "judge").statistics) == 20


def test_one_percent_of_failures_get_the_packages_number(serve, arguments, cli):
    no_errors = f"{green.MATCHED}\n2. Heart."
    outcome = cli(*arguments(serve(failing([no_errors, Reply("It begins", "length")]))))
    assert outcome.values["green"] == pytest.approx((1 + 0 + 198 * 0.5) / 200)
    assert "cut off by green 1" in outcome.err
    assert "left unparsed by green 1" in outcome.err


def test_more_failures_give_no_score_until_accepted_or_asked_again(serve, arguments, cli):
    mock = serve(failing(["Nonsense."] * 3))
    refused = cli(*arguments(mock))
    assert (refused.code, refused.out) == (1, "")
    assert "green:failed=accept" in refused.err
    assert cli(*arguments(mock, "failed=accept")).values["green"] == pytest.approx(197 * 0.5 / 200)
    assert cli(*arguments(mock)).code == 1
    assert len(mock.bodies) == 200
    assert cli(*arguments(mock, "failed=retry")).values["green"] == 0.5
    assert len(mock.bodies) == 203


def test_crimson_leaves_out_what_its_package_does(serve, stand_in):
    answers = iter(["{}", "No JSON.", crimson_verdict(1, 2)])
    spec = stand_in.spec("crimson", f"url={serve(lambda body: next(answers)).url}", "failed=accept", "concurrency=1")
    result = scorefleet.score(PREDICTIONS[:3], REFERENCES[:3], spec)
    assert result.rows["crimson-verdict"].to_pylist() == ["unparsed", "unparsed", "ok"]
    assert result["crimson"] == (1 + 0.5) / 2


def test_explain_writes_words_for_their_owner_alone(serve, arguments, cli, tmp_path):
    mock = serve()
    for _ in range(2):
        assert cli(*arguments(mock), "--explain", "words.jsonl").code == 0
    assert len(mock.bodies) == 200
    lines = list(map(json.loads, (tmp_path / "words.jsonl").read_text().splitlines()))
    assert [line["id"] for line in lines] == [f"r{row}" for row in range(200)]
    assert all(green.Green().read(line["explanation"]).score == line["score"] for line in lines)
    assert (tmp_path / "words.jsonl").stat().st_mode & 0o777 == 0o600
    predictions = (tmp_path / "a.jsonl").read_bytes()
    assert [cli(*arguments(mock), "--explain", file).code for file in ("run/words.jsonl", "a.jsonl")] == [2, 2]
    assert (tmp_path / "a.jsonl").read_bytes() == predictions


def test_a_long_run_says_how_long(serve, arguments, cli, monkeypatch):
    monkeypatch.setattr(forecast, "FIRST_LOOK_SECONDS", 0)
    monkeypatch.setattr(forecast, "LONG_SECONDS", 0)
    assert re.search(r"184 pairs that are left will take about \d+ seconds", cli(*arguments(serve())).err)


def test_the_manuals_own_judge(serve, tmp_path):
    manual = (Path(__file__).parents[1] / "docs/judges.md").read_text()
    source = re.search(r"```py\n(.*?)```", manual, re.DOTALL)[1]
    mock = serve(lambda body: "Wrong sides: 1" if "Right" in str(body) else "Wrong sides: 0")
    names = {"__name__": __name__}
    exec(source.replace("http://localhost:8000/v1", mock.url), names)
    assert names["result"].rows["laterality"].to_pylist() == [0, 1]


def test_download_asks_no_server(stand_in, serve, cli):
    mock = serve()
    mock.stop()
    outcome = cli("download", "-m", stand_in.spec("green", f"url={mock.url}"), "-m", stand_in.spec("crimson"))
    assert outcome.out == "green: ready\ncrimson: ready\n"


def test_sweep_and_the_reports_take_a_row_with_no_score(serve, arguments, cli, tmp_path):
    for step in (1, 2):
        write_rows(tmp_path / f"step-{step}.jsonl", ["é" * 2000, f"Step {step}.", *PREDICTIONS[2:]], "prediction")
    mock = serve()
    swept = cli("sweep", "step-*.jsonl", *arguments(mock)[2:8])
    assert swept.code == 0, swept.err
    assert len(mock.bodies) == 200
    for line in (["compare", "run"], ["table", "run"], ["diff", "run", "step-1", "step-2"], ["report", "run"]):
        outcome = cli(*line)
        assert (outcome.code, "nan" in outcome.out) == (0, False), outcome.err + outcome.out
