"""The judges' Triton kernel against its torch twin: on the GPU if there is one, and else in Triton's interpreter."""

import os

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("triton")

from scorefleet_kernels.neural.cached_attention import agrees
from scorefleet_kernels.neural.triton_cached_attention import attend_in_triton

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@pytest.mark.parametrize(("heads", "key_heads", "width"), [(1, 1, 128), (4, 2, 24)])
def test_the_kernel_agrees(heads, key_heads, width):
    assert agrees(attend_in_triton, DEVICE, torch.float16, heads, key_heads, width)


def test_a_kernel_that_ignores_the_window_does_not():
    def kernel(queries, cache, step, scale, window):
        return attend_in_triton(queries, cache, step, scale, None)

    assert not agrees(kernel, DEVICE, torch.float16, 1, 1, 16)
