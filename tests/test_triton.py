"""Each Triton kernel against its torch twin: on the GPU if there is one, and else in Triton's interpreter."""

import os
import time

import numpy as np
import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("triton")

import triton
import triton.language as tl

from scorefleet_kernels.neural import torch_ops, triton_ops
from scorefleet_kernels.neural.ops import checked_ops
from scorefleet_kernels.neural.packed import Embedded, Firsts, Linear, Packed
from scorefleet_kernels.neural.trials import TRIALS, Sample

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
LENGTHS = np.array([1, 2, 63, 64, 65, 65, 130, 7])
PACKED = Packed.of(np.zeros(LENGTHS.sum(), np.int32), LENGTHS, DEVICE)


def random(*shape, dtype=torch.float16):
    generator = torch.Generator().manual_seed(int(sum(shape)))
    return torch.randn(shape, generator=generator).to(DEVICE, dtype)


def close(actual, expected, tolerance):
    torch.testing.assert_close(actual.float(), expected.float(), atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 1e-3), (torch.float32, 1e-5)])
@pytest.mark.parametrize("width", [64, 768])
def test_norm(width, dtype, tolerance):
    x, (bias, *layer) = random(9, width, dtype=dtype) * 5 + 3, random(3, width, dtype=torch.float32)
    places = [torch.tensor(each, device=DEVICE) for each in ([0, 4], [0, -1, -1, -1, 1, -1, -1, -1, -1])]
    kept = [Firsts(random(2, width, dtype=torch.float32), *places) for _ in range(2)]
    for ours, theirs in ((None, None), kept):
        expected = torch_ops.norm(x.clone(), bias, Linear(*layer), 1e-5, theirs)
        close(triton_ops.norm(x.clone(), bias, Linear(*layer), 1e-5, ours), expected, tolerance)
    close(ours.vectors, theirs.vectors, 1e-5)


@pytest.mark.parametrize("rows", [1, 300])
def test_linear_gelu(rows):
    x, layer = random(rows, 128), Linear(random(512, 128) / 4, random(512))
    expected = torch_ops.linear_gelu(x.float(), Linear(layer.weight.float(), layer.bias.float()))
    close(triton_ops.linear_gelu(x, layer), expected, 2e-3)


def test_fused_gelu_is_the_erf_form_to_the_last_bit_of_fp16():
    if not triton_ops._persistent_programs(DEVICE):
        pytest.skip("this GPU runs torch's own GELU")
    x = torch.linspace(-9, 9, 256 * 64).view(-1, 256).to(DEVICE, torch.float16)
    identity = Linear(torch.eye(256).to(x), x.new_zeros(256))
    expected = torch.nn.functional.gelu(x.double())
    torch.testing.assert_close(triton_ops.linear_gelu(x, identity).double(), expected, rtol=2**-11, atol=1e-6)


@pytest.mark.parametrize("dim", [32, 64])
def test_attention(dim):
    qkv = random(LENGTHS.sum(), 3 * 2 * dim)
    close(triton_ops.attention(qkv, PACKED, 2), torch_ops.attention(qkv.float(), PACKED, 2), 2e-3)


