"""Annotators: what is kept of a reference, labels, and the versions that stored results depend on."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import scorefleet
from clinical_cases import MORE_PINNED
from fixtures.reports import reports
from fixtures.stand_ins import BERT, KIWI, StandIns
from scorefleet import InputError, ScorefleetError
from scorefleet.columns import TEXT, TEXT_LISTS
from scorefleet.metrics.base import Context, Needs
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.registry import METRICS, metric_class
from scorefleet.metrics.spec import parse_metric
from scorefleet.models.annotation_cache import Annotations, text_hashes
from scorefleet.models.device import Device
from scorefleet_kernels.neural.encoder import PackedEncoder

REFERENCES, (PREDICTIONS,) = reports(12)
ON_BERT = {"source": BERT, "encoder_model": "BERT"}  # Its tokenizer loads ten times sooner than XLM-R's.


def resolved(spec, **context):
    return parse_metric(spec).resolve(Context(**context))


def batch_of(predictions, references, device=None):
    batch = Batch.of(pa.array([[text] for text in references], TEXT_LISTS), [pa.array(predictions, TEXT)])
    return replace(batch, device=device or Device("cpu"))


def labels_of(metric, texts):
    return metric.labels(replace(Batch.of_texts(pa.array(texts, TEXT)), device=Device("cpu")))


def spec_of(stand_ins, name):
    return stand_ins.comet("on-bert", **ON_BERT) if name == "comet" else getattr(stand_ins, name)()


@pytest.mark.parametrize("name", ["comet", "chexbert", "radgraph"])
def test_annotations_from_disk_need_no_encoder(stand_ins, name, tmp_path, monkeypatch):
    metric = resolved(spec_of(stand_ins, name))
    (annotator,) = metric.annotators
    texts = pa.array(["", *REFERENCES], TEXT)
    device = Device("cpu")
    pq.write_table(device.run(lambda: annotator.annotate(texts, device, lambda share: None)), tmp_path / "kept")
    rows = [*REFERENCES[1:], ""], REFERENCES
    expected = metric.statistics(batch_of(*rows), {})

    kept = pq.read_table(tmp_path / "kept")
    assert "string" not in str(kept.schema), "no words are kept"
    device = Device("cpu")
    device.annotations.put(annotator.identity, Annotations(text_hashes(texts), kept))
    monkeypatch.setattr("scorefleet.models.pieces._read", lambda *arguments: pytest.fail("it loaded a tokenizer"))
    monkeypatch.setattr(PackedEncoder, "__init__", lambda *arguments: pytest.fail("it loaded an encoder"))
    np.testing.assert_allclose(metric.statistics(batch_of(*rows, device), {}), expected, atol=1e-5)


def test_a_model_that_must_be_alone_takes_turns_with_the_others():
    device = Device("cpu")
    loads = []

    def load(device, name):
        loads.append(name)
        return name

    for name in ("a", "b", "a", "judge", "judge", "a", "b", "a"):
        assert device.loaded(load, name, alone=name == "judge") == name
    assert loads == ["a", "b", "judge", "a", "b"]


def test_which_metrics_have_annotators(stand_ins):
    bertscore = stand_ins.bertscore("distilroberta-base")
    radcliq = resolved(f"{stand_ins.radcliq()},bertscore={bertscore.partition('=')[2]}")
    parts = [resolved(stand_ins.radgraph("radgraph")), resolved(stand_ins.chexbert() + ",uncertain=negative")]
    assert [each.identity for each in radcliq.annotators] == [part.annotators[0].identity for part in parts]
    assert resolved(stand_ins.chexbert() + ",precision=fp16").annotators[0].identity != radcliq.annotators[1].identity
    assert (
        resolved(bertscore).annotators == resolved(stand_ins.comet("kiwi-on-bert", **ON_BERT, **KIWI)).annotators == ()
    )


@pytest.mark.parametrize("name", ["chexbert", "radgraph"])
def test_labels_that_overflow_in_fp16_are_redone_in_fp32(stand_ins, name, monkeypatch, encoded):
    metric = resolved(spec_of(stand_ins, name))
    texts = [REFERENCES[0][:200], " ".join(REFERENCES * 2)[:1800], "", REFERENCES[1][:200]]
    expected = labels_of(metric, texts)
    embed = PackedEncoder._embedded
    overflows_in = {torch.float16}

    def overflowing(self, packed):
        x = embed(self, packed)
        if self.dtype in overflows_in:
            x[packed.bounds[:-1][packed.lengths > 250] + 3, 0] = torch.inf
        return x

    monkeypatch.setattr(PackedEncoder, "_embedded", overflowing)
    found = labels_of(replace(metric, precision="fp16"), texts)
    assert (found.schema, len(found), found[1:2]) == (expected.schema, 4, expected[1:2])
    assert encoded[-1] == 1, "only that text is redone"
    overflows_in.add(torch.float32)
    with pytest.raises(ScorefleetError, match="not finite"):
        labels_of(replace(metric, precision="fp16"), texts)


def test_texts_without_words_have_no_entities_and_the_usual_columns(stand_ins):
    metric = resolved(stand_ins.radgraph())
    blank = labels_of(metric, ["", " \n"])
    assert blank["radgraph"].to_pylist() == [[], []]
    assert blank.schema == labels_of(metric, REFERENCES).schema


@pytest.mark.parametrize("settings", [KIWI, {"class_identifier": "referenceless_regression_metric"}])
def test_a_reference_free_comet_reads_no_references(stand_ins, settings, encoded):
    spec = stand_ins.comet(settings["class_identifier"], **ON_BERT, **settings)
    assert not parse_metric(spec).reads_references
    assert parse_metric(spec + ",source=reference").reads_references
    assert resolved(spec).reads_references, "without sources, each reference serves as one"
    assert resolved(spec_of(stand_ins, "comet"), has_sources=True).reads_references

    alone = scorefleet.score(PREDICTIONS, None, spec, sources=REFERENCES)
    work = sum(encoded)
    several = scorefleet.score(PREDICTIONS, [[text, "a", "b"] for text in PREDICTIONS], spec, sources=REFERENCES)
    assert several.rows["comet"].to_numpy() == pytest.approx(alone.rows["comet"].to_numpy(), abs=1e-6)
    assert sum(encoded) == 2 * work
    with pytest.raises(InputError, match="reference"):
        scorefleet.score(PREDICTIONS, None, spec_of(stand_ins, "comet"), sources=REFERENCES)


# Stored results and kept annotations are served by version. When this test fails because the numbers were meant to
# change, raise that version, and only then pin the new ones. Each is a version and a fingerprint.
PINNED = {
    "bertscore": (1, 34.9895),
    "comet": (1, 11.873),
    "comet's vector": (1, 382.7582),
    "comet's truncated": (1, 5.01),
    "comet, joint": (1, 11.7327),
    "chexbert": (1, 483.1007),
    "chexbert's labels": (1, 85.2937),
    "chexbert's vector": (1, 384.6418),
    "chexbert's truncated": (1, 5.01),
    "chexbert's overflowed": (1, 6.0),
    "radgraph": (1, 20.0658),
    "radgraph's entities": (1, 237.8094),
    "radgraph's relations": (1, 2328.9841),
    "radgraph's overflowed": (1, 6.0),
    "radgraph, lowercase": (1, 20.458),
    "radcliq": (1, 27.4271),
}
PINNED_TEXTS = [
    "The heart is normal in size. The lungs are clear, without focal consolidation or effusion.",
    "The heart is normal in size.  The lungs are clear, without focal consolidation or effusion. Stable.",
    "Mild cardiomegaly (1.5-cm nodule). No PNEUMOTHORAX; small left effusion, 25% of the base.",
    "mild cardiomegaly (1.5-cm nodule). no pneumothorax; small left effusion, 25% of the base.",
    "Low lung volumes. " + "pneumothoraxcardiomegalyatelectasisgranuloma " * 45,  # Too many pieces, in few words.
    "",
]


def fingerprint(values):
    """One number that moves when any of them does, or when they change places."""
    values = np.ravel(values).astype(np.float64)
    return round(float(values @ np.cos(np.arange(len(values))) + len(values)), 4)


def leaves(column):
    """All the numbers of an Arrow column, with the lengths of its lists."""
    if pa.types.is_struct(column.type):
        return np.concatenate([leaves(field) for field in column.flatten()])
    if pa.types.is_list(column.type):
        return np.append(leaves(column.value_lengths()), leaves(column.flatten()))
    if pa.types.is_fixed_size_list(column.type):
        return leaves(column.flatten())
    return column.to_numpy(zero_copy_only=False).astype(np.float64)


def test_numbers_change_only_with_a_version(tmp_path):
    models = StandIns(tmp_path, texts=PINNED_TEXTS[:4])
    bertscore = models.bertscore("distilroberta-base")
    specs = {
        "bertscore": bertscore + ",rescale=true",
        "comet": models.comet(**ON_BERT),
        "comet, joint": models.comet("kiwi", **ON_BERT, **KIWI),
        "chexbert": models.chexbert(),
        "radgraph": models.radgraph(),
        "radgraph, lowercase": models.radgraph() + ",definition=lowercase",
        "radcliq": f"{models.radcliq()},bertscore={bertscore.partition('=')[2]}",
    }
    batch = batch_of(PINNED_TEXTS, PINNED_TEXTS[1:] + PINNED_TEXTS[:1])
    found = {}
    for name, spec in specs.items():
        metric = resolved(spec)
        found[name] = metric.version, fingerprint(metric.statistics(batch, {}))
        for annotator in metric.annotators if name in ("comet", "chexbert", "radgraph") else ():
            table = batch.device.run(lambda: annotator.annotate(batch.texts, batch.device, batch.advance))  # noqa: B023
            for column in table.column_names:
                found[f"{name}'s {column}"] = annotator.version, fingerprint(leaves(table[column].combine_chunks()))
    assert found == {name: pytest.approx(pinned, abs=3e-4) for name, pinned in PINNED.items()}, str(found)
    encoders = {
        name for name in METRICS if metric_class(name).needs is Needs.DEVICE and not metric_class(name).is_judge
    }
    assert encoders <= {*PINNED, *MORE_PINNED}
