"""SRR-BERT and RadBERT-CT on stand-ins, temporal F1 and the `radeval` preset: alone, and against RadEval."""

from importlib.resources import files

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

import scorefleet
from clinical_cases import MORE_PINNED, ask, awkward_pairs, published, python_with, require_weights, use_punkt
from fixtures.more_stand_ins import SRR_LABELS, MoreStandIns
from fixtures.reports import reports
from fixtures.stand_ins import BERT
from scorefleet import InputError
from scorefleet.metrics.clinical.findings import Counts
from scorefleet.metrics.clinical.radbert_ct import FINDINGS, RadbertCt, official_radbert_ct
from scorefleet.metrics.clinical.radeval import radeval_module
from scorefleet.metrics.clinical.srr_bert import official_srr_bert
from scorefleet.metrics.clinical.temporal import KEYWORDS, Temporal
from scorefleet.presets.preset import load_preset
from scorefleet_kernels.neural.encoder import PackedEncoder
from test_annotators import PINNED_TEXTS, batch_of, fingerprint, leaves, resolved
from texts import PIECES, corpus

REFERENCES, (PREDICTIONS,) = reports(12)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return MoreStandIns(tmp_path_factory.mktemp("classifiers"))


@pytest.fixture
def srr_bert(models, data, monkeypatch):
    use_punkt(data, monkeypatch)
    return models.srr_bert()


@pytest.fixture
def radbert_ct(models):
    return models.radbert_ct()


@pytest.fixture(params=["srr_bert", "radbert_ct"])
def spec(request):
    return request.getfixturevalue(request.param)


def test_averages_of_a_known_case():
    predicted = np.array([[1, 0, 1], [1, 0, 0], [0, 0, 0]], bool)
    expected = np.array([[1, 1, 0], [1, 0, 0], [1, 0, 0]], bool)
    counts = Counts(*(each.sum(0, keepdims=True) for each in Counts.of(predicted, expected)))
    scores = {name: values[0] for name, values in counts.averages("x").items()}
    assert [scores[f"x-{kind}-f1"] for kind in ("micro", "macro", "weighted")] == pytest.approx([4 / 7, 0.8 / 3, 0.6])
    assert [scores["x-weighted-precision"], scores["x-weighted-recall"]] == pytest.approx([0.75, 0.5])


def test_labels_are_those_of_the_rows(spec):
    name = spec.partition(":")[0]
    result = scorefleet.score(PREDICTIONS, REFERENCES, spec, device="cpu")
    labelled = scorefleet.label(PREDICTIONS, spec, device="cpu").drop_columns("id").to_pylist()
    listed = [" ".join(column.removeprefix(f"{name}-") for column in row if row[column]) for row in labelled]
    assert result.rows[f"{name}-prediction"].to_pylist() == listed
    assert len(set(listed)) > 6
    assert 0 < result[f"{name}-micro-f1"] < 1
    assert scorefleet.score(REFERENCES, REFERENCES, spec, device="cpu")[f"{name}-weighted-f1"] == pytest.approx(1)


def test_what_overflows_in_fp16_is_scored_in_fp32(spec, monkeypatch):
    expected = scorefleet.score(PREDICTIONS, REFERENCES, spec, device="cpu").rows
    sound = PackedEncoder.first_tokens
    monkeypatch.setattr(
        PackedEncoder, "first_tokens", lambda self, p: sound(self, p) * (np.inf if self.dtype == torch.float16 else 1)
    )
    rows = scorefleet.score(PREDICTIONS, REFERENCES, f"{spec},precision=fp16", device="cpu").rows
    assert rows.to_pydict() == expected.to_pydict()


def test_srr_bert_classifies_each_sentence_once(srr_bert, encoded):
    scorefleet.score(["1. Big heart. 2. No edema.", "No edema"], ["No edema. Big heart.", "Big  heart."], srr_bert)
    assert encoded == [2]


def test_a_model_with_other_labels_is_refused_before_any_work(models, srr_bert, encoded):
    with pytest.raises(InputError, match=r"163 labels, not 55\. Give srr-bert:variant="):
        scorefleet.score(PREDICTIONS, REFERENCES, srr_bert.replace("variant=leaves-with-statuses", "variant=leaves"))
    with pytest.raises(InputError, match="163 labels, not 18"):
        scorefleet.score(PREDICTIONS, REFERENCES, f"radbert-ct:model={models.folder / 'srr-leaves-with-statuses'}")
    with pytest.raises(InputError, match="one reference a row"):
        scorefleet.score(["a"], [["b", "c"]], srr_bert)
    assert not encoded


