"""How lexical kernels are compiled, and the machine instructions that Numba does not expose.

Kernels index with `u64(i)` in their inner loops, which spares Numba's test for a negative index. They take their
scratch space from the caller and use no strings, not even in `ord`. Each NumPy call or string inside a kernel adds to
the time that it takes to compile, and loading the kernel then imports that part of Numba.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.extending import intrinsic

from scorefleet_kernels.lexical.disk_cache import cache_for

Function = TypeVar("Function", bound=Callable[..., Any])
u64: Any = np.uint64
_BLOCK = ir.VectorType(ir.IntType(8), 64)


def kernel(function: Function) -> Function:
    """Compiles on first use, keeps the result on disk, and runs without the GIL."""
    dispatcher: Any = numba.njit(function, nogil=True, error_model="numpy")
    dispatcher._cache = cache_for(function)  # What `cache=True` sets. Numba has no public way to choose the class.
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """A step of a kernel, for kernels alone to call."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(function, forceinline=True, error_model="numpy", **options))


@intrinsic
def popcount(_context: Any, _word: Any) -> Any:
    """The number of set bits in a uint64."""
    return types.int64(types.uint64), lambda _context, builder, _signature, args: builder.ctpop(args[0])


@intrinsic
def trailing_zeros(_context: Any, _word: Any) -> Any:
    """The place of a uint64's lowest set bit, or 64."""
    return types.int64(types.uint64), lambda _context, builder, _, args: builder.cttz(args[0], ir.IntType(1)(0))


def address_of(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    """For code generators: that of `args[0][args[1]]`, as a pointer to `kind`."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), kind.as_pointer())


@intrinsic
def load_u64(_context: Any, data: Any, _at: Any) -> Any:
    """The eight bytes from `data[at]`, at any alignment."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address_of(context, builder, signature, args, ir.IntType(64)), align=1)

    return types.uint64(data, types.int64), generate


def _load_block(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(address_of(context, builder, signature, args, _BLOCK), align=1)


def picked(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    """For code generators: these lanes of two vectors that lie end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def repeated(builder: Any, value: Any, width: int) -> Any:
    """For code generators: a vector with the value in each lane."""
    first = builder.insert_element(ir.VectorType(value.type, width)(None), value, ir.IntType(32)(0))
    return picked(builder, first, first, [0] * width)


@intrinsic
def bytes_with(_context: Any, data: Any, _at: Any, _bits: Any) -> Any:
    """A bit for each of the 64 bytes from `data[at]`: whether it has any of `bits`. LLVM makes it a vector test."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shared = builder.and_(_load_block(context, builder, signature, args), repeated(builder, args[2], _BLOCK.count))
        return builder.bitcast(builder.icmp_unsigned("!=", shared, _BLOCK(None)), ir.IntType(64))

    return types.uint64(data, types.int64, types.uint8), generate


@intrinsic
def bytes_between(_context: Any, data: Any, _at: Any, _low: Any, _high: Any) -> Any:
    """Likewise, whether it is at least `low` and at most `high`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        above = builder.sub(_load_block(context, builder, signature, args), repeated(builder, args[2], _BLOCK.count))
        span = repeated(builder, builder.sub(args[3], args[2]), _BLOCK.count)
        return builder.bitcast(builder.icmp_unsigned("<=", above, span), ir.IntType(64))

    return types.uint64(data, types.int64, types.uint8, types.uint8), generate


@intrinsic
def prefetch(_context: Any, data: Any, _at: Any) -> Any:
    """Starts to bring `data[at]` into the cache. Any `at` is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, number = address_of(context, builder, signature, args, ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *map(number, (0, 3, 1))]
        )

    return types.void(data, types.int64), generate


class _CompileNotice(event.Listener):
    """Explains the pause, once. Numba sends this event only when its cache has no answer."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("scorefleet"):
            self.given = True
            logging.getLogger("scorefleet.kernels").warning("Compiling kernels. Each is compiled once for an install.")

    def on_end(self, ended: Any) -> None:
        """Nothing is left to say."""


event.register("numba:compile", _CompileNotice())
