"""The neural metrics against their official packages, row by row, in fp32 on the CPU."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scorefleet
from fixtures.reports import reports
from fixtures.stand_ins import BERT
from scorefleet.columns import TEXT
from scorefleet.metrics.base import Context
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.clinical.chexbert import FINDINGS, official_chexbert_model
from scorefleet.metrics.clinical.radgraph import official_radgraph_model
from scorefleet.metrics.spec import parse_metric
from scorefleet.models.bertscore import BertScoreTokenizer
from scorefleet.models.device import Device
from scorefleet.models.files import find_encoder
from scorefleet.text.radgraph_words import report_words
from texts import PIECES, corpus, text

pytestmark = pytest.mark.official

SPECIALS = ["<s>", "</s>", "<pad>", "<mask>", "<unk>", "[CLS]", "[SEP]", "[PAD]", "[MASK]"]
ESCAPES = ["\\n", "\\f", '\\"', "\\u2122", "/.", "/?", ").", "%.", ".'", "%,", "%)", "½"]


def rows(most_references=1, count=12, pieces=(*PIECES, *SPECIALS, *ESCAPES)):
    """Reports, odd texts, empty ones, and ones past every model's limit."""
    references, (predictions,) = reports(count)
    odd = corpus(7, count, most_references=most_references, pieces=list(pieces))
    long = " ".join(references * 3)[:3500]
    edges = [("", "No effusion."), ("Clear.", ""), (" \n", "Clear."), (long, references[0]), (long[9:], long)]
    edges += [(references[1], references[1]), (references[2].upper(), references[2]), ("Clear", "Clear \u200b")]
    return (
        [*predictions, *odd[0], *(ours for ours, _ in edges)],
        [*([text] for text in references), *odd[1], *([theirs] for _, theirs in edges)],
    )


def on_cpu(metric):
    return metric.official_options() | {"device": "cpu"}


def labels_of(spec, texts):
    """With the resolved metric. Small batches, so that the texts fall into several blocks."""
    metric = parse_metric(spec).resolve(Context())
    batch = Batch.of_texts(pa.array(texts, TEXT))
    batch.device = Device("cpu")
    batch.device.budget = 256
    return metric.labels(batch), metric


def compare(spec, predictions, references, sources=None):
    result = scorefleet.score(predictions, references, spec, sources=sources, device="cpu")
    metric = result.jobs[0].metric
    official = metric.official(on_cpu(metric), references)
    for name, expected in official(predictions, references, sources).items():
        if isinstance(expected[0], str):
            assert result.rows[name].to_pylist() == expected, name
        else:
            tolerance = metric.tolerance(name).limit
            assert np.std(expected) > 1e-3, "scores that hardly differ would prove nothing"
            np.testing.assert_allclose(result.rows[name].to_numpy(), expected, rtol=0, atol=tolerance, err_msg=name)
            assert result[name] == pytest.approx(np.mean(expected), abs=tolerance)
    return result


@pytest.mark.parametrize(
    "options",
    ["model=distilroberta-base", "model=distilroberta-base,idf=true,layer=2", "model=distilbert-base-uncased,layer=1"],
)
def test_bertscore_on_published_weights(options):
    compare(f"bertscore:{options}", *rows(most_references=3))


def test_bertscore_by_default_is_the_packages_own_call():
    import bert_score

    references, (predictions,) = reports(4)
    result = scorefleet.score(predictions, references, ["bertscore", "bertscore:rescale=true"], device="cpu")
    for suffix, rescale, tolerance in (("", False, 1e-5), (":rescale=true", True, 6e-5)):  # Rescaling widens by 5.9.
        expected = bert_score.score(predictions, references, lang="en", rescale_with_baseline=rescale, device="cpu")
        for name, values in zip(("precision", "recall", "f1"), expected, strict=True):
            np.testing.assert_allclose(result.rows[f"bertscore-{name}{suffix}"], values, rtol=0, atol=tolerance)


@pytest.mark.parametrize("source", [BERT, "FacebookAI/xlm-roberta-large", "sentence-transformers/all-mpnet-base-v2"])
def test_bertscore_on_other_architectures(stand_ins, source):
    compare(stand_ins.bertscore(source) + ",layer=2", *rows(pieces=PIECES))


@pytest.mark.parametrize("model", ["google-t5/t5-small", "facebook/bart-base"])
def test_bertscore_on_the_encoder_of_a_sequence_to_sequence_model(model):
    references, (predictions,) = reports(8)
    compare(f"bertscore:model={model},layer=2", predictions, [[text] for text in references])


@pytest.mark.parametrize(
    "model", ["roberta-large", BERT, "google-bert/bert-base-cased", "FacebookAI/xlm-roberta-large"]
)
def test_bertscore_token_ids(model):
    from bert_score.utils import get_tokenizer, sent_encode

    predictions, references = corpus(8, 1000, pieces=[*PIECES, *SPECIALS])
    texts, files = [*predictions, *(row[0] for row in references)], find_encoder(model, "model")
    tokens, _ = BertScoreTokenizer(files).tokens(pa.array(texts, TEXT))
    official = get_tokenizer(str(files.folder))
    for text_, ids in zip(texts, np.split(tokens.ids, tokens.offsets[1:-1]), strict=True):
        assert ids.tolist() == sent_encode(official, text_), ascii(text_)


