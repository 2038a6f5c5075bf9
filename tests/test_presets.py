"""Presets, their text cleaning, and `prepare iu-rr`."""

import csv
import json
import re
import tarfile
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.bleu_score import sentence_bleu

import scorefleet
from fixtures.reports import reports
from scorefleet import InputError
from scorefleet.columns import TEXT
from scorefleet.presets import names
from scorefleet.presets.preset import load_preset
from scorefleet.text.cleaning import r2gen
from scorefleet.text.tagging import METADATA_KEY, Tagger
from texts import text

REFERENCES, (PREDICTIONS,) = reports(60)


def through(step, *texts):
    return step(pa.array(texts, TEXT)).to_pylist()


def test_r2gen_cleaning():
    raw = ["No effusion.  A 1.5 cm\nnodule.Clear...", "already  so . 1.5 . ", "ÉCHO", ""]
    assert through(r2gen, *raw) == ["no effusion . a 1.5 cm nodule . clear . . .", "already  so . 1.5 . ", "écho", ""]


@given(st.lists(text, min_size=1))
def test_r2gen_leaves_its_own_output_unchanged(texts):
    once = through(r2gen, *texts)
    assert through(r2gen, *once) == once


def test_tagging():
    raw, vocabulary = "1. No effusion, 2.5 cm nodule! 2. Lungs clear", ("no", "effusion", "2.5", "cm", "clear", ",")
    tagged = "<start> no effusion 2.5 cm <unk> <end> <start> <unk> clear <end>"
    sloppy = "<start> No effusion 2.5 cm <unk><end> lungs clear"
    assert through(Tagger("words", "stops", vocabulary).tag, raw, tagged, sloppy, "", " . ") == [tagged] * 3 + ["", ""]
    marked = "<start> no effusion , 2.5 cm <unk> <unk> <end> <start> <unk> clear <end>"
    assert through(Tagger("punctuation", "stops", vocabulary).tag, raw, marked) == [marked] * 2
    assert through(Tagger("words", "stops").tag, "") == [""]


@pytest.fixture
def collection(tmp_path):
    """Study 0 has no lateral image, study 1 has two, and study 2 is too short."""
    views = {0: ["Frontal"], 1: ["Frontal", "Lateral", "Lateral"]}
    studies = [
        (n, "" if n == 2 else report, "Normal", views.get(n, ["Lateral", "Frontal"]))
        for n, report in enumerate(REFERENCES[:53])
    ]
    with (tmp_path / "reports.csv").open("w") as first, (tmp_path / "views.csv").open("w") as second:
        csv.writer(first).writerows([("uid", "findings", "impression"), *(study[:3] for study in studies)])
        rows = [(n, f"{n}-{view}.png", view) for n, *_, each in studies for view in each]
        csv.writer(second).writerows([("uid", "filename", "projection"), *rows])
    (tmp_path / "xml").mkdir()
    for n, findings, impression, each in studies:
        parts = f'<AbstractText Label="FINDINGS">{findings.replace("&", "&amp;").replace("<", "&lt;")}</AbstractText>'
        parts += f'<AbstractText Label="IMPRESSION">{impression}</AbstractText>' + '<parentImage id="x"/>' * len(each)
        (tmp_path / f"xml/{n}.xml").write_text(f'<eCitation><uId id="CXR{n}"/>{parts}</eCitation>')
    with tarfile.open(tmp_path / "reports.tgz", "w:gz") as archive:
        archive.add(tmp_path / "xml", "ecgen-radiology")


