"""The operations of torch_ops as Triton kernels, for CUDA."""

import math
from functools import cache

import numpy as np
import torch
import triton
import triton.language as tl

from scorefleet_kernels.neural import torch_ops
from scorefleet_kernels.neural.packed import Embedded, Firsts, Linear, Packed, upload
from scorefleet_kernels.neural.triton_relative import relative_attention as relative_attention

try:
    from triton.tools.tensor_descriptor import TensorDescriptor
except ImportError:  # Before Triton 3.4.
    TensorDescriptor = None


@triton.jit
def _norm(
    x: tl.tensor,
    bias: tl.tensor,
    gain: tl.tensor,
    shift: tl.tensor,
    eps: tl.tensor,
    firsts: tl.tensor,
    texts: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    column = tl.arange(0, BLOCK)
    inside = column < WIDTH
    at = x + tl.program_id(0).to(tl.int64) * WIDTH + column
    row = tl.load(at, inside, 0.0).to(tl.float32) + tl.load(bias + column, inside, 0.0)
    if firsts is not None:
        text = tl.load(texts + tl.program_id(0))
        if text >= 0:
            row += tl.load(firsts + text * WIDTH + column, inside, 0.0)
    centred = tl.where(inside, row - tl.sum(row) / WIDTH, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred) / WIDTH + eps)
    row = centred * scale * tl.load(gain + column, inside) + tl.load(shift + column, inside)
    tl.store(at, row, inside)
    if firsts is not None:  # noqa: SIM102 (The first test is made when the kernel is compiled.)
        if text >= 0:
            tl.store(firsts + text * WIDTH + column, row, inside)


def norm(x: torch.Tensor, bias: torch.Tensor, layer: Linear, eps: float, firsts: Firsts | None = None) -> torch.Tensor:
    kept = (firsts.vectors, firsts.texts) if firsts else (None, None)
    width = x.shape[1]
    _norm[(len(x),)](x, bias, *layer, eps, *kept, width, triton.next_power_of_2(width), num_warps=2)
    return x


@triton.jit
def _gelu(y: tl.tensor) -> tl.tensor:
    """y * Phi(y) to 6e-7, with one exponential: the polynomial is a minimax fit of log2 Phi(-|y|)."""
    a = tl.abs(y)
    tail = -0.0521297018 + a * (0.00719362563 - a * 0.000487524103)
    return tl.maximum(y, 0.0) - a * tl.exp2(-1.00000523 + a * (-1.15098124 + a * (-0.459622283 + a * tail)))


