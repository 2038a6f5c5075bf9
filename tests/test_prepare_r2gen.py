"""`prepare r2gen`."""

import csv
import json

import pyarrow.parquet as pq
import pytest

from scorefleet.datasets.r2gen import clean


@pytest.mark.parametrize(
    ("report", "collection", "expected"),
    [
        ("Heart: normal, lungs clear.", "iu-xray", "heart normal lungs clear ."),
        ("1. No effusion.. 2. A 1.5-cm nodule at T11. Stable", "iu-xray", "no effusion . a 15-cm nodule at t1stable ."),
        ('Size <5 mm (and/or "less"). . End.', "iu-xray", "size 5 mm andor less . . end ."),
        ("Seen on ___.\n No change.\nClear.", "iu-xray", "seen on no change clear ."),
        ("Seen on ___.\n No change.\nClear.", "mimic-cxr", "seen on . no change . clear ."),
        ("", "mimic-cxr", "."),
    ],
)
def test_cleaning(report, collection, expected):
    assert " ".join(clean(report, collection)) == expected


def test_rare_words_and_long_reports(cli, tmp_path):
    def records(split, *reports):
        return [{"id": f"{split}{row}", "report": text, "split": split} for row, text in enumerate(reports)]

    splits = {"train": records("train", "No effusion.", "No edema."), "val": records("val", "No edema.")}
    (tmp_path / "a.json").write_text(json.dumps(splits | {"test": records("test", "No no no no no.")}))
    refused = cli("prepare", "r2gen", "a.json", "-o", "out")
    assert (refused.code, "--collection" in refused.err) == (2, True)
    assert cli(*"prepare r2gen a.json -o out --collection iu-xray --min-count 2 --max-length 5".split()).code == 0
    assert pq.read_table(tmp_path / "out/val.parquet").to_pylist() == [{"id": "val0", "reference": "no <unk> ."}]
    assert pq.read_table(tmp_path / "out/test.parquet")["reference"].to_pylist() == ["no no no no"]


def test_it_gives_the_references_and_the_scores_of_published_systems(cli, data, tmp_path):
    systems = data / "iu-xray/systems"
    assert cli("prepare", "r2gen", data / "iu-xray/r2gen_annotation.json", "-o", "iu").code == 0
    with (systems / "hi-ia/gts.csv").open(newline="") as file:
        written_by_r2gen = [text for (text,) in csv.reader(file)]
    assert pq.read_table(tmp_path / "iu/test.parquet")["reference"].to_pylist() == written_by_r2gen
    for file, published in {
        "cvt2distilgpt2/test_reports.csv": {"BLEU-4": 0.175243, "METEOR": 0.199906, "CIDEr": 0.694108},
        "hi-ia/res.csv": {"BLEU-4": 0.152463, "METEOR": 0.171084, "ROUGE-L": 0.380470},
    }.items():
        outcome = cli("score", systems / file, "-r", "iu/test.parquet", "--preset", "r2gen", "--format", "json")
        assert {label: outcome.values[label] for label in published} == pytest.approx(published, abs=1e-6)
        assert "prepare r2gen" not in outcome.err
