"""Chooses between the Triton kernels and their torch twins."""

import logging
import os
import shutil
import threading
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from scorefleet_kernels.neural import torch_ops
from scorefleet_kernels.neural.trials import TRIALS

_AMPERE = 8

log = logging.getLogger("scorefleet.kernels")


@cache
def ops_for(device: torch.device) -> ModuleType | SimpleNamespace:
    """Triton needs Ampere or later, and a C compiler to build its launchers with."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device)[0] < _AMPERE:
        return torch_ops
    has_compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    return checked_ops(device) if has_compiler and find_spec("triton") else torch_ops


def checked_ops(device: torch.device) -> ModuleType | SimpleNamespace:
    try:
        from scorefleet_kernels.neural import triton_ops
    except Exception as error:  # Such as a Triton that was built for another torch.
        log.warning("Triton cannot be loaded (%s), so plain torch does its work, more slowly.", type(error).__name__)
        return torch_ops
    return SimpleNamespace(**{name: _Checked(name, getattr(triton_ops, name), device) for name in TRIALS})


class _Checked:
    """A kernel that must agree with its twin before it is trusted, and gives way to the twin for good if it does not.

    Triton compiles a variant for each width and type, so each is tried when it is first called.
    """

    def __init__(self, name: str, kernel: Callable[..., torch.Tensor], device: torch.device) -> None:
        self._name = name
        self._trial = TRIALS[name]
        self._twin = getattr(torch_ops, name)
        self._chosen = kernel
        self._device = device
        self._tried: set[tuple[Any, ...]] = set()
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> torch.Tensor:
        variant = self._trial.variant_of(*arguments)
        if variant not in self._tried:
            with self._lock:
                if variant not in self._tried and self._chosen is not self._twin:
                    self._try(variant)
                self._tried.add(variant)
        return self._chosen(*arguments)

    def _try(self, variant: tuple[Any, ...]) -> None:
        try:
            if self._trial.agrees(self._chosen, self._twin, self._device, *variant):
                return
            fault = "disagrees with torch"
        except torch.OutOfMemoryError:
            raise  # That is no fault of the kernel, which is tried again once there is room.
        except Exception as error:
            fault = f"fails with {type(error).__name__}"
        self._chosen = self._twin
        log.warning(
            "The Triton kernel %s %s on this GPU, so plain torch does its work, more slowly.", self._name, fault
        )
