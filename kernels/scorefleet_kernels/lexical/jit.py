"""How lexical kernels are compiled, and the machine instructions that Numba does not expose.

Kernels index with `u64(i)` in their inner loops, which spares Numba's test for a negative index. They take their
scratch space from the caller, because each NumPy call inside a kernel adds to the time that it takes to compile.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event, types
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
u64: Any = np.uint64


def kernel(function: Function) -> Function:
    """Compiles on first use, keeps the result on disk, and runs without the GIL."""
    return cast(Function, numba.njit(function, nogil=True, cache=True, error_model="numpy"))


def inlined(function: Function) -> Function:
    """A step of a kernel, for kernels alone to call."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(function, forceinline=True, error_model="numpy", **options))


@intrinsic
def popcount(_context: Any, _word: Any) -> Any:
    """The number of set bits in a uint64."""
    return types.int64(types.uint64), lambda _context, builder, _signature, args: builder.ctpop(args[0])


@intrinsic
def load_u64(_context: Any, data: Any, _at: Any) -> Any:
    """The eight bytes from `data[at]`, at any alignment."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address = builder.gep(context.make_array(data)(context, builder, args[0]).data, [args[1]])
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, types.int64), generate


class _CompileNotice(event.Listener):
    """Explains the pause, once. Numba sends this event only when its cache has no answer."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("scorefleet"):
            self.given = True
            logging.getLogger("scorefleet.kernels").warning("Compiling kernels. This happens once for an install.")

    def on_end(self, ended: Any) -> None:
        """Nothing is left to say."""


event.register("numba:compile", _CompileNotice())
