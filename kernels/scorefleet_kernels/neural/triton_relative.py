"""`torch_ops.relative_attention` as a Triton kernel."""

import torch
import triton
import triton.language as tl

from scorefleet_kernels.neural import torch_ops
from scorefleet_kernels.neural.packed import Packed
from scorefleet_kernels.neural.relative import Relative

_BLOCK = 32  # Most sentences fit in one, and the products with positions are twice as wide.
_LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _table_rows(distances: tl.tensor, head: tl.tensor, REACH: tl.constexpr) -> tl.tensor:
    return head * (2 * REACH + 1) + REACH + tl.minimum(tl.maximum(distances, -REACH), REACH)


@triton.jit
def _relative_attention(
    qkv: tl.tensor,
    out: tl.tensor,
    offsets: tl.tensor,
    bias: tl.tensor,
    position_keys: tl.tensor,
    position_queries: tl.tensor,
    scale: tl.tensor,
    REACH: tl.constexpr,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One program a head of a text, with an online softmax over blocks of keys."""
    text = tl.program_id(0) // HEADS
    head = tl.program_id(0) % HEADS
    start = tl.load(offsets + text)
    length = (tl.load(offsets + text + 1) - start).to(tl.int32)
    width: tl.constexpr = HEADS * DIM
    dim = tl.arange(0, DIM)[None, :]
    qkv += start * 3 * width + head * DIM
    out += start * width + head * DIM
    step = tl.arange(0, BLOCK)
    for first_query in range(0, length, BLOCK):
        rows = first_query + step
        q = tl.load(qkv + rows[:, None] * 3 * width + dim, rows[:, None] < length, 0.0)
        top = tl.full([BLOCK], -float("inf"), tl.float32)
        total = tl.zeros([BLOCK], tl.float32)
        mixed = tl.zeros([BLOCK, DIM], tl.float32)
        for first_key in range(0, length, BLOCK):
            columns = first_key + step
            at = qkv + columns[:, None] * 3 * width + dim
            k = tl.load(at + width, columns[:, None] < length, 0.0)
            v = tl.load(at + 2 * width, columns[:, None] < length, 0.0)
            logits = tl.dot(q, tl.trans(k))
            if bias is None:
                # Two blocks have under 2 * BLOCK distances. Each token meets them all, and each pair picks its own.
                window = first_query - first_key - BLOCK + tl.arange(0, 2 * BLOCK)
                places = _table_rows(window, head, REACH)[:, None] * DIM + dim
                picks = step[:, None] - step[None, :] + BLOCK
                logits += tl.gather(tl.dot(q, tl.trans(tl.load(position_keys + places))), picks, 1)
                logits += tl.gather(tl.dot(tl.load(position_queries + places), tl.trans(k)), picks, 0)
                logits *= scale
            else:
                logits = logits * scale + tl.load(bias + _table_rows(rows[:, None] - columns[None, :], head, REACH))
            logits = tl.where(columns[None, :] < length, logits * _LOG2_E, -float("inf"))
            new_top = tl.maximum(top, tl.max(logits, 1))
            weights = tl.exp2(logits - new_top[:, None])
            fade = tl.exp2(top - new_top)
            total = total * fade + tl.sum(weights, 1)
            mixed = tl.dot(weights.to(v.dtype), v, mixed * fade[:, None])
            top = new_top
        tl.store(out + rows[:, None] * width + dim, mixed / total[:, None], rows[:, None] < length)


def relative_attention(qkv: torch.Tensor, packed: Packed, heads: int, relative: Relative) -> torch.Tensor:
    dim = qkv.shape[1] // 3 // heads
    if qkv.dtype != torch.float16 or dim not in (16, 32, 64, 128) or not hasattr(tl, "gather"):
        return torch_ops.relative_attention(qkv, packed, heads, relative)
    out = qkv.new_empty(len(qkv), heads * dim)
    _relative_attention[(heads * packed.texts,)](
        qkv, out, packed.offsets, *relative, dim**-0.5, relative.reach, heads, dim, _BLOCK, num_stages=1, num_warps=2
    )
    return out
