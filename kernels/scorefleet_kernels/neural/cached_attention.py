"""Causal attention for rows of any lengths, end to end, over a cache of their keys and values.

A layer's cache is [2, key heads, slots, head width]. The prefix that rows share lies in the first slots, and the rest
of each row lies in slots of its own, in order.
"""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from scorefleet_kernels.neural import torch_ops
from scorefleet_kernels.neural.ops import ops_for

TILE_QUERIES = 16

Attend = Callable[[torch.Tensor, torch.Tensor, "Step", float, int | None], torch.Tensor]

log = logging.getLogger("scorefleet.kernels")


class Span(NamedTuple):
    """The tokens that one row adds in a step."""

    position: int
    """Of the first, in its row."""
    length: int
    shared: int
    """How many of the row's tokens are read from the prefix."""
    start: int
    """The slot of the row's first token after those."""


class Step:
    """What all layers need to know of one pass."""

    def __init__(self, spans: Sequence[Span], device: torch.device) -> None:
        self.spans = spans
        self.device = device
        positions = np.concatenate([np.arange(span.position, span.position + span.length) for span in spans])
        shifts = np.repeat([span.start - span.shared for span in spans], [span.length for span in spans])
        self.positions = torch.from_numpy(positions).to(device)
        self.slots = torch.from_numpy(positions + shifts).to(device)
        self._masks: dict[tuple[Span, int | None, int], torch.Tensor] = {}

    @functools.cached_property
    def tiles(self) -> torch.Tensor:
        """For Triton: a line for each run of a span's queries, with its place among all queries and then its Span."""
        lines = []
        place = 0
        for span in self.spans:
            for done in range(0, span.length, TILE_QUERIES):
                count = min(TILE_QUERIES, span.length - done)
                lines.append((place + done, span.position + done, count, span.shared, span.start))
            place += span.length
        return torch.tensor(lines, dtype=torch.int32).to(self.device)

    def mask(self, span: Span, window: int | None, group: int, dtype: torch.dtype) -> torch.Tensor | None:
        if span.length == 1:
            return None
        if (span, window, group) not in self._masks:
            keys = torch.arange(_first_seen(span, window), span.position + span.length, device=self.device)
            distance = keys[-span.length :, None] - keys
            hidden = (distance < 0) | (distance >= (window or len(keys)))
            mask = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
            self._masks[span, window, group] = mask.repeat_interleave(group, 0)
        return self._masks[span, window, group]


@functools.cache
def attention_for(device: torch.device, dtype: torch.dtype, heads: int, key_heads: int, width: int) -> Attend:
    """Triton's kernel is trusted only once it has agreed with its twin, at this shape and on this GPU."""
    if dtype == torch.float32 or ops_for(device) is torch_ops:
        return attend_in_torch
    try:
        from scorefleet_kernels.neural.triton_cached_attention import attend_in_triton

        if agrees(attend_in_triton, device, dtype, heads, key_heads, width):
            return attend_in_triton
        fault = "disagrees with torch"
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        fault = f"fails with {type(error).__name__}"
    log.warning("The Triton kernel for judges %s on this GPU, so plain torch does its work, more slowly.", fault)
    return attend_in_torch


def agrees(kernel: Attend, device: torch.device, dtype: torch.dtype, heads: int, key_heads: int, width: int) -> bool:
    """On a prompt, a single token and a draft, with a window and without."""
    generator = torch.Generator().manual_seed(0)
    step = Step([Span(0, 19, 0, 30), Span(140, 1, 30, 60), Span(70, 35, 25, 200)], device)
    queries = torch.randn(len(step.slots), heads, width, generator=generator).to(device, dtype)
    cached = torch.randn(2, key_heads, 304, width, generator=generator).to(device, dtype)
    cached[:, :, 171:200] = torch.nan  # Slots that no row has may hold anything.
    tolerance = 4 * torch.finfo(dtype).eps
    for window in (None, 20):
        found = kernel(queries, cached, step, width**-0.5, window).float()
        expected = attend_in_torch(queries.float(), cached.float(), step, width**-0.5, window)
        if not torch.allclose(found, expected, tolerance, tolerance):
            return False
    return True


def attend_in_torch(
    queries: torch.Tensor, cache: torch.Tensor, step: Step, scale: float, window: int | None
) -> torch.Tensor:
    """`queries` and the result are [tokens, heads, head width]. The cache has the step's own keys and values too."""
    tokens, heads, width = queries.shape
    key_heads = cache.shape[1]
    group = heads // key_heads
    # Heads that share their keys become further queries of one head, so that the keys are read once.
    grouped = queries.reshape(tokens, key_heads, group, width).transpose(0, 1).reshape(1, key_heads, -1, width)
    parts = []
    for span, own in zip(step.spans, grouped.split([span.length * group for span in step.spans], 2), strict=True):
        keys, values = _seen(cache, span, window).split(1)
        mask = step.mask(span, window, group, queries.dtype)
        parts.append(F.scaled_dot_product_attention(own, keys, values, mask, scale=scale))
    return torch.cat(parts, 2).reshape(key_heads, tokens, group, width).transpose(0, 1).reshape(tokens, heads, width)


def _first_seen(span: Span, window: int | None) -> int:
    return max(0, span.position + 1 - window) if window else 0


def _seen(cache: torch.Tensor, span: Span, window: int | None) -> torch.Tensor:
    first = _first_seen(span, window)
    shift = span.start - span.shared
    own = cache[:, :, shift + max(first, span.shared) : shift + span.position + span.length]
    return torch.cat([cache[:, :, first : span.shared], own], 2) if first < span.shared else own
