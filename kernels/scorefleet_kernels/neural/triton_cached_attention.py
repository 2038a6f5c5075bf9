"""The twin of `attend_in_torch`: all rows in one launch, with the prefix read where it lies."""

import math

import torch
import triton
import triton.language as tl

from scorefleet_kernels.neural.cached_attention import TILE_QUERIES, Step

_NO_WINDOW = 1 << 30


@triton.jit
def _attend(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    out: tl.tensor,
    tiles: tl.tensor,
    head_stride: tl.tensor,
    scale: tl.tensor,
    window: tl.tensor,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    WIDTH: tl.constexpr,
    PADDED_WIDTH: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """One program a head of a tile, with an online softmax over blocks of keys."""
    tile = tiles + 5 * tl.program_id(0)
    place = tl.load(tile)
    position = tl.load(tile + 1)
    count = tl.load(tile + 2)
    shared = tl.load(tile + 3)
    start = tl.load(tile + 4)
    head = tl.program_id(1)
    key_head = (head // GROUP).to(tl.int64) * head_stride

    rows = tl.arange(0, QUERIES)[:, None]
    dim = tl.arange(0, PADDED_WIDTH)[None, :]
    at = ((place + rows) * HEADS + head) * WIDTH + dim
    is_query = (rows < count) & (dim < WIDTH)
    q = tl.load(queries + at, is_query, 0.0)
    top = tl.full([QUERIES], -1e30, tl.float32)  # Finite, since a window can hide a whole block from a query.
    total = tl.zeros([QUERIES], tl.float32)
    mixed = tl.zeros([QUERIES, PADDED_WIDTH], tl.float32)
    for first in range(tl.maximum(0, position + 1 - window), position + count, KEYS):
        seen = first + tl.arange(0, KEYS)
        slots = tl.where(seen < shared, seen, start + seen - shared)
        is_key = (seen[:, None] < position + count) & (dim < WIDTH)
        k = tl.load(keys + key_head + slots[:, None] * WIDTH + dim, is_key, 0.0)
        v = tl.load(values + key_head + slots[:, None] * WIDTH + dim, is_key, 0.0)
        distance = position + rows - seen[None, :]
        logits = tl.where((distance >= 0) & (distance < window), tl.dot(q, tl.trans(k)) * scale, -float("inf"))
        new_top = tl.maximum(top, tl.max(logits, 1))
        weights = tl.exp2(logits - new_top[:, None])
        fade = tl.exp2(top - new_top)
        total = total * fade + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(v.dtype), v, mixed * fade[:, None])
        top = new_top
    tl.store(out + at, mixed / total[:, None], is_query)


def attend_in_triton(
    queries: torch.Tensor, cache: torch.Tensor, step: Step, scale: float, window: int | None
) -> torch.Tensor:
    queries = queries.contiguous()
    _, heads, width = queries.shape
    keys, values = cache
    out = torch.empty_like(queries)
    _attend[len(step.tiles), heads](
        queries,
        keys,
        values,
        out,
        step.tiles,
        keys.stride(0),
        scale * math.log2(math.e),
        window or _NO_WINDOW,
        HEADS=heads,
        GROUP=heads // len(keys),
        WIDTH=width,
        PADDED_WIDTH=max(16, triton.next_power_of_2(width)),
        QUERIES=TILE_QUERIES,
        KEYS=64 if width <= 128 else 32,
        num_stages=2,
    )
    return out
