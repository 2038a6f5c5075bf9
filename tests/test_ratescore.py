"""RaTEScore on stand-ins: alone, and row by row against the package."""

import json
import os
import shutil
from itertools import product
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

import scorefleet
from clinical_cases import ask, awkward_pairs, published, python_with, require_weights
from fixtures.more_stand_ins import MoreStandIns
from fixtures.reports import reports
from scorefleet import InputError, ScorefleetError
from scorefleet.metrics.clinical.ratescore import MEDSPACY, RULES, RaTEScore, official_ratescore
from scorefleet.models.package_text import read_text
from scorefleet_kernels.lexical.entities import BEGINS, CONTINUES, OUTSIDE, match_entities, read_entities
from scorefleet_kernels.lexical.tokens import Tokens
from scorefleet_kernels.neural.encoder import PackedEncoder
from scorefleet_kernels.ragged import bounds_over

REFERENCES, (PREDICTIONS,) = reports(12)
KINDS = ["abnormality", "anatomy", "disease", "non-abnormality", "non-disease"]
MATRIX = {f"{a}_{b}": (7 * n % 25 + 1) / 25 for n, (a, b) in enumerate(product(KINDS, KINDS))} | {"neg_weight": 0.2}


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return MoreStandIns(tmp_path_factory.mktemp("ratescore")).ratescore()


def scores(predictions, references, spec, **options):
    return scorefleet.score(predictions, references, spec, device="cpu", **options).rows["ratescore"].to_numpy()


def test_it_is_symmetric_and_a_row_depends_on_no_other(spec):
    together = scores(PREDICTIONS, REFERENCES, spec)
    assert together.std() > 0.01
    np.testing.assert_allclose(scores(REFERENCES[::-1], PREDICTIONS[::-1], spec), together[::-1], atol=1e-6)
    np.testing.assert_allclose(scores(PREDICTIONS[3:4], REFERENCES[3:4], spec), together[3], atol=1e-6)


def test_a_text_without_a_sentence_scores_a_half_and_shifts_no_row(spec):
    result = scorefleet.score(["", "No", *PREDICTIONS[2:]], REFERENCES, spec, device="cpu")
    expected = [0.5, 0.5, *scores(PREDICTIONS[2:], REFERENCES[2:], spec)]
    np.testing.assert_allclose(result.rows["ratescore"], expected, atol=1e-6)
    assert result.counts(*result.systems)["scored 0.5 for no sentence by ratescore"] == 2
    assert scores(["No"], ["Ok"], spec) == [0.5]
    assert scorefleet.label(["No"], spec)["ratescore"].to_pylist() == [[]]


def test_each_sentence_is_tagged_once_and_each_entity_embedded_once(spec, encoded):
    sentences = ["The heart is large.", "No pleural effusion is seen.", "Both lungs are clear."]
    texts = [" ".join(order) for order in product(sentences, repeat=2)]
    entities = {
        each["text"].lower() for row in scorefleet.label(sentences, spec)["ratescore"].to_pylist() for each in row
    }
    encoded.clear()
    with scorefleet.Scorer(spec, device="cpu") as scorer:
        scorer.score(texts, texts[::-1])
        assert encoded == [len(sentences), len(entities)]
        scorer.score([" ".join(sentences)], sentences[:1])
    assert len(encoded) == 2


def test_a_tie_goes_to_the_first_match():
    vectors = np.float32([[0.6, 0.8], [1, 0]])
    weights = np.ones((2, 2))
    factors = np.array([[1, 0.5], [0.5, 1]])
    for kinds, expected in (([0, 0, 1], 0.6), ([0, 1, 0], 0.3)):
        entities = np.array([0, 1, 1]), np.int8(kinds), np.array([0, 1, 3])
        means = match_entities(vectors, *entities, np.array([[0, 1], [1, 0]]), weights, factors)
        assert [means[0, 0], means[1, 1]] == pytest.approx([expected] * 2)


