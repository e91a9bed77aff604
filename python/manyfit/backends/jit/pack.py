"""One SIMD register of doubles as a Numba type, like cpp/simd/pack.hpp.

LLVM does not keep tiles in registers when it vectorises plain loops, and a loop over 20 rows would
spend its time in prologues.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model
from numba.np.arrayobj import populate_array

# Numba keys its cache by the CPU's features, so a cached kernel never meets another width.
LANES = 8 if "+avx512f" in binding.get_host_cpu_features().flatten().split(",") else 4

# Numba compiles a kernel again for each literal that it is called with, but not for these.
YES, NO, ZERO = cast(tuple[bool, bool, int], (np.True_, np.False_, np.int64(0)))

Pack = Any
F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting is off and array views are free.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_DOUBLES, _INTEGERS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)


def kernel(function: F) -> F:
    """Compiles a function that only other kernels call."""
    inner = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
    return cast(F, inner(function))


def view(function: F) -> F:
    """For a function that returns part of an array, which without reference counts must inline."""
    return cast(F, numba.njit(inline="always")(function))


class _PackType(types.Type):  # type: ignore[misc]
    pass


_PACK = _PackType("Pack")
register_model(_PackType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _instruction(result: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic whose code is emit(builder, *arguments)."""

    def typer(_context: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, packed: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(kinds, cgutils.unpack_tuple(builder, packed[0]), strict=True)
            ]
            made = emit(builder, *values)
            return context.get_dummy_value() if result is types.none else made

        return result(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(typer)


def _address(builder: Any, data: Any, at: Any) -> Any:
    return builder.bitcast(builder.gep(data, [at]), _DOUBLES.as_pointer())


def _shuffled(builder: Any, pack: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(pack, pack, ir.VectorType(_INDEX, LANES)(lanes))


def _splat(builder: Any, value: Any) -> Any:
    return _shuffled(builder, builder.insert_element(_DOUBLES(None), value, _INDEX(0)), [0] * LANES)


def _total(builder: Any, pack: Any) -> Any:
    for step in (4, 2, 1)[-LANES.bit_length() + 1 :]:
        pack = builder.fadd(pack, _shuffled(builder, pack, [i ^ step for i in range(LANES)]))
    return builder.extract_element(pack, _INDEX(0))


def _add_product(builder: Any, c: Any, a: Any, b: Any) -> Any:
    return builder.fadd(c, builder.fmul(a, b, flags=["contract"]), flags=["contract"])


def _times_power_of_two(builder: Any, pack: Any, shifted: Any) -> Any:
    exponent = builder.shl(builder.bitcast(shifted, _INTEGERS), _INTEGERS([52] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(pack, _INTEGERS), exponent), _DOUBLES)


# `line` is a contiguous 1-D array with room for a whole Pack at `at`.
load = _instruction(_PACK, lambda b, line, at: b.load(_address(b, line, at), align=8))
store = _instruction(types.none, lambda b, line, at, x: b.store(x, _address(b, line, at), align=8))
splat = _instruction(_PACK, _splat)
total = _instruction(types.float64, _total)
add = _instruction(_PACK, lambda b, x, y: b.fadd(x, y))
sub = _instruction(_PACK, lambda b, x, y: b.fsub(x, y))
mul = _instruction(_PACK, lambda b, x, y: b.fmul(x, y))
div = _instruction(_PACK, lambda b, x, y: b.fdiv(x, y))
add_product = _instruction(_PACK, _add_product)
times_power_of_two = _instruction(_PACK, _times_power_of_two)
# x > y ? a : c, lane by lane
where_above = _instruction(_PACK, lambda b, x, y, a, c: b.select(b.fcmp_ordered(">", x, y), a, c))


def _as_matrix(_context: Any, *kinds: Any) -> Any:
    """as_matrix(flat, shape) is flat.reshape(shape), without the call into Numba's C runtime."""
    result = types.Array(types.float64, 2, "C")

    def generate(context: Any, builder: Any, _signature: Any, packed: Any) -> Any:
        flat, shape = cgutils.unpack_tuple(builder, packed[0])
        source = context.make_array(kinds[0])(context, builder, flat)
        shape = cgutils.unpack_tuple(builder, shape)
        strides = builder.mul(shape[1], source.itemsize), source.itemsize
        matrix = context.make_array(result)(context, builder)
        populate_array(matrix, source.data, shape, strides, source.itemsize, None)
        return matrix._getvalue()

    return result(types.StarArgTuple.from_types(kinds)), generate


as_matrix = intrinsic(_as_matrix)