def test_all_four_on_ray_equal_threads(models, srr_bert, radbert_ct, command, tmp_path):
    specs = [srr_bert, radbert_ct, models.ratescore(), "temporal"]
    (tmp_path / "references.txt").write_text("\n".join(REFERENCES))
    (tmp_path / "system.txt").write_text("\n".join(PREDICTIONS))
    flags = [word for spec in specs for word in ("-m", spec)]
    values = command("score", "system.txt", "-r", "references.txt", *flags, "--ray", "local", "--format", "json").values
    expected = scorefleet.score(PREDICTIONS, REFERENCES, specs, ray="off")
    for score in ("srr-bert-weighted-f1", "radbert-ct-micro-f1", "ratescore", "temporal-f1"):
        assert values[score] == pytest.approx(expected[score], abs=1e-6)


def test_numbers_change_only_with_a_version(data, monkeypatch, tmp_path):
    use_punkt(data, monkeypatch)
    models = MoreStandIns(tmp_path, texts=PINNED_TEXTS[:4])
    batch = batch_of(PINNED_TEXTS, PINNED_TEXTS[1:] + PINNED_TEXTS[:1])
    found = {}
    for metric in map(resolved, [models.ratescore(), models.srr_bert(), models.radbert_ct()]):
        (annotator,) = metric.annotators
        table = batch.device.run(lambda: annotator.annotate(batch.texts, batch.device, batch.advance))  # noqa: B023
        annotations = np.concatenate([leaves(column.combine_chunks()) for column in table.columns])
        statistics = metric.statistics(batch, {})
        found[metric.name] = metric.version, fingerprint(statistics), annotator.version, fingerprint(annotations)
    assert found == {name: pytest.approx(pinned, abs=3e-4) for name, pinned in MORE_PINNED.items()}, str(found)


def test_radcliq_can_keep_repeated_spaces(stand_ins):
    spec = f"{stand_ins.radcliq()},bertscore={stand_ins.bertscore('distilroberta-base').partition('=')[2]}"
    rows = ["Big heart.  No edema."], ["Big heart. No edema."]
    usual, kept = (scorefleet.score(*rows, spec + option, device="cpu") for option in ("", ",keep_spaces=true"))
    assert kept["radcliq-bertscore"] < usual["radcliq-bertscore"] - 0.01
    assert "keep_spaces" in kept.jobs[0].signature and "keep_spaces" not in usual.jobs[0].signature


def official_classifiers(options, all_references):
    """For each model, its rows and the report that RadEval's corpus values come from."""
    from unittest import mock

    from sklearn import metrics

    reporter = mock.Mock(wraps=metrics.classification_report)
    metrics.classification_report = reporter

    def of_model(own, predictions, references):
        start = official_srr_bert if "variant" in own else official_radbert_ct
        rows = start(own | {"device": "cpu"}, [])(predictions, references, None)
        return {"rows": rows, "report": reporter(*reporter.call_args.args, **reporter.call_args.kwargs)}

    return lambda predictions, references, sources: {
        "models": [of_model(own, predictions, references) for own in options["models"]]
    }


def test_the_classifiers_equal_radeval(models, srr_bert):
    python_with("radeval")
    predictions, references = awkward_pairs(20)
    specs = [*map(models.srr_bert, SRR_LABELS), models.radbert_ct(), models.radbert_ct(BERT)]
    results = [scorefleet.score(predictions, references, spec, device="cpu") for spec in specs]
    options = {"models": [result.jobs[0].metric.official_options() for result in results]}
    (answer,) = ask("radeval", official_classifiers, options, (predictions, [[text] for text in references]))
    for result, official in zip(results, answer["models"], strict=True):
        metric = result.jobs[0].metric
        for column, expected in official["rows"].items():
            assert len(set(expected)) > 1
            assert result.rows[column].to_pylist() == pytest.approx(expected, abs=1e-7), column
        lines = [*metric.findings, "micro", "macro", "weighted"]
        for line, values in zip(lines, official["report"].values(), strict=False):
            for ours, theirs in (("f1", "f1-score"), ("precision", "precision"), ("recall", "recall")):
                assert result[f"{metric.name}-{line}-{ours}"] == pytest.approx(values[theirs], abs=1e-12)
        assert result.counts(*result.systems)[f"truncated by {metric.name}"] == 1


def test_verify(srr_bert, radbert_ct, cli, tmp_path):
    python = python_with("radeval")
    (tmp_path / "references.txt").write_text("\n".join(REFERENCES))
    (tmp_path / "system.txt").write_text("\n".join(PREDICTIONS))
    metrics = "-m", srr_bert, "-m", radbert_ct, "-m", "temporal"
    assert cli("score", "system.txt", "-r", "references.txt", *metrics, "-o", "run").code == 0
    verified = cli("verify", "run", "--python", python)
    assert (verified.code, verified.out.count("agrees")) == (0, 3), verified.out


