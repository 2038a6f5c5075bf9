"""`Lanes`, a few int64s that a kernel holds in vector registers and works on at once.

They take the operators below, with each other or with an integer. A comparison gives -1 where it holds and 0 elsewhere,
so `value & (a < b)` chooses without a branch. Their width is a multiple of 8.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from scorefleet_kernels.lexical.jit import address_of, inlined, repeated

Lanes = Any
_LANE = ir.IntType(64)
# LLVM fits this to any processor's vectors. It would take a vector of 40 apart lane by lane.
_PART = ir.VectorType(_LANE, 8)


class _LanesType(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"Lanes{width}")
        self.width = width


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, ir.ArrayType(_PART, kind.width // _PART.count))


def _parts(builder: Any, lanes: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, lanes)


def _define(symbol: Callable[..., Any], generate: Callable[[Any, Any, Any], Any]) -> None:
    def result_type(left, right):  # type: ignore[no-untyped-def]
        return left if isinstance(left, _LanesType) and (left == right or isinstance(right, types.Integer)) else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = _parts(builder, args[0])
        if isinstance(signature.args[1], types.Integer):
            number = context.cast(builder, args[1], signature.args[1], types.int64)
            right = [repeated(builder, number, _PART.count)] * len(left)
        else:
            right = _parts(builder, args[1])
        return cgutils.pack_array(builder, [generate(builder, *pair) for pair in zip(left, right, strict=True)])

    type_callable(symbol)(lambda _context: result_type)
    lower_builtin(symbol, _LanesType, _LanesType)(lower)
    lower_builtin(symbol, _LanesType, types.Integer)(lower)


def _comparison(sign: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, left, right: builder.sext(builder.icmp_signed(sign, left, right), left.type)


for _symbol, _generate in {
    operator.add: ir.IRBuilder.add,
    operator.sub: ir.IRBuilder.sub,
    operator.and_: ir.IRBuilder.and_,
    operator.or_: ir.IRBuilder.or_,
    operator.xor: ir.IRBuilder.xor,
    operator.lshift: ir.IRBuilder.shl,
    operator.rshift: ir.IRBuilder.lshr,  # It fills with zeros.
    operator.eq: _comparison("=="),
    operator.ne: _comparison("!="),
    operator.lt: _comparison("<"),
    operator.gt: _comparison(">"),
}.items():
    _define(_symbol, _generate)


@intrinsic(prefer_literal=True)
def load(_context: Any, data: Any, _at: Any, width: Any) -> Any:
    """`data[at:at + width]` of an array of 64-bit integers. The width is a constant."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(address_of(context, builder, signature, args, kind), align=8)

    return _LanesType(width.literal_value)(data, types.int64, width), generate


@intrinsic
def store(_context: Any, data: Any, _at: Any, lanes: Any) -> Any:
    """Writes the lanes from `data[at]` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], address_of(context, builder, signature, args, args[2].type), align=8)

    return types.void(data, types.int64, lanes), generate


@intrinsic(prefer_literal=True)
def numbers(_context: Any, width: Any) -> Any:
    """0, 1, 2 and so on."""
    parts = [_PART(list(range(start, start + _PART.count))) for start in range(0, width.literal_value, _PART.count)]
    return _LanesType(width.literal_value)(width), lambda _, builder, *__: cgutils.pack_array(builder, parts)


@inlined
def where(holds: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return (chosen & holds) | (otherwise & (holds ^ -1))


@inlined
def low_bits(counts: Lanes) -> Lanes:
    """In each lane, so many of the lowest bits, from none up to 63."""
    return ((counts & 0) + 1 << counts) - 1


@intrinsic
def bits_of(_context: Any, lanes: Any) -> Any:
    """A comparison as a uint64, with a bit for each lane."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        bits = _LANE(0)
        for part in reversed(_parts(builder, args[0])):
            holds = builder.bitcast(builder.icmp_signed("<", part, _PART(None)), ir.IntType(_PART.count))
            bits = builder.or_(builder.shl(bits, _LANE(_PART.count)), builder.zext(holds, _LANE))
        return bits

    return types.uint64(lanes), generate


def _call(builder: Any, name: str, result: Any, *parts: Any) -> Any:
    kind = ir.FunctionType(result, [_PART] * len(parts))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v8i64"), parts)


@intrinsic
def largest(_context: Any, lanes: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        by_lane = reduce(partial(_call, builder, "smax", _PART), _parts(builder, args[0]))
        return _call(builder, "vector.reduce.smax", _LANE, by_lane)

    return types.int64(lanes), generate


@intrinsic
def popcounts(_context: Any, lanes: Any) -> Any:
    """The number of set bits in each lane."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, [_call(builder, "ctpop", _PART, part) for part in _parts(builder, args[0])])

    return lanes(lanes), generate
