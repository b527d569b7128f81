"""The exact product of 8-bit integers, which BLAS computes in floats that hold every partial sum."""

import math

import numpy as np

from opverify.oracle.ops import FLOAT32_INTEGERS
from opverify.oracle.ops.products.contraction.matrix_stacks import multiply
from opverify.types.dtypes import Array


def centred(levels: Array, zero: Array | int) -> Array:
    """8-bit levels less their zero point, which broadcasts to them."""
    return np.asarray(np.subtract(levels, zero, dtype=np.int16))


def exact_floats(a: Array, b: Array, terms: int) -> type:
    """The narrowest float type in which any sum of `terms` products of these integers is exact."""
    largest = math.prod(max(int(each.max(initial=0)), -int(each.min(initial=0))) for each in (a, b))
    return np.float32 if largest * terms <= FLOAT32_INTEGERS else np.float64


def wrapped(sums: Array) -> Array:
    """Whole numbers as a 32-bit accumulator holds them."""
    return sums.astype(np.int64).astype(np.int32)


def integer_matmul(a: Array, a_zero: Array | int, b: Array, b_zero: Array | int) -> Array:
    """`(a - a_zero) @ (b - b_zero)` in int32, for 8-bit operands of rank 2 or more."""
    a, b = centred(a, a_zero), centred(b, b_zero)
    (rows, terms), columns = a.shape[-2:], b.shape[-1]
    floats, stack = exact_floats(a, b, terms), np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if b.ndim == 2:
        left, right = a.reshape(1, math.prod(a.shape[:-1]), terms), b[None]
    else:
        left, right = (
            np.broadcast_to(x, (*stack, *x.shape[-2:])).reshape(math.prod(stack), *x.shape[-2:]) for x in (a, b)
        )
    return wrapped(multiply(left, right, lambda x: x.astype(floats))).reshape(*stack, rows, columns)