@triton.jit(do_not_specialize=["rows"])
def _linear_gelu(
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    bias: tl.tensor,
    rows: tl.tensor,
    N: tl.constexpr,
    K: tl.constexpr,
    PROGRAMS: tl.constexpr,
) -> None:
    """A persistent product: each program takes every PROGRAMS-th tile of 128 rows by 256 columns, 64 deep at a time."""
    for tile in tl.range(tl.program_id(0), tl.cdiv(rows, 128) * (N // 256), PROGRAMS, flatten=True):
        m = tile // (N // 256) * 128
        n = tile % (N // 256) * 256
        y = tl.zeros([128, 256], tl.float32)
        for k in range(K // 64):
            y = tl.dot(x.load([m, k * 64]), weight.load([n, k * 64]).T, y)
        # Half a tile at a time, so that the first half is stored while the second is worked out.
        left, right = tl.split(tl.permute(tl.reshape(y, (128, 2, 128)), (0, 2, 1)))
        shifts = bias + n + tl.arange(0, 128)[None, :]
        out.store([m, n], _gelu(left + tl.load(shifts)).to(tl.float16))
        out.store([m, n + 128], _gelu(right + tl.load(shifts + 128)).to(tl.float16))


@cache
def _persistent_programs(device: torch.device) -> int:
    """0 unless the GPU has Hopper's copy engine and the shared memory for these tiles."""
    if device.type != "cuda":  # Triton's interpreter.
        return 3
    properties = torch.cuda.get_device_properties(device)
    return properties.multi_processor_count if properties.major == 9 else 0


def linear_gelu(x: torch.Tensor, layer: Linear) -> torch.Tensor:
    n, k = layer.weight.shape
    programs = _persistent_programs(x.device)
    if not (TensorDescriptor and programs) or x.dtype != torch.float16 or n % 256 or k % 64:
        return torch_ops.linear_gelu(x, layer)
    out = x.new_empty(len(x), n)
    tiles = (
        TensorDescriptor.from_tensor(x, [128, 64]),
        TensorDescriptor.from_tensor(layer.weight, [256, 64]),
        TensorDescriptor.from_tensor(out, [128, 128]),
    )
    _linear_gelu[(programs,)](*tiles, layer.bias, len(x), n, k, programs, num_stages=3, num_warps=8)
    return out


@triton.jit
def _text(offsets: tl.tensor, text: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    start = tl.load(offsets + text)
    return start, (tl.load(offsets + text + 1) - start).to(tl.int32)


@triton.jit
def _attention(
    qkv: tl.tensor,
    out: tl.tensor,
    offsets: tl.tensor,
    scale: tl.tensor,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """One program a head of a text, with an online softmax over blocks of keys."""
    start, length = _text(offsets, tl.program_id(0) // HEADS)
    dim = tl.program_id(0) % HEADS * DIM + tl.arange(0, DIM)
    width: tl.constexpr = HEADS * DIM
    qkv += start * 3 * width
    out += start * width
    for first_query in range(0, length, QUERIES):
        rows = first_query + tl.arange(0, QUERIES)
        q = tl.load(qkv + rows[:, None] * 3 * width + dim[None, :], rows[:, None] < length, 0.0)
        top = tl.full([QUERIES], -float("inf"), tl.float32)
        total = tl.zeros([QUERIES], tl.float32)
        mixed = tl.zeros([QUERIES, DIM], tl.float32)
        for first_key in range(0, length, KEYS):
            columns = first_key + tl.arange(0, KEYS)
            at = qkv + columns[:, None] * 3 * width + dim[None, :]
            k = tl.load(at + width, columns[:, None] < length, 0.0)
            v = tl.load(at + 2 * width, columns[:, None] < length, 0.0)
            logits = tl.where(columns[None, :] < length, tl.dot(q, tl.trans(k)) * scale, -float("inf"))
            new_top = tl.maximum(top, tl.max(logits, 1))
            weights = tl.exp2(logits - new_top[:, None])
            fade = tl.exp2(top - new_top)
            total = total * fade + tl.sum(weights, 1)
            mixed = tl.dot(weights.to(v.dtype), v, mixed * fade[:, None])
            top = new_top
        tl.store(out + rows[:, None] * width + dim[None, :], mixed / total[:, None], rows[:, None] < length)


def attention(qkv: torch.Tensor, packed: Packed, heads: int) -> torch.Tensor:
    dim = qkv.shape[1] // 3 // heads
    if qkv.dtype != torch.float16 or dim not in (16, 32, 64, 128):
        return torch_ops.attention(qkv, packed, heads)
    out = qkv.new_empty(len(qkv), heads * dim)
    scale = dim**-0.5 * math.log2(math.e)  # For exp2.
    _attention[(heads * packed.texts,)](qkv, out, packed.offsets, scale, heads, dim, 64, 64, num_stages=1)
    return out


@triton.jit
def _text_sums(
    x: tl.tensor, offsets: tl.tensor, sums: tl.tensor, squares: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    start, length = _text(offsets, tl.program_id(0))
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([16, BLOCK], tl.float32)
    squared = tl.zeros([16, BLOCK], tl.float32)
    for first in range(0, length, 16):
        rows = first + tl.arange(0, 16)
        inside = (rows[:, None] < length) & (column[None, :] < WIDTH)
        block = tl.load(x + (start + rows[:, None]) * WIDTH + column[None, :], inside, 0.0).to(tl.float32)
        total += block
        squared += block * block
    tl.store(sums + tl.program_id(0) * WIDTH + column, tl.sum(total, 0), column < WIDTH)
    tl.store(squares + tl.program_id(0) * WIDTH + column, tl.sum(squared, 0), column < WIDTH)


def text_sums(x: torch.Tensor, packed: Packed) -> torch.Tensor:
    out = x.new_empty(2, packed.texts, x.shape[1], dtype=torch.float32)
    sums, squares = out
    _text_sums[(packed.texts, triton.cdiv(x.shape[1], 256))](x, packed.offsets, sums, squares, x.shape[1], 256)
    return out


@triton.jit(do_not_specialize=["side"])
def _best_cosines(
    ours: tl.tensor,
    our_scales: tl.tensor,
    our_offsets: tl.tensor,
    left: tl.tensor,
    theirs: tl.tensor,
    their_scales: tl.tensor,
    their_offsets: tl.tensor,
    right: tl.tensor,
    weights: tl.tensor,
    out: tl.tensor,
    side: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    pair = tl.program_id(0)
    step = tl.arange(0, 64)
    a, a_length = _text(our_offsets, tl.load(left + pair))
    b, b_length = _text(their_offsets, tl.load(right + pair))
    total = 0.0
    for i in range(0, a_length, 64):
        rows = a + i + step
        in_a = i + step < a_length
        best = tl.full([64], -float("inf"), tl.float32)
        for j in range(0, b_length, 64):
            columns = b + j + step
            in_b = j + step < b_length
            products = tl.zeros([64, 64], tl.float32)
            for d in range(0, WIDTH, 64):
                dim = d + step[None, :]
                x = tl.load(ours + rows[:, None] * WIDTH + dim, in_a[:, None] & (dim < WIDTH), 0.0)
                y = tl.load(theirs + columns[:, None] * WIDTH + dim, in_b[:, None] & (dim < WIDTH), 0.0)
                products = tl.dot(x, tl.trans(y), products, input_precision="ieee")
            products *= tl.load(their_scales + columns, in_b, 0.0)[None, :]
            best = tl.maximum(best, tl.max(tl.where(in_b[None, :], products, -float("inf")), 1))
        total += tl.sum(best * tl.load(our_scales + rows, in_a, 0.0) * tl.load(weights + rows, in_a, 0.0))
    tl.store(out + 2 * pair + side, total)


def greedy_match(ours: Embedded, theirs: Embedded, left: np.ndarray, right: np.ndarray) -> torch.Tensor:
    out = ours.weights.new_empty(len(left), 2)
    width = ours.vectors.shape[1]
    our_texts = ours.vectors, ours.inverse_norms, ours.packed.offsets, upload(left, out.device)
    their_texts = theirs.vectors, theirs.inverse_norms, theirs.packed.offsets, upload(right, out.device)
    _best_cosines[(len(left),)](*our_texts, *their_texts, ours.weights, out, side=0, WIDTH=width)
    _best_cosines[(len(left),)](*their_texts, *our_texts, theirs.weights, out, side=1, WIDTH=width)
    return out
