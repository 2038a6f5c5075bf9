"""fp16 and bf16 against fp32, which the other tests hold to the official packages."""

import numpy as np
import pytest

import scorefleet
from clinical_cases import use_punkt
from fixtures.more_stand_ins import MoreStandIns
from fixtures.reports import reports
from fixtures.stand_ins import MODERN_BERT
from scorefleet import InputError
from scorefleet.models.device import Device
from scorefleet_kernels.neural.torch_ops import has_bf16_products
from test_neural import METRICS, numbers, spec_of

needs_bf16 = pytest.mark.skipif(not has_bf16_products(), reason="this processor has no bf16")
TIPPING = ("chexbert", "radgraph")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("precision", "tolerance", "most_tipped"),
    [
        ("fp32", 2e-5, 0.005),
        # With fp16 on a CPU, 3.5% to 5.7% of these rows differ, on IU X-ray's text and on made-up text.
        ("fp16", 1e-2, 0.1),
    ],
)
@pytest.mark.parametrize("name", METRICS)
def test_the_gpu_agrees_with_the_cpu(stand_ins, name, precision, tolerance, most_tipped, record_testsuite_property):
    references, (predictions,) = reports(600)
    predictions[3] = ""
    predictions[4] = " ".join(references[:30])
    spec = spec_of(stand_ins, name)
    expected = numbers(scorefleet.score(predictions, references, spec, device="cpu"))
    found = numbers(scorefleet.score(predictions, references, f"{spec},precision={precision}", device="cuda"))
    # A label or a graph can tip where two scores all but tie.
    share = np.mean(np.abs(found - expected).max(1) > tolerance)
    record_testsuite_property(f"{name}, {precision}, share of rows that differ", share)
    assert share <= (most_tipped if name in TIPPING else 0)


@pytest.mark.gpu
def test_a_gpu_has_fp16_by_default(stand_ins):
    assert "precision=fp16" in scorefleet.score(["a"], ["b"], stand_ins.chexbert()).records[0]["signature"]


COLUMNS = {
    "bertscore": ["bertscore-f1"],
    "comet": ["comet"],
    "cometkiwi": ["comet"],
    "chexbert": ["sembscore", "chexbert-14-micro-f1"],
    "radgraph": ["radgraph-complete"],
    "ratescore": ["ratescore"],
    "srr_bert": ["srr-bert-jaccard"],
    "radbert_ct": ["radbert-ct-jaccard"],
}


@needs_bf16
@pytest.mark.parametrize("name", COLUMNS)
def test_bf16_is_within_its_tolerance_and_is_signed(name, stand_ins, tmp_path, monkeypatch, request):
    if name == "srr_bert":
        use_punkt(request.getfixturevalue("data"), monkeypatch)
    spec = spec_of(stand_ins, name) if name in METRICS else getattr(MoreStandIns(tmp_path), name)()
    references, (predictions,) = reports(100)
    exact = scorefleet.score(predictions, references, spec, device="cpu")
    rounded = scorefleet.score(predictions, references, f"{spec},precision=bf16", device="cpu")
    assert "precision=fp32" in exact.records[0]["signature"]
    assert "precision=bf16" in rounded.records[0]["signature"]
    for column in COLUMNS[name]:
        tolerance = rounded.jobs[0].metric.tolerance(column)
        gaps = rounded.rows[column].to_numpy() - exact.rows[column].to_numpy()
        assert (abs(gaps.mean()) if tolerance.of_mean else np.abs(gaps).max()) <= tolerance.limit
        assert np.median(np.abs(gaps)) < 0.1 * exact.rows[column].to_numpy().std()


@needs_bf16
def test_bf16_on_published_weights():
    references, (predictions,) = reports(12)
    exact, rounded = (
        scorefleet.score(predictions, references, f"bertscore:model=distilroberta-base,precision={each}", device="cpu")
        for each in ("fp32", "bf16")
    )
    gaps = numbers(rounded) - numbers(exact)
    assert 0 < np.abs(gaps).max() < 1e-3
    assert np.abs(gaps.mean(0)).max() < 1e-4


def test_bf16_is_refused_on_a_processor_without_it(stand_ins, monkeypatch):
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)
    with pytest.raises(InputError, match=r"AVX512-BF16.*Use precision=fp32"):
        scorefleet.score(["a"], ["b"], f"{stand_ins.chexbert()},precision=bf16", device="cpu")


def test_bf16_is_refused_on_a_gpu():
    device = Device("cpu")
    device.type = "cuda"
    with pytest.raises(InputError, match="use precision=fp16"):
        device.dtype("bf16")


@needs_bf16
def test_bf16_is_refused_for_an_encoder_that_is_not_packed(stand_ins):
    with pytest.raises(InputError, match="not this modernbert"):
        scorefleet.score(["a"], ["b"], f"{stand_ins.bertscore(MODERN_BERT)},layer=2,precision=bf16", device="cpu")