def test_a_matrix_is_signed_by_its_numbers(spec, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(MATRIX))
    (tmp_path / "b.json").write_text(json.dumps({key.upper(): MATRIX[key] for key in reversed(MATRIX)}), "utf-8-sig")
    results = [
        scorefleet.score(PREDICTIONS, REFERENCES, f"{spec},matrix={matrix}", device="cpu")
        for matrix in ("long", "short", tmp_path / "a.json", tmp_path / "b.json")
    ]
    assert len({result.jobs[0].signature for result in results}) == len({r["ratescore"] for r in results}) == 3
    assert results[2].jobs[0].signature == results[3].jobs[0].signature


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("matrix", None, "Cannot read"),
        ("matrix", "[1]", "does not hold a JSON object"),
        ("matrix", json.dumps(MATRIX | {"anatomy_disease": "1"}), "no number for anatomy_disease"),
        ("package", None, "Cannot read resources/en/rush_rules.tsv"),
        ("package", "some\tother\ttable", "does not hold PyRuSH's rules"),
        ("package", "", "does not hold PyRuSH's rules"),
    ],
)
def test_a_wrong_file_is_named(spec, tmp_path, option, content, message):
    if content is not None:
        (tmp_path / "file").write_text(content)
    with pytest.raises(InputError, match=message):
        scores(PREDICTIONS, REFERENCES, f"{spec},{option}={tmp_path / 'file'}")


def test_wrong_models_are_refused_before_any_work(spec, tmp_path, encoded):
    tagger, embedder = (part.partition("=")[2] for part in spec.split(","))
    with pytest.raises(InputError, match="labels in its config"):
        scores(PREDICTIONS, REFERENCES, f"ratescore:model={embedder},embedder={tagger}")
    shutil.copytree(embedder, tmp_path / "cut")
    (tmp_path / "cut/model.safetensors").write_bytes(b"\0" * 100)
    with pytest.raises(InputError, match="is damaged"):
        scores(PREDICTIONS, REFERENCES, f"ratescore:model={tagger},embedder={tmp_path / 'cut'}")
    assert not encoded


def test_rules_that_cannot_be_fetched_and_a_local_copy(spec, tmp_path, monkeypatch):
    expected = scorefleet.score(PREDICTIONS, REFERENCES, spec, device="cpu")
    (tmp_path / "rules.tsv").write_text(read_text(MEDSPACY, RULES), "utf-8")
    monkeypatch.setattr("scorefleet.models.package_text.cache_folder", lambda: tmp_path)
    monkeypatch.setattr("scorefleet.models.package_text._pip_settings", lambda: {"no-index": "1"})
    with pytest.raises(ScorefleetError, match=r"scorefleet download.*ratescore:package="):
        scores(PREDICTIONS, REFERENCES, spec)
    local = scorefleet.score(PREDICTIONS, REFERENCES, f"{spec},package={tmp_path / 'rules.tsv'}", device="cpu")
    assert (local["ratescore"], local.jobs[0].signature) == (expected["ratescore"], expected.jobs[0].signature)


@pytest.mark.parametrize("step", ["last", "first_tokens"])
def test_what_overflows_in_fp16_is_scored_in_fp32(spec, step, monkeypatch):
    expected = scores(PREDICTIONS, REFERENCES, spec)
    sound = getattr(PackedEncoder, step)
    monkeypatch.setattr(
        PackedEncoder, step, lambda self, packed: sound(self, packed) * (np.inf if self.dtype.itemsize == 2 else 1)
    )
    np.testing.assert_allclose(scores(PREDICTIONS, REFERENCES, f"{spec},precision=fp16"), expected, atol=1e-6)


def test_a_sweep_keeps_no_words_and_tags_no_reference_again(spec, cli, tmp_path, monkeypatch):
    def write(name, texts):
        (tmp_path / name).write_text("\n".join(texts))
        os.utime(tmp_path / name, (1e9, 1e9))

    expected = scores(REFERENCES[::-1], REFERENCES, spec)
    write("references.txt", REFERENCES)
    write("step_1.txt", PREDICTIONS)
    line = "sweep", "step_*.txt", "-r", "references.txt", "-m", spec, "-o", "run"
    assert cli(*line).code == 0
    monkeypatch.setattr(PackedEncoder, "last", lambda *arguments: pytest.fail("it tagged a sentence"))
    write("step_2.txt", REFERENCES[::-1])
    assert cli(*line).code == 0
    stored = b"".join(file.read_bytes() for file in (tmp_path / "run").rglob("*") if file.is_file())
    assert b"pneumothorax" not in stored
    (rows,) = (tmp_path / "run").rglob("rows/step_2*")
    np.testing.assert_allclose(pq.read_table(rows)["ratescore"], expected, atol=1e-6)


