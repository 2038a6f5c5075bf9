"""DeBERTa and MPNet in the packed encoder, against transformers, and their Triton kernel against its torch twin."""

import os

import numpy as np
import pytest
import torch
import transformers

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

import scorefleet
from fixtures.more_stand_ins import DEBERTA_V3, MPNET, save_deberta_tokenizer, seeded
from fixtures.reports import reports
from scorefleet.models.files import find_weights
from scorefleet.models.hub_encoder import hub_encoder
from scorefleet.models.pieces import Pieces
from scorefleet_kernels.neural import trials
from scorefleet_kernels.neural.encoder import PackedEncoder
from scorefleet_kernels.neural.families import is_packable
from scorefleet_kernels.neural.packed import Packed
from scorefleet_kernels.neural.torch_ops import has_bf16_products
from scorefleet_kernels.neural.weights import Weights

CPU = torch.device("cpu")
TINY = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
TINY |= {"vocab_size": 50, "initializer_range": 0.15}
V1 = {"relative_attention": True, "pos_att_type": "c2p|p2c", "position_biased_input": False}
CONFIGS = {
    "mpnet": ("mpnet", {"max_position_embeddings": 514}),
    "v1": ("deberta", V1),
    "v1 with a short reach": ("deberta", V1 | {"max_relative_positions": 8, "position_biased_input": True}),
    "v2": ("deberta-v2", DEBERTA_V3 | {"conv_kernel_size": 3, "conv_act": "gelu"}),
    "v2 of one layer": ("deberta-v2", DEBERTA_V3 | {"conv_kernel_size": 5, "num_hidden_layers": 1}),
    "v2 with its own projections": ("deberta-v2", V1 | {"type_vocab_size": 2}),
    "v3": ("deberta-v2", DEBERTA_V3),
    "v3 with a short reach": ("deberta-v2", DEBERTA_V3 | {"position_buckets": 8, "max_relative_positions": 32}),
}


def model_of(name, **changes):
    kind, settings = CONFIGS[name]
    return seeded(transformers.AutoModel, transformers.AutoConfig.for_model(kind, **TINY | settings | changes))


def expected_states(model, packed):
    texts = np.split(packed.ids, packed.bounds[1:-1])
    return torch.cat([model(torch.tensor(ids)[None].long())[0][0] for ids in texts])


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.float16, 3e-2), (torch.bfloat16, 8e-2)])
@pytest.mark.parametrize("name", CONFIGS)
def test_equals_transformers(name, dtype, tolerance):
    if dtype == torch.bfloat16 and not has_bf16_products():
        pytest.skip("this processor has no bf16")
    model = model_of(name)
    lengths = np.array([512 if dtype == torch.float32 else 70, 40, 9, 9, 2, 1, 17])
    packed = Packed.of(np.random.default_rng(0).integers(2, 50, lengths.sum()), lengths, CPU)
    assert is_packable(model.config.to_dict())
    weights = Weights(model.state_dict(), CPU)
    encoder = PackedEncoder(model.config.to_dict(), weights, "", dtype, packed)
    weights.finish(r"^pooler\.")
    expected = expected_states(model, packed)
    torch.testing.assert_close(encoder.last(packed).float(), expected, rtol=0, atol=tolerance)
    torch.testing.assert_close(encoder.first_tokens(packed), expected[packed.bounds[:-1]], rtol=0, atol=tolerance)


@pytest.mark.parametrize("change", [{"pos_att_type": ["c2p"]}, {"relative_attention": False}, {"embedding_size": 16}])
def test_other_debertas_are_left_to_transformers(change):
    assert not is_packable(model_of("v3", **change).config.to_dict())


def test_mpnet_on_published_weights():
    files = find_weights(MPNET, "model")
    pieces = Pieces(files)
    texts = ["effusion", "a <pad> in a text", " ".join(reports(4)[0])]
    tokens, _ = pieces.wrap(pieces.of_words(texts), 160)
    packed = Packed.of(tokens.ids, tokens.lengths, CPU)
    with torch.inference_mode():
        encoder = hub_encoder(files, CPU, torch.float32, 12, pieces)
        expected = expected_states(transformers.AutoModel.from_pretrained(files.folder), packed)
        assert isinstance(encoder, PackedEncoder)
        torch.testing.assert_close(encoder.last(packed), expected, rtol=0, atol=1e-5)


def test_bertscore_runs_deberta_packed(tmp_path, encoded):
    model = model_of("v3", vocab_size=save_deberta_tokenizer(tmp_path, reports(50)[0]))
    model.save_pretrained(tmp_path)
    result = scorefleet.score(
        ["Clear lungs.", "No effusion."], ["Clear lungs.", "Big heart."], f"bertscore:model={tmp_path},layer=2"
    )
    same, different = result.rows["bertscore-f1"].to_pylist()
    assert same == pytest.approx(1, abs=1e-3) and different < 0.99
    assert sum(encoded) == 3


@pytest.mark.official
@pytest.mark.parametrize("name", ["v2", "v3"])
def test_bertscore_on_deberta_equals_the_package(name, tmp_path):
    references, (predictions,) = reports(12)
    model_of(name, vocab_size=save_deberta_tokenizer(tmp_path, references + predictions)).save_pretrained(tmp_path)
    result = scorefleet.score(predictions, references, f"bertscore:model={tmp_path},layer=1", device="cpu")
    metric = result.jobs[0].metric
    official = metric.official(metric.official_options() | {"device": "cpu"}, [])
    for column, expected in official(predictions, [[text] for text in references], None).items():
        np.testing.assert_allclose(result.rows[column], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("is_bias", [True, False])
@pytest.mark.parametrize(("heads", "head_width", "reach"), [(2, 16, 5), (1, 64, 128)])
def test_the_triton_kernel_equals_its_twin(heads, head_width, reach, is_bias, monkeypatch):
    pytest.importorskip("triton")
    from scorefleet_kernels.neural import torch_ops, triton_ops

    monkeypatch.setattr(trials, "_LENGTHS", [1, 2, 31, 32, 33, 70])
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    ops = triton_ops.relative_attention, torch_ops.relative_attention
    variant = torch.float16, 3 * heads * head_width, heads, reach, is_bias
    assert trials.TRIALS["relative_attention"].agrees(*ops, device, *variant)
