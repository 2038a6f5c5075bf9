"""A run directory holds test sets by systems, and no score replaces one of other references."""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scorefleet
from fixtures.reports import reports
from scorefleet import InputError
from scorefleet.storage.run_dir import RunDir

REFERENCES, SYSTEMS = reports(40, systems=3)


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    os.utime(path, (1e9, 1e9))
    return path


def pairs(records):
    return list(dict.fromkeys((record["test_set"], record["system"]) for record in records))


def summary(tmp_path):
    return pq.read_table(tmp_path / "run/summary.parquet").to_pylist()


def test_sections_and_splits_are_test_sets(cli, tmp_path):
    splits = ["val", "test"] * 20
    write(tmp_path / "iu.parquet", id=range(40), findings=REFERENCES, impression=SYSTEMS[2], split=splits)
    for name, texts in zip("ab", SYSTEMS, strict=False):
        write(tmp_path / f"{name}.parquet", id=range(40), prediction=texts, split=splits)
    records = []
    for choice in ("--section findings", "--section impression", "--section findings --split val"):
        records += cli(
            *f"score a.parquet b.parquet -r iu.parquet -m chrf -o run --format json {choice}".split()
        ).records
    names = ["iu-findings", "iu-impression", "iu-val-findings"]
    assert pairs(records) == [(name, system) for name in names for system in "ab"]
    assert summary(tmp_path) == records
    assert len(pq.read_table(tmp_path / "run/rows/a.parquet")) == 40
    assert len(pq.read_table(tmp_path / "run/test-sets/iu-val-findings/rows/a.parquet")) == 20

    compared = cli("compare", "run", "--format", "json").records
    assert [record["value"] for record in compared] == pytest.approx([record["value"] for record in records])
    assert cli("compare", "run", "--test-set", names[1], "--format", "json").records == compared[2:4]
    assert cli("compare", "run").out.startswith("test set ")
    assert cli("compare", "run", "--test-set", "none").code == 2
    assert cli("report", "run").code == 0
    assert all(name in (tmp_path / "run/report.html").read_text() for name in names)
    assert cli("verify", "run", "--rows", "2", "--test-set", names[2]).out.count("agrees") == 1
    assert cli("prune", "run", "--forget", "a", "--test-set", names[0]).code == 0
    assert summary(tmp_path) == records[1:]


def test_default_names(tmp_path):
    def name(references, predictions=SYSTEMS[0], **options):
        return scorefleet.score(predictions, references, "chrf", out=tmp_path / "run", **options).test_set

    file = write(tmp_path / "val/refs.parquet", reference=REFERENCES)
    assert name(file) == scorefleet.score(SYSTEMS[0], file, "chrf").records[0]["test_set"] == "refs"
    assert name(write(tmp_path / "test/refs.parquet", reference=SYSTEMS[1])) == "test/refs"
    assert name(write(file, reference=SYSTEMS[2])) == "refs-2"
    assert name(write(file, reference=REFERENCES)) == "refs"
    assert name(write(tmp_path / "copy.parquet", reference=REFERENCES)) == name(REFERENCES) == "refs"
    assert name(REFERENCES[::-1]) == "default"
    assert name(None, write(tmp_path / "a.parquet", prediction=SYSTEMS[0], reference=SYSTEMS[1][::-1])) == "default-2"
    assert name(REFERENCES, test_set="../../mine") == "../../mine"
    assert len(list(tmp_path.glob("run/test-sets/*/rows/*.parquet"))) == len(summary(tmp_path)) - 1 == 5


def test_a_given_name_keeps_its_references(tmp_path):
    first = scorefleet.score(SYSTEMS[0], REFERENCES, "chrf", out=tmp_path / "run", test_set="val")
    with pytest.raises(InputError, match="val has other references"):
        scorefleet.score(SYSTEMS[0], SYSTEMS[1], "chrf", out=tmp_path / "run", test_set="val")
    assert summary(tmp_path) == first.records


def test_two_commands_at_once_with_one_stem_both_keep_their_scores(tmp_path, monkeypatch):
    files = [write(tmp_path / f"epoch{n}/preds.parquet", prediction=SYSTEMS[n]) for n in range(2)]
    results = []
    write_run = RunDir.write

    def overtaken(*arguments):
        monkeypatch.setattr(RunDir, "write", write_run)
        results.append(scorefleet.score(files[0], REFERENCES, "chrf", out=tmp_path / "run"))
        return write_run(*arguments)

    monkeypatch.setattr(RunDir, "write", overtaken)
    late = scorefleet.score(files[1], REFERENCES, "chrf", out=tmp_path / "run")
    assert summary(tmp_path) == results[0].records + late.records
    assert late.rows["system"][0].as_py() == late.systems[0] == "epoch1/preds"


def test_sweeps_of_two_test_sets_share_a_run_and_both_go_idle(cli, tmp_path):
    lines = {}
    for split, rows in (("val", slice(20)), ("test", slice(20, 40))):
        write(tmp_path / f"{split}.parquet", reference=REFERENCES[rows])
        for step in range(2):
            write(tmp_path / f"{split}/step-{step}.parquet", prediction=SYSTEMS[step][rows])
        lines[split] = f"sweep {split} -r {split}.parquet -m chrf -o run --format json".split()
    write(tmp_path / "test/step-2.parquet", prediction=["one row"])
    for is_idle in (False, True):
        for split, code in (("val", 0), ("test", 2)):
            before = is_idle and (tmp_path / "run/manifest.json").stat().st_mtime_ns
            outcome = cli(*lines[split])
            assert (outcome.code, pairs(json.loads(outcome.out))) == (code, [(split, "step-0"), (split, "step-1")])
            assert ((tmp_path / "run/manifest.json").stat().st_mtime_ns == before) == is_idle
    earlier = summary(tmp_path)
    write(tmp_path / "val.parquet", reference=SYSTEMS[0][:20])
    assert pairs(cli(*lines["val"], "--best", "chrf").records) == [("val-2", "step-0")]
    assert summary(tmp_path)[:4] == earlier
    assert pairs(cli(*lines["val"], "--test-set", "dev", "--best", "chrf").records) == [("dev", "step-0")]