def official_entities(options, all_references):
    from RaTEScore import RaTEScore, score, utils

    scorer = RaTEScore(options["model"], options["embedder"], use_gpu=False)
    joiner = SimpleNamespace(convert_tokens_to_string=list)
    matrices = [official_ratescore(options | {"matrix": matrix}, []) for matrix in options["matrices"]]

    def of_text(text):
        if not utils.sentence_split([text])[0]:
            return []
        (found,) = score.run_ner([text], scorer.idx2label, scorer.tokenizer, scorer.model, scorer.device, 1)
        return [{"text": text, "label": label} for text, label in found]

    def of_tags(tags):
        return utils.post_process(["[CLS]", *range(1, len(tags) - 1), "[SEP]"], tags, joiner)

    return lambda predictions, references, sources: {
        "entities": list(map(of_text, predictions)),
        "of_tags": list(map(of_tags, options["tags"])),
        "scores": [matrix(predictions, references, None)["ratescore"] for matrix in matrices],
    }


def test_equals_the_package(spec, tmp_path):
    python_with("ratescore")
    predictions, references = awkward_pairs(30)
    (tmp_path / "matrix.json").write_text(json.dumps(MATRIX))
    results = [
        scorefleet.score(predictions, references, f"{spec},matrix={matrix}", device="cpu")
        for matrix in ("long", "short", tmp_path / "matrix.json")
    ]
    options = [result.jobs[0].metric.official_options() for result in results]
    tags = [list(each) for n in range(2, 7) for each in product(["O", "B-0", "B-1", "I-0", "I-1"], repeat=n)]
    more = {"matrices": [each["matrix"] for each in options], "tags": tags}
    (official,) = ask("ratescore", official_entities, options[0] | more, (predictions, [[r] for r in references]))

    assert scorefleet.label(predictions, spec, device="cpu")["ratescore"].to_pylist() == official["entities"]
    assert entities_of(tags) == official["of_tags"]
    for result, expected in zip(results, official["scores"], strict=True):
        expected = [0.5 if value is None else value for value in expected]
        assert len(set(expected)) > 40
        np.testing.assert_allclose(result.rows["ratescore"], expected, rtol=0, atol=1e-5)
        assert result.counts(*result.systems)["truncated by ratescore"] == 1


def entities_of(sequences):
    bounds = bounds_over(sequences)
    tags = [tag for sequence in sequences for tag in sequence]
    edges = np.int8([{"O": OUTSIDE, "B": BEGINS, "I": CONTINUES}[tag[0]] for tag in tags])
    kinds = np.int8([int(tag[2:] or 0) for tag in tags])
    is_special = np.isin(np.arange(len(tags)), [bounds[:-1], bounds[1:] - 1])
    found = read_entities(Tokens(edges, bounds, 3), edges, kinds, is_special, np.diff(bounds))
    listed = [[list(range(start, stop)), str(kind)] for start, stop, kind in zip(*found[:3], strict=True)]
    return [listed[first:last] for first, last in zip(found.bounds, found.bounds[1:], strict=False)]


def test_verify(spec, cli, tmp_path):
    python = python_with("ratescore")
    (tmp_path / "references.txt").write_text("\n".join(REFERENCES))
    (tmp_path / "system.txt").write_text("\n".join(["No", *PREDICTIONS[1:]]))
    assert cli("score", "system.txt", "-r", "references.txt", "-m", spec, "-o", "run").code == 0
    verified = cli("verify", "run", "--python", python)
    assert (verified.code, "agrees" in verified.out) == (0, True), verified.out


def test_the_published_value():
    require_weights(RaTEScore.model, RaTEScore.embedder)
    rows = published("test_basics.py", "test_radeval", "hyps", "refs")
    assert scorefleet.score(*rows, "ratescore:precision=fp32")["ratescore"] == pytest.approx(0.587787, abs=1e-5)
