"""Subtracts the zero point from 8-bit levels, which makes them factors for any of the products' kernels."""

import math
from collections.abc import Sequence

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.kernels.elementwise.map import Operand, apply
from opverify.types.dtypes import Shape, is_float


def centred(build: Builder, levels: Storage, shape: Shape, zero: Storage | None, zero_shape: Shape = ()) -> Storage:
    """`levels`, of `shape`, less a `zero` that broadcasts to them. Without one, the levels themselves."""
    if zero is None:
        return levels
    operands = [Operand.broadcast(levels, shape, shape), Operand.broadcast(zero, zero_shape, shape)]
    return difference(build, operands, shape, "int16")


def difference(build: Builder, operands: Sequence[Operand], shape: Shape, dtype: str) -> Storage:
    """Levels less their zero point, if that is among the operands, as a dense tensor of `shape` and `dtype`."""
    number = "f32" if is_float(dtype) else "i32"
    result = build.scratch(dtype, math.prod(shape))
    apply(build, f"{number}(a) - {number}(b)" if len(operands) > 1 else f"{number}(a)", operands, result, shape)
    return result
