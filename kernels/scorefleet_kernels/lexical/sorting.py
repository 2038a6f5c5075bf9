"""Sorts up to 64 integers without a branch, by Batcher's bitonic network in vector registers."""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from scorefleet_kernels.lexical.jit import picked, repeated

SORTED_AT_ONCE = 64
_KEY = ir.IntType(64)
_KEYS = ir.VectorType(_KEY, SORTED_AT_ONCE)
# The lane of each rank. Most stages compare near ranks, which need no shuffle if they are in different registers.
_LANES = [rank % 8 * 8 + rank // 8 for rank in range(SORTED_AT_ONCE)]


def _stages() -> Iterator[list[tuple[int, int]]]:
    """For each, the pairs of lanes that it puts in order."""
    for level in range(1, SORTED_AT_ONCE.bit_length()):
        mirror = (1 << level) - 1
        for flip in (mirror, *(1 << bit for bit in reversed(range(level - 1)))):
            yield sorted((_LANES[rank], _LANES[rank ^ flip]) for rank in range(SORTED_AT_ONCE) if rank < rank ^ flip)


def _define_sort(function: Any) -> None:
    address, count = function.args
    builder = ir.IRBuilder(function.append_basic_block())
    counts = repeated(builder, count, SORTED_AT_ONCE)
    is_given = builder.icmp_signed("<", _KEYS(list(range(SORTED_AT_ONCE))), counts)
    keys = builder.select(is_given, builder.load(address, align=8), _KEYS([(1 << 63) - 1] * SORTED_AT_ONCE))
    for pairs in _stages():
        lower, upper = zip(*pairs, strict=True)
        first = picked(builder, keys, keys, lower)
        second = picked(builder, keys, keys, upper)
        in_order = builder.icmp_signed("<", first, second)
        smaller = builder.select(in_order, first, second)
        larger = builder.select(in_order, second, first)
        keys = picked(builder, smaller, larger, [(lower + upper).index(lane) for lane in range(SORTED_AT_ONCE)])
    builder.store(picked(builder, keys, keys, _LANES), address, align=8)
    builder.ret_void()


@intrinsic
def sort_first(_context: Any, keys: Any, _count: Any) -> Any:
    """Sorts `keys[:count]` of an int64 array. The rest of its first 64 become the largest int64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_KEYS.as_pointer(), _KEY])
        function = cgutils.get_or_insert_function(builder.module, kind, "scorefleet_sort_first")
        if function.is_declaration:
            function.linkage = "linkonce_odr"
            function.attributes.add("noinline")
            _define_sort(function)
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        builder.call(function, [builder.bitcast(data, _KEYS.as_pointer()), args[1]])

    return types.void(keys, types.int64), generate
