"""A worker's device: the models that share it, its token budget, and the annotations that it remembers."""

import gc
import logging
import socket
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.models.annotation_cache import AnnotationCache
from scorefleet_kernels.neural.batching import Feed
from scorefleet_kernels.neural.torch_ops import has_bf16_products

T = TypeVar("T")

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}

# On a CPU, small batches keep each layer's activations in the cache.
_BUDGETS = {"cuda": 49152, "mps": 8192, "cpu": 1024}
_LEAST_BUDGET = 256
_REMEMBERED_BYTES = 1 << 30
_SHARED_BYTES = 16 << 20  # Enough for neighbouring tasks that have the same references.

log = logging.getLogger(__name__)


class Device:
    def __init__(self, name: str, remember: bool = False) -> None:
        self.torch = _torch_device(name)
        self.type = self.torch.type
        self.budget = _BUDGETS[self.type]
        self.annotations = AnnotationCache(_REMEMBERED_BYTES if remember else _SHARED_BYTES)
        self._loaded: dict[Hashable, Any] = {}
        self._has_lone_model = False
        self._loading = threading.RLock()
        self._turn = threading.Lock()

    def loaded(self, load: Callable[..., T], *settings: Hashable, alone: bool = False) -> T:
        """`load(self, *settings)`, kept for later calls. A model that must be `alone` takes turns with the others."""
        key = (load, *settings)
        model = self._loaded.get(key)
        if model is not None:  # Without the lock, which another thread holds for as long as it loads.
            return model
        with self._loading:
            if key not in self._loaded:
                if alone or self._has_lone_model:
                    self._unload_all()
                self._has_lone_model = alone
                self._loaded[key] = load(self, *settings)
            return self._loaded[key]

    def _unload_all(self) -> None:
        self._loaded.clear()
        gc.collect()
        torch.cuda.empty_cache()

    def dtype(self, precision: str) -> torch.dtype:
        """Of an encoder's weights. It is asked where the model runs, since a cluster's hosts can differ."""
        if precision == "bf16" and self.type != "cpu":
            raise InputError("precision=bf16 is for CPUs. On a GPU use precision=fp16, which is closer to fp32.")
        if precision == "bf16" and not has_bf16_products():
            needed = "an x86 processor with AVX512-BF16, such as AMD's since Zen 4 and Xeons since Sapphire Rapids"
            raise InputError(f"precision=bf16 needs {needed}. {socket.gethostname()} has none. Use precision=fp32.")
        return DTYPES[precision]

    def feed(self, tokens: int, advance: Callable[[float], None]) -> Feed:
        """A feed whose progress is complete after this many tokens."""
        return Feed(self.torch, self.budget, self._turn, lambda done: advance(done / max(tokens, 1)))

    def run(self, work: Callable[[], T]) -> T:
        """Runs `work`, and again with half the token budget each time that the device runs out of memory."""
        while True:
            budget = self.budget
            try:
                with torch.inference_mode(), torch.cuda.device(self.torch.index if self.type == "cuda" else -1):
                    return work()
            except torch.OutOfMemoryError:
                if budget <= _LEAST_BUDGET:
                    fix = "Free some, score fewer neural metrics at once, or use --device cpu."
                    raise ScorefleetError(f"The GPU has too little free memory for these models. {fix}") from None
            self.budget = min(self.budget, budget // 2)
            log.warning("The GPU ran out of memory. Going on with batches of %d tokens.", self.budget)
            torch.cuda.empty_cache()


def _torch_device(name: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind in available if available[kind])
    device = torch.device(name)
    if not available[device.type] or (device.index or 0) >= max(1, torch.cuda.device_count()):
        raise InputError(f"torch finds no {name} device here. Use --device cpu, or install a build of torch for it.")
    if device == torch.device("cuda"):
        return torch.device("cuda", torch.cuda.current_device())
    return device