@pytest.mark.parametrize(
    ("prediction", "references", "expected"),
    [
        ("Clear.", ["Normal."], 1),
        ("Stable.", ["Normal."], 0),
        ("Normal.", ["Stable."], 0),
        ("New, non-stable.", ["STABLE; renewed"], 2 / 3),
        ("New and stable.", ["New.", "Stable."], 1),
        ("stable/unremarkable", ["sta*ble"], 0),
    ],
)
def test_temporal_on_known_rows(prediction, references, expected):
    assert scorefleet.score([prediction], [references], "temporal")["temporal-f1"] == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.sets(st.sampled_from(KEYWORDS)), min_size=1, max_size=4))
def test_temporal_labels_a_text_with_its_keywords(sets):
    labelled = scorefleet.label([f"It is {', '.join(each).title()}." for each in sets], "temporal")
    assert labelled["temporal"].to_pylist() == list(map(sorted, sets))


def test_temporal_equals_radeval():
    odd = corpus(3, 1500, longest=12, pieces=[*KEYWORDS, *PIECES, *"_-/*İ'()", "NEW", "Stable"])
    references, (predictions,) = reports(500)
    rows = [*odd[0], *predictions], [*odd[1], *([text] for text in references)]
    (official,) = ask("radeval", Temporal.official, {}, rows)
    assert scorefleet.score(*rows, "temporal").rows["temporal-f1"].to_pylist() == official["temporal-f1"]


def official_keys(options, all_references):
    """RadEval's own entry point, for the metrics that run here on published weights or on none."""
    radeval_module("bleu")
    from radeval import RadEval

    evaluators = [RadEval(options["metrics"], per_sample=by_row, show_progress=False) for by_row in (False, True)]
    modern = radeval_module("radevalbertscore").RadEvalBERTScorer(options["modern"], num_layers=2)

    def score(predictions, references, sources):
        references = [row[0] for row in references]
        corpus, rows = (evaluator(references, predictions) for evaluator in evaluators)
        mean, by_row = modern.score(references, predictions)
        return {"corpus": corpus | {"radeval_bertscore": mean}, "rows": rows | {"radeval_bertscore": by_row.tolist()}}

    return score


def test_the_preset_has_radevals_settings(stand_ins, tmp_path):
    python_with("radeval")
    modern = stand_ins.bertscore("answerdotai/ModernBERT-base").partition("=")[2]
    preset = yaml.safe_load((files("scorefleet.presets") / "radeval.yaml").read_bytes())
    preset["metrics"] = preset["metrics"][:4]
    written = yaml.safe_dump(preset).replace("IAMJB/RadEvalModernBERT,layer=22", f"{modern},layer=2")
    (tmp_path / "preset.yaml").write_text(written)
    result = scorefleet.score(PREDICTIONS, REFERENCES, preset=tmp_path / "preset.yaml", device="cpu")
    options = {"metrics": ["bleu", "rouge", "bertscore"], "modern": modern}
    (official,) = ask("radeval", official_keys, options, (PREDICTIONS, [[text] for text in REFERENCES]))
    assert len(official["corpus"]) == 6
    for key, expected in official["corpus"].items():
        assert result[key] == pytest.approx(expected, abs=6e-5), key  # It rounds to four places.
    for key, expected in official["rows"].items():
        assert result.rows[key].to_pylist() == pytest.approx(expected, abs=1e-5), key


def test_the_preset_has_every_metric_but_the_judges():
    names = {request.metric.name for request in load_preset("radeval").requests}
    assert names == set(
        "coco-bleu rouge bertscore chexbert radgraph radcliq ratescore srr-bert radbert-ct temporal".split()
    )


def test_temporals_published_value():
    rows = published("test_basics.py", "test_radeval", "hyps", "refs")
    assert scorefleet.score(*rows, "temporal")["temporal-f1"] == pytest.approx(0.500000000075, abs=1e-10)


@pytest.mark.parametrize(("case", "value"), [("TestSRRBertNumberedLists", 0.6), ("TestSRRBertMixedStyles", 0.7333)])
def test_srr_berts_published_values(case, value):
    require_weights("StanfordAIMI/SRR-BERT-Leaves-with-Statuses")
    rows = published("test_srr_bert.py", case, "hyps", "refs")
    assert scorefleet.score(*rows, "srr-bert")["srr-bert-weighted-f1"] == pytest.approx(value, abs=1e-4)


def test_radbert_cts_published_labels():
    require_weights(RadbertCt.model)
    (texts,) = published("test_f1Radbert_ct.py", "test_f1Radbert_ct_exact_outputs", "texts")
    rows = scorefleet.label(texts, "radbert-ct").to_pylist()
    found = [[finding for finding in FINDINGS if row[f"radbert-ct-{finding}"]] for row in rows]
    assert found == [["no-finding"], ["lung-opacity", "pleural-effusion"]]
