"""Trilu and EyeLike, which keep a band of diagonals."""

import numpy as np

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.map import Operand, apply, as_bits
from opverify.oracle.ops.movement.diagonals import Diagonal, EyeLike, Trilu
from opverify.types.dtypes import NUMPY_DTYPES

_KEEP_BAND = "select(a ^ a, a, b <= p.width)"
"""a ^ a is a zero of whichever type a has."""


@kernel(Trilu, EyeLike)
def diagonal(op: Diagonal, build: Builder) -> None:
    (output,) = op.outputs
    shape = output.shape
    if isinstance(op, Trilu):
        kept = Operand.broadcast(build.input(), shape, shape)
    else:
        kept = Operand.constant(build, np.ones(1, NUMPY_DTYPES[output.dtype]), shape)
    # Column minus row, counted from the lowest diagonal that is kept; those below it wrap to large numbers.
    batch_strides = (0,) * (len(shape) - 2)
    offset = Operand(None, strides=(*batch_strides, -1, 1), start=-op.lowest % 2**32)
    uniforms = {"width": op.highest - op.lowest}
    apply(build, _KEEP_BAND, [kept.as_bits(), offset], as_bits(build.output()), shape, uniforms)
