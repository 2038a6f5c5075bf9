"""Each Triton kernel against its torch twin: on the GPU if there is one, and else in Triton's interpreter."""

import os

import numpy as np
import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("triton")

from scorefleet_kernels.neural import torch_ops, triton_ops
from scorefleet_kernels.neural.packed import Embedded, Firsts, Linear, Packed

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
