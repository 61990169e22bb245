"""Short vectors that stay in registers, for Numba.

LLVM vectorises a plain loop, but will not keep a tile of a matrix product in registers. With
these it does, so the Gaussian's product, exponential and sum fuse and never touch memory. The
vectors are LLVM's portable ones: it splits them over whatever registers the processor has.

Numba's cache does not notice edits here. Touch the files that use these after making one.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

# Four vectors of sums and one operand must fit: in 32 registers of 64 bytes, or in 16 of 32.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
VECTOR_BYTES = 256 if "+avx512f" in _FEATURES else 64
LINE_BYTES = 64


class Vector(types.Type):
    """Floats; by default, `VECTOR_BYTES` of them."""

    def __init__(self, dtype: Any, lanes: int | None = None) -> None:
        self.dtype = dtype
        self.lanes = lanes or 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(name=f"Vector({dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, array_type: Any, vector: Vector, args: Any) -> Any:
    data = context.make_array(array_type)(context, builder, args[0]).data
    return builder.bitcast(
        builder.gep(data, [args[1]]), context.get_value_type(vector).as_pointer()
    )


def _loading(array: Any, vector: Vector) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, vector, args), align=4)

    return vector(array, types.intp), generate


def _spread(builder: Any, scalar: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector that starts `offset` elements into a contiguous array."""
    return _loading(array, Vector(array.dtype))


@intrinsic
def load_four(_: Any, array: Any, offset: Any) -> Any:
    """As `load`, for a vector of four."""
    return _loading(array, Vector(array.dtype, 4))


@intrinsic
def load_line(_: Any, array: Any, offset: Any) -> Any:
    """As `load`, for a vector that fills one cache line."""
    return _loading(array, Vector(array.dtype, 8 * LINE_BYTES // array.dtype.bitwidth))


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector `offset` elements into a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, vector, args), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def shifted(_: Any, vector: Any, scalar: Any) -> Any:
    """vector + scalar."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(args[0], _spread(builder, args[1], args[0].type))

    return vector(vector, vector.dtype), generate


@intrinsic
def add_scaled(_: Any, total: Any, scalar: Any, vector: Any) -> Any:
    """total + scalar · vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _multiply_add(builder, _spread(builder, args[1], args[2].type), args[2], args[0])

    return vector(vector, vector.dtype, vector), generate


@intrinsic
def add_products(_: Any, total: Any, first: Any, second: Any) -> Any:
    """total + first · second, lane by lane, folded to the length of `total`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result, indices = args[0], ir.VectorType(ir.IntType(32), total.lanes)
        for start in range(0, first.lanes, total.lanes):
            lanes = indices(list(range(start, start + total.lanes)))
            a, b = (builder.shuffle_vector(vector, vector, lanes) for vector in args[1:])
            result = _multiply_add(builder, a, b, result)
        return result

    return total(total, first, second), generate


def _exp2_coefficients(degree: int) -> list[float]:
    """A polynomial for 2^r on [−½, ½], highest power first."""
    if degree > 8:  # Interpolation would lose digits that the Taylor series keeps.
        return [math.log(2) ** n / math.factorial(n) for n in range(degree, -1, -1)]
    chebyshev = np.polynomial.Chebyshev.interpolate(np.exp2, degree, domain=[-0.5, 0.5])
    return chebyshev.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


@intrinsic
def exp2(_: Any, vector: Any) -> Any:
    """2^x for x ≤ 0, to rounding; tiny values are floored so that no product is subnormal."""
    bits = vector.dtype.bitwidth
    mantissa, degree, floor = (23, 6, -50.0) if bits == 32 else (52, 12, -400.0)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (x,) = args
        floats, integers = x.type, ir.VectorType(ir.IntType(bits), vector.lanes)
        # These comparisons also send NaN, from a row so far away that it overflows, to the floor.
        x = builder.select(builder.fcmp_ordered(">", x, floats(floor)), x, floats(floor))
        x = builder.select(builder.fcmp_ordered("<", x, floats(0.0)), x, floats(0.0))
        # Adding 1.5·2^mantissa rounds to an integer and leaves it in the low bits.
        rounder = floats(1.5 * 2.0**mantissa)
        rounded = builder.fadd(x, rounder)
        fraction = builder.fsub(x, builder.fsub(rounded, rounder))
        power, *lower = (floats(c) for c in _exp2_coefficients(degree))
        for coefficient in lower:
            power = _multiply_add(builder, power, fraction, coefficient)
        exponent = builder.shl(builder.bitcast(rounded, integers), integers(mantissa))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), floats)

    return vector(vector), generate