def test_prepare(cli, collection, tmp_path):
    out = cli("prepare", "iu-rr", "reports.csv", "views.csv", "-o", "a").out
    counts = [re.split(r" {2,}", line)[1:] for line in out.splitlines()[2:7]]
    assert counts == [["53"], ["51"], ["50", "3,074"], ["40", "2,459"], ["10", "615"]]
    train, test = (pq.read_table(tmp_path / f"a/{name}.parquet") for name in ("train", "test"))
    assert sorted(map(int, train["id"].to_pylist() + test["id"].to_pylist())) == list(range(3, 53))
    assert all(images[0].endswith("Frontal.png") for images in test["images"].to_pylist())
    vocabulary = json.loads(test.schema.metadata[METADATA_KEY.encode()])["vocabulary"]
    words = " ".join(train["reference"].to_pylist()).split()
    assert min(map(words.count, vocabulary)) == 3
    assert set(" ".join(test["reference"].to_pylist()).split()) - set(vocabulary) == {"<start>", "<end>", "<unk>"}
    for given_ in (["xml"], ["reports.tgz", "views.csv"]):
        assert cli("prepare", "iu-rr", *given_, "-o", "b").code == 0
        assert pq.read_table(tmp_path / "b/test.parquet").select([0, 1]) == test.select([0, 1])
    cli("prepare", "iu-rr", "reports.csv", "views.csv", "-o", "c", "--seed", "1")
    assert pq.read_table(tmp_path / "c/test.parquet")["id"] != test["id"]
    (tmp_path / "ids").write_text("1\nCXR7_IM-0001\n")
    cli("prepare", "iu-rr", "reports.csv", "views.csv", "-o", "d", "--test-ids", "ids", "--views", "at-least-one")
    assert pq.read_table(tmp_path / "d/test.parquet")["id"].to_pylist() == ["1", "7"]
    swapped = cli("prepare", "iu-rr", "views.csv", "reports.csv", "-o", "e")
    assert (swapped.code, "has no column findings" in swapped.err) == (2, True)


def test_iu_rr_scores_raw_and_tagged_predictions_alike(cli, collection, tmp_path):
    cli("prepare", "iu-rr", "reports.csv", "views.csv", "-o", ".")
    test = pq.read_table(tmp_path / "test.parquet")
    raw = [PREDICTIONS[int(n)] for n in test["id"].to_pylist()]
    saved = json.loads(test.schema.metadata[METADATA_KEY.encode()])
    tagged = through(Tagger("words", "stops", saved["vocabulary"]).tag, *raw)
    result = scorefleet.score({"raw": raw, "tagged": tagged}, tmp_path / "test.parquet", preset="iu-rr")
    assert result.headlines[:5] == ["BLEU-4", "BLEU-1", "BLEU-2", "BLEU-3", "METEOR"]
    assert all(result["raw", score] == result["tagged", score] for score in result.scores)
    with warnings.catch_warnings(action="ignore"):
        expected = [
            sentence_bleu([r.split()], p.split()) for p, r in zip(tagged, test["reference"].to_pylist(), strict=True)
        ]
    assert result["raw", "BLEU-4"] == pytest.approx(np.mean(expected), rel=1e-12)
    with pytest.raises(InputError, match="scorefleet prepare iu-rr"):
        scorefleet.score(raw, test["reference"], preset="iu-rr")


def test_prepare_on_the_real_collection(cli, data):
    files = [data / f"iu-xray/indiana_{name}.csv.gz" for name in ("reports", "projections")]
    out = cli("prepare", "iu-rr", *files, "-o", "iu").out
    assert all(count in out for count in ("3,851", "3,194", "3,074")), out


def test_rexgradient_from_its_metadata_on_stand_ins(cli, stand_ins, data, tmp_path, monkeypatch):
    monkeypatch.setattr("nltk.data.path", [str(data / "nltk_data")])
    studies = {
        f"p{n}_s": {"PatientID": n, "Findings": text, "Impression": None if n % 2 else "Normal."}
        for n, text in enumerate(REFERENCES)
    }
    (tmp_path / "test_metadata.json").write_text(json.dumps(studies))
    (tmp_path / "p.json").write_text(json.dumps(dict(zip(studies, PREDICTIONS, strict=True))))
    specs = [stand_ins.cometkiwi(), stand_ins.bertscore() + ",layer=3", stand_ins.chexbert(), stand_ins.radgraph()]
    line = [
        "score",
        "p.json",
        "-r",
        "test_metadata.json",
        "--preset",
        "rexgradient",
        *(f"--set={spec}" for spec in specs),
    ]
    joined = [text + " Normal." * (1 - n % 2) for n, text in enumerate(REFERENCES)]
    for section, references in (([], joined), (["--section", "findings"], REFERENCES)):
        values = cli(*line, *section, "--format", "json").values
        plain = scorefleet.score(
            PREDICTIONS, references, [*specs, "nltk-bleu:tokenize=nltk,lowercase=true,smoothing=1"]
        )
        assert values["BERTScore-F1"] == pytest.approx(plain["bertscore-f1"], abs=1e-4)
        hundreds = {"COMET": "comet", "Sentence BLEU-1": "nltk-bleu-1", "CheXbert-14 F1": "chexbert-14-micro-f1"}
        for label, score in (hundreds | {"RadGraph-F1": "radgraph-partial"}).items():
            assert values[label] == pytest.approx(100 * plain[score], abs=1e-2)
        assert next(iter(values)) == "COMET"