@pytest.mark.parametrize("width", [64, 300])
def test_text_sums(width):
    x = random(LENGTHS.sum(), width)
    close(triton_ops.text_sums(x, PACKED), torch_ops.text_sums(x, PACKED), 1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_greedy_match(dtype):
    def embedded(vectors):
        weights = random(len(vectors), dtype=torch.float32).abs() / 100
        return Embedded(PACKED, vectors, 1 / vectors.float().norm(dim=1), weights)

    ours, theirs = map(embedded, random(2, LENGTHS.sum(), 96, dtype=dtype))
    pairs = np.array([0, 1, 2, 6, 6, 4]), np.array([0, 6, 3, 6, 1, 5])
    close(triton_ops.greedy_match(ours, theirs, *pairs), torch_ops.greedy_match(ours, theirs, *pairs), 1e-5)


# For each kernel, the constants of a variant that really runs in Triton.
VARIANTS = [
    ("norm", 96, False),
    ("norm", 96, True),
    ("linear_gelu", 256, 64),
    ("attention", 3 * 32, 1),
    ("relative_attention", 3 * 32, 1, 20, False),
    ("text_sums", 96),
    ("greedy_match", 96),
]


def call(ops, name, *constants):
    return TRIALS[name].run(getattr(ops, name), Sample(DEVICE, torch.float16), *constants)


def test_every_kernel_has_a_trial():
    public = {name for name, value in vars(triton_ops).items() if "neural.triton_" in getattr(value, "__module__", "")}
    assert {name for name in public if not name.startswith("_")} == set(TRIALS) == {name for name, *_ in VARIANTS}


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_a_sound_kernel_is_tried_once_and_then_used(variant, monkeypatch, caplog):
    name = variant[0]
    kernel = getattr(triton_ops, name)
    if DEVICE.type == "cpu":  # The interpreter takes 6 ms a row.
        monkeypatch.setattr("scorefleet_kernels.neural.trials._LENGTHS", [1, 17, 65])
    calls = []
    monkeypatch.setattr(triton_ops, name, lambda *arguments: calls.append(name) or kernel(*arguments))
    ops = checked_ops(DEVICE)
    state = torch.get_rng_state()
    call(ops, *variant)
    assert len(calls) == 2
    call(ops, *variant)
    assert len(calls) == 3
    assert not caplog.text
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize("error", [0.1, float("nan")])
def test_a_kernel_with_one_wrong_number_gives_way(variant, error, monkeypatch, caplog):
    name = variant[0]

    def wrong(*arguments):
        out = getattr(torch_ops, name)(*arguments)
        out.view(-1)[-1] += error * (1 + out.view(-1)[-1].abs())
        return out

    monkeypatch.setattr(triton_ops, name, wrong)
    ops = checked_ops(DEVICE)
    for _ in range(2):
        torch.testing.assert_close(call(ops, *variant), call(torch_ops, *variant))
    assert caplog.text.count(f"kernel {name} disagrees with torch") == 1


@triton.jit
def _cannot_compile(x, offsets, sums, squares, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    tl.store(sums + tl.arange(0, 3), 0.0)  # A range must be a power of 2 long.


@triton.jit
def _gives_zeros(x, offsets, sums, squares, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    tl.store(sums + tl.program_id(0) * WIDTH + column, 0.0, column < WIDTH)


@pytest.mark.parametrize(("kernel", "note"), [(_cannot_compile, "fails with"), (_gives_zeros, "disagrees")])
def test_a_broken_kernel_gives_way_and_the_others_stay(kernel, note, monkeypatch, caplog):
    monkeypatch.setattr(triton_ops, "_text_sums", kernel)
    ops = checked_ops(DEVICE)
    for width in (96, 32):
        torch.testing.assert_close(call(ops, "text_sums", width), call(torch_ops, "text_sums", width))
    torch.testing.assert_close(call(ops, "attention", 96, 1), call(triton_ops, "attention", 96, 1), atol=0, rtol=0)
    (message,) = caplog.messages
    assert f"kernel text_sums {note}" in message


def test_running_out_of_memory_is_not_held_against_a_kernel(monkeypatch, caplog):
    outcomes = iter([torch.OutOfMemoryError(), None, None])

    def cramped(*arguments):
        error = next(outcomes)
        if error:
            raise error
        return torch_ops.text_sums(*arguments)

    monkeypatch.setattr(triton_ops, "text_sums", cramped)
    ops = checked_ops(DEVICE)
    with pytest.raises(torch.OutOfMemoryError):
        call(ops, "text_sums", 8)
    call(ops, "text_sums", 8)
    assert (list(outcomes), caplog.text) == ([], "")


@pytest.mark.gpu
def test_the_trials_of_a_large_model_take_under_300_ms_past_compiling(caplog):
    large = [("norm", 1024, False), ("norm", 1024, True), ("linear_gelu", 4096, 1024), ("attention", 3072, 16)]
    large += [("text_sums", 1024), ("greedy_match", 1024)]
    for variant in large:
        call(triton_ops, *variant)
    ops = checked_ops(DEVICE)
    began = time.perf_counter()
    for variant in large:
        call(ops, *variant)
    torch.cuda.synchronize()
    assert time.perf_counter() - began < 0.3
    assert not caplog.text
