"""Chooses between the Triton kernels and their torch twins."""

import os
import shutil
from functools import cache
from importlib.util import find_spec
from types import ModuleType

import torch

from scorefleet_kernels.neural import torch_ops


@cache
def ops_for(device: torch.device) -> ModuleType:
    """Triton needs Ampere or later, and a C compiler to build its launchers with."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8 and find_spec("triton") and compiler:
        from scorefleet_kernels.neural import triton_ops

        return triton_ops
    return torch_ops
