"""A worker's device: the models that share it, its token budget, and the reference encodings that it remembers."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
import torch

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.models.annotation_cache import AnnotationCache

T = TypeVar("T")

# On a CPU, small batches keep each layer's activations in the cache.
_BUDGETS = {"cuda": 49152, "mps": 8192, "cpu": 1024}
_LEAST_BUDGET = 256
_REMEMBERED_BYTES = 1 << 30
_SHARED_BYTES = 16 << 20  # Enough for neighbouring tasks that have the same references.

log = logging.getLogger(__name__)


class Memory:
    """Small encodings of texts, by model. When it is full, the oldest make room."""

    def __init__(self, capacity: int) -> None:
        self._room, self._lock = capacity, threading.Lock()
        self._encodings: OrderedDict[tuple[Hashable, str], np.ndarray] = OrderedDict()

    def get(self, model: Hashable, text: str) -> np.ndarray | None:
        return self._encodings.get((model, text))

    def put(self, model: Hashable, text: str, encoding: np.ndarray) -> None:
        def size(text: str, encoding: np.ndarray) -> int:
            return len(text) + encoding.nbytes + 400  # The last is Python's own cost for an entry.

        with self._lock:
            if (model, text) not in self._encodings:
                self._encodings[model, text] = encoding.copy()
                self._room -= size(text, encoding)
            while self._room < 0:
                (_, oldest), dropped = self._encodings.popitem(last=False)
                self._room += size(oldest, dropped)


class Device:
    def __init__(self, name: str, remember: bool = False) -> None:
        available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
        self.torch = torch.device(next(kind for kind in available if available[kind]) if name == "auto" else name)
        self.type = self.torch.type
        if not available[self.type] or (self.torch.index or 0) >= max(1, torch.cuda.device_count()):
            raise InputError(
                f"torch finds no {name} device here. Use --device cpu, or install a build of torch for it."
            )
        if self.torch == torch.device("cuda"):
            self.torch = torch.device("cuda", torch.cuda.current_device())
        self.budget = _BUDGETS[self.type]
        self.memory = Memory(_REMEMBERED_BYTES) if remember else None
        self.annotations = AnnotationCache(_REMEMBERED_BYTES if remember else _SHARED_BYTES)
        self._loaded: dict[Hashable, Any] = {}
        self._lock, self.turn = threading.RLock(), threading.Lock()

    def loaded(self, load: Callable[..., T], *settings: Hashable) -> T:
        """`load(*settings)`, once for the worker's life."""
        if (key := (load, *settings)) not in self._loaded:
            with self._lock:
                if key not in self._loaded:
                    self._loaded[key] = load(*settings)
        return self._loaded[key]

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