JOINT = {"class_identifier": "unified_metric", "sent_layer": "mix"}
COMETS = {
    "wmt22": {},
    "defaults": {"layer_transformation": "softmax", "layer_norm": True, "final_activation": "Sigmoid"},
    "max": {"pool": "max", "layer_norm": True, "hidden_sizes": [48]},
    "one-layer": {"pool": "cls", "layer": 2},
    "last-first": {"pool": "default"},
    "qe": {"class_identifier": "referenceless_regression_metric"},
    "kiwi": JOINT | {"input_segments": ["mt", "src"], "layer_transformation": "sparsemax_patch"},
    "unite": JOINT | {"input_segments": ["mt", "src", "ref"], "layer_norm": True},
    "bert-joint": JOINT
    | {"input_segments": ["mt", "src", "ref"], "sent_layer": 3, "encoder_model": "BERT", "source": BERT},
}


@pytest.mark.parametrize("kind", COMETS)
def test_comet(stand_ins, kind):
    predictions, references = rows(most_references=2)
    compare(stand_ins.comet(kind, **COMETS[kind]), predictions, references, sources=predictions[::-1])


@pytest.mark.parametrize("kind", ["wmt22", "unite"])
@pytest.mark.parametrize("source", ["", ",source=empty"])
def test_comet_without_sources(stand_ins, kind, source):
    compare(stand_ins.comet(kind, **COMETS[kind]) + source, *rows(most_references=2, count=4))


def test_comet_through_the_packages_own_loader_with_lightnings_settings_class(stand_ins):
    import comet
    import torch
    from pytorch_lightning.utilities.parsing import AttributeDict

    spec, file = stand_ins.comet("pickled", **COMETS["kiwi"]), stand_ins.folder / "pickled/checkpoints/model.ckpt"
    samples = [{"mt": "No effusion.", "src": "The lungs are clear."}]
    (expected,) = comet.load_from_checkpoint(file).predict(samples, gpus=0, num_workers=0).scores
    checkpoint = torch.load(file, "cpu")
    torch.save(checkpoint | {"hyper_parameters": AttributeDict(checkpoint["hyper_parameters"])}, file)
    result = scorefleet.score(["No effusion."], ["The lungs are clear."], spec, device="cpu")
    assert result["comet"] == pytest.approx(expected, abs=1e-5)


def test_chexbert(stand_ins):
    predictions, references = rows(count=30)
    result = compare(stand_ins.chexbert(), predictions, references)
    official = official_chexbert_model(on_cpu(result.jobs[0].metric))
    accuracy, each, *reports_ = official(predictions, [row[0] for row in references])
    assert result["chexbert-5-accuracy"] == pytest.approx(accuracy, abs=1e-12)
    assert result.rows["chexbert-5-accuracy"].to_pylist() == each.tolist()
    for part, theirs in (("f1", "f1-score"), ("precision", "precision"), ("recall", "recall"), ("support", "support")):
        for finding, name in zip(FINDINGS, official.target_names, strict=True):
            assert result[f"chexbert-{finding}-{part}"] == pytest.approx(reports_[0][name][theirs], abs=1e-12)
        for size, report in zip((14, 5), reports_, strict=True) if part != "support" else []:
            for average, name in (("micro", "micro avg"), ("macro", "macro avg"), ("example", "samples avg")):
                assert result[f"chexbert-{size}-{average}-{part}"] == pytest.approx(report[name][theirs], abs=1e-12)


@pytest.mark.parametrize("definition", ["cased", "lowercase", "rexrank"])
def test_radgraph_rewards(stand_ins, definition):
    predictions, references = rows()
    alike = reports(40, seed=1)[0]  # Seeded weights find the same relations only in nearly the same text.
    predictions, references = (
        [*predictions, *(f"{text} Stable." for text in alike)],
        [*references, *([t] for t in alike)],
    )
    compare(f"{stand_ins.radgraph()},definition={definition}", predictions, references)


@pytest.mark.parametrize("variant", ["radgraph", "radgraph-xl", "modern-radgraph-xl"])
def test_radgraph_labels(stand_ins, variant):
    texts = list(dict.fromkeys(rows()[0]))
    labels, metric = labels_of(stand_ins.radgraph(variant), texts)
    found = dict(zip(texts, labels["radgraph"].to_pylist(), strict=True))
    assert found.pop("") == found.pop(" \n") == []  # The package raises on these.
    found = {text: entities for text, entities in found.items() if text.strip()}
    official = official_radgraph_model(on_cpu(metric))(list(found))
    for entities, graph in zip(found.values(), official.values(), strict=True):
        assert entities == [
            {
                "text": entity["tokens"],
                "label": entity["label"],
                "start": entity["start_ix"],
                "end": entity["end_ix"],
                "relations": [{"label": label, "to": int(number) - 1} for label, number in entity["relations"]],
            }
            for entity in graph["entities"].values()
        ]
    has_relations = [bool(entity["relations"]) for entities in found.values() for entity in entities]
    assert 10 < sum(has_relations) < len(has_relations)


def test_chexbert_labels(stand_ins):
    texts = list(dict.fromkeys(rows()[0]))
    assert {"", " \n"} < set(texts)
    labels, metric = labels_of(stand_ins.chexbert(), texts)
    official = metric.official(on_cpu(metric), [])(texts, [["x"]] * len(texts), None)
    assert labels.to_pydict() == {f"chexbert-{name}": official[f"chexbert-{name}-prediction"] for name in FINDINGS}


@given(text, st.lists(st.sampled_from([*ESCAPES, "\\", "n", "a", " "])).map("".join), text)
@pytest.mark.parametrize("variant", ["radgraph", "radgraph-xl"])
def test_radgraph_words(variant, first, middle, last):
    from radgraph.utils import preprocess_reports

    tokens, vocabulary = report_words(pa.array([first + middle + last], TEXT), variant)
    expected = preprocess_reports([first + middle + last], variant)[0]["sentences"][0]
    assert [vocabulary.words()[word] for word in tokens.ids] == expected


def test_radcliq_parts(stand_ins):
    compare(stand_ins.radcliq() + ",idf=true", *rows(count=4))