def test_rexrank_on_stand_ins(stand_ins):
    spec = f"{stand_ins.radcliq()},bertscore={stand_ins.bertscore('distilroberta-base').partition('=')[2]}"
    result = scorefleet.score(PREDICTIONS, REFERENCES, preset="rexrank", changes=[spec])
    assert result.headlines == ["1/RadCliQ-v1", "BLEU-2", "BERTScore", "SembScore", "RadGraph"]
    assert np.mean(result.rows["radcliq-v1"].to_numpy()) < 0
    assert np.isnan(result["1/RadCliQ-v1"])


def test_metrics_add_to_a_preset_and_see_its_cleaning():
    result = scorefleet.score(["No Effusion."], ["no effusion ."], ["cider", "chrf"], preset="r2gen")
    assert result.headlines[-3:] == ["CIDEr", "cider", "chrf"]
    assert result["chrf"] == 100
    assert "clean=r2gen" in result.records[0]["signature"]


def test_every_shipped_preset_loads():
    assert names() == ["coco", "iu-rr", "r2gen", "radeval", "rexgradient", "rexrank", "rexrank-full"]
    assert all(load_preset(name).requests for name in [*names(), Path(__file__).parents[1] / "configs/preset.yaml"])


def test_rexrank_full_has_eight_columns():
    requests = scorefleet.Scorer(preset="rexrank-full", changes=["green:precision=fp32"]).requests
    labels = [label.label for request in requests for label in request.labels]
    assert labels == "1/RadCliQ-v1 BLEU-2 BERTScore SembScore RadGraph RaTEScore GREEN CRIMSON".split()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("metrics: [bleu", "not valid YAML"),
        ("read: {id_column: 5}\nmetrics: [bleu]", "must be a string"),
        ("metrics: [{metric: rouge, scores: {rouge-1: rouge-l}}]", "Two scores are called rouge-1"),
        ("clean: [r2gen]\nmetrics: [bleu]\nclean: []", "line 3, repeats a key"),
        ("metric: [bleu]", "any of these keys"),
        ("metrics: [bleu]\nclean: [stem]", "any of these steps"),
        ("metrics: [{metric: bleu, scores: {B: blue}}]", "bleu has no score blue"),
        ("metrics: [{metric: bleu, scores: {B: bleu}}, {metric: ter, scores: {B: ter}}]", "used once"),
    ],
)
def test_a_bad_preset_is_explained(tmp_path, content, message):
    (tmp_path / "mine.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        scorefleet.score(["a"], ["a"], preset=tmp_path / "mine.yaml")


def test_a_users_preset_reads_its_own_columns(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text("read: {prediction_column: a, reference_column: b}\nmetrics: [chrf]\n")
    (tmp_path / "rows.csv").write_text("a,b,c\nclear,clear,xyz\n")
    line = ["score", "rows.csv", "--preset", "mine.yaml", "--format", "json"]
    assert cli(*line).values == {"chrf": 100}
    assert cli(*line, "--prediction-column", "c").values == {"chrf": 0}


def test_a_flag_overrides_a_preset_even_with_its_default_value(cli, tmp_path):
    (tmp_path / "lenient.yaml").write_text("read: {unmatched: shared}\nmetrics: [chrf]")
    (tmp_path / "p.csv").write_text("id,prediction\na,clear lungs\n")
    (tmp_path / "r.csv").write_text("id,reference\na,clear lungs\nb,large heart\n")
    line = "score p.csv -r r.csv --preset lenient.yaml".split()
    assert (cli(*line).code, cli(*line, "--unmatched", "refuse").code) == (0, 2)
