"""Slices and groups from `--metadata`, and from the references' CheXbert labels."""

import csv
import json
from itertools import count

import numpy as np
import pytest

import scorefleet
from fixtures.reports import reports
from scorefleet.storage import store

REFERENCES, SYSTEMS = reports(60, systems=2)
SCORE = "score a.jsonl b.jsonl -r r.jsonl -m chrf -o run".split()
BY_SITE = "compare run --by site --format json".split()
ROWS = [{"study_id": f"0{row}", "site": "ab"[row % 2], "patient": row // 2} for row in reversed(range(70))]


@pytest.fixture(autouse=True)
def files(tmp_path):
    for name, column, texts in (("r", "reference", REFERENCES), *zip("ab", ["prediction"] * 2, SYSTEMS, strict=True)):
        rows = (json.dumps({"study_id": f"0{row}", column: text}) for row, text in enumerate(texts))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(rows))


@pytest.fixture
def save(tmp_path):
    def write(rows):
        with (tmp_path / "meta.csv").open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return "--metadata", "meta.csv"

    return write


def test_metadata_is_joined_on_id(cli, save, tmp_path, monkeypatch):
    cli(*SCORE)
    assert "--metadata" in cli(*BY_SITE).err
    # A row for each image, as in MIMIC-CXR, so that a study's id repeats.
    given = save([{"dicom_id": f"d{number}", **row} for number, row in enumerate(ROWS * 2)])
    records = cli(*BY_SITE, *given).records
    assert [record["slice"] for record in records] == [None, None, "a", "a", "b", "b"]
    assert records[-1]["value"] == pytest.approx(scorefleet.score(SYSTEMS[1][1::2], REFERENCES[1::2], "chrf")["chrf"])
    assert cli("table", "run", "--baseline", "a", "--group", "patient", *given).code == 0

    assert cli(*SCORE, *given).code == 0
    monkeypatch.chdir(tmp_path / "run")
    assert scorefleet.compare(".", by="site").to_pylist() == records


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[:-1], "lacks 1 of the references' 60 ids"),
        ([row | {"study_id": int(row["study_id"])} for row in ROWS], "007 is not 7"),
        ([{"key": row["study_id"], "site": "a"} for row in ROWS], "no column of ids"),
    ],
)
def test_metadata_that_cannot_be_joined_is_refused_before_scoring(cli, save, tmp_path, rows, message):
    refused = cli(*SCORE, *save(rows))
    assert (refused.code, message in refused.err, (tmp_path / "run").exists()) == (2, True, False)


def test_metadata_needs_a_run_directory_and_rows_that_agree(cli, save):
    given = save([*ROWS, ROWS[-1] | {"site": "c"}])
    assert cli(*SCORE[:-2], *given).code == 2
    cli(*SCORE, *given)
    assert "more than one site" in cli(*BY_SITE).err


def test_no_report_text_gets_in_through_metadata(cli, save, tmp_path):
    texts = {row["study_id"]: REFERENCES[int(row["study_id"]) % 60] for row in ROWS}
    columns = {
        "notes": lambda text: text,
        "start": lambda text: " ".join(text.split()[:4]).rstrip(".")[:40],
        "verdict": lambda text: "Unremarkable.",
        "impression": lambda text: "clear",
    }
    cli(*SCORE, *save([row | {name: of(texts[row["study_id"]]) for name, of in columns.items()} for row in ROWS]))
    for name in columns:
        refused = cli("report", "run", "--by", name)
        assert (refused.code, REFERENCES[0][:12] in refused.err) == (2, False), name
    assert cli("report", "run", "--by", "site", "--group", "notes").code == 0
    stored = b"".join(file.read_bytes() for file in (tmp_path / "run").rglob("*") if file.is_file())
    assert not any(text[:20].encode() in stored for text in REFERENCES)


def test_normal_and_abnormal_need_no_file(cli, stand_ins, tmp_path):
    cli(*SCORE)
    assert "-m chexbert" in cli("compare", "run", "--by", "normal").err
    systems = dict(zip("ab", SYSTEMS, strict=True))
    rows = scorefleet.score(systems, REFERENCES, ["chrf", stand_ins.chexbert()], out=tmp_path / "memory").rows
    for by, finding, name in (("normal", "no-finding", "normal"), ("chexbert-edema", "edema", "edema")):
        members = np.isin(rows[f"chexbert-{finding}-reference"].to_pylist()[:60], ["positive", "uncertain"])
        records = scorefleet.compare(tmp_path / "memory", by=by, scores="chrf").to_pylist()
        assert [record["rows"] for record in records[::2]] == [60, members.sum(), 60 - members.sum()]
        expected = scorefleet.score(*(np.array(texts)[members].tolist() for texts in (SYSTEMS[0], REFERENCES)), "chrf")
        assert (records[2]["slice"], records[2]["value"]) == (name, pytest.approx(expected["chrf"]))


def test_a_slice_has_the_numbers_of_its_rows_scored_alone(cli, save, tmp_path, monkeypatch):
    """Over several shards, of which the store has lost one."""
    monkeypatch.setattr(store, "LEXICAL_SHARD_ROWS", 16)
    cli(*SCORE, *save(ROWS))
    scorefleet.score({"a": SYSTEMS[0][1::2], "b": SYSTEMS[1][1::2]}, REFERENCES[1::2], "chrf", out=tmp_path / "alone")
    alone = cli("compare", "alone", "--format", "json").records
    whole = cli(*BY_SITE).records
    for field in ("value", "low", "difference_high", "p_value"):
        assert [record[field] for record in whole[-2:]] == [record[field] for record in alone]

    get = store.Store.get
    calls = count(1)
    monkeypatch.setattr(store.Store, "get", lambda self, key: None if next(calls) == 3 else get(self, key))
    assert cli(*BY_SITE).records == whole
