"""Operators that move elements or make them from positions. All but Range copy bits, so every dtype works."""

import math

import numpy as np

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.mapping import Operand, apply, as_bits
from opverify.gpu.kernels.movement.copy import copy
from opverify.gpu.kernels.movement.strided import place_rows, strided_copy
from opverify.oracle.ops.movement.constants import Constant, ConstantOfShape, KnownValue, ShapeOrSize
from opverify.oracle.ops.movement.diagonals import Diagonal, EyeLike, Trilu
from opverify.oracle.ops.movement.range import Range
from opverify.oracle.ops.movement.rearrange import DepthSpace, Expand, Rearrangement, Slice, Tile, Transpose
from opverify.oracle.ops.movement.same_data import SameData
from opverify.oracle.ops.movement.split_concat import Concat, Split
from opverify.types.dtypes import NUMPY_DTYPES, Array, is_float


def _fill(build: Builder, value: Array, target: Storage) -> None:
    strided_copy(build, Operand.constant(build, value, (target.size,)), target, (target.size,))


@kernel(Transpose, Slice, Expand, Tile, DepthSpace, Split)
def rearrange(op: Rearrangement, build: Builder) -> None:
    # Never touched. With one byte to an element, the strides and address of its view count elements.
    layout = np.empty(op.data.shape, np.uint8)
    for position, output in enumerate(op.outputs):
        if output.size:
            view = op.view(layout, position)
            source = Operand(build.input(), view.strides, view.ctypes.data - layout.ctypes.data)
            strided_copy(build, source, build.output(position), view.shape)


@kernel(Concat)
def concat(op: Concat, build: Builder) -> None:
    pitch, start = math.prod(op.outputs[0].shape[op.axis :]), 0
    for position, part in enumerate(op.parts):
        if row := math.prod(part.shape[op.axis :]):
            place_rows(build, build.input(position), build.output(), row, pitch, start)
        start += row


@kernel(SameData)
def same_data(op: SameData, build: Builder) -> None:
    copy(build, build.input(), build.output())
    for mask in op.outputs[1:]:
        _fill(build, np.ones(1, NUMPY_DTYPES[mask.dtype]), build.output(1))


@kernel(ShapeOrSize, Constant, ConstantOfShape)
def known(op: KnownValue, build: Builder) -> None:
    if op.value.size == 1:
        _fill(build, op.value.numpy(), build.output())
    else:
        copy(build, build.table(op.value.numpy()), build.output())


@kernel(Trilu, EyeLike)
def diagonal(op: Diagonal, build: Builder) -> None:
    (output,) = op.outputs
    shape = output.shape
    if isinstance(op, Trilu):
        kept = Operand.broadcast(build.input(), shape, shape)
    else:
        kept = Operand.constant(build, np.ones(1, NUMPY_DTYPES[output.dtype]), shape)
    # Column minus row, counted from the lowest diagonal that is kept; those below it wrap to large numbers.
    offset = Operand(None, (0,) * (len(shape) - 2) + (-1, 1), -op.lowest % 2**32)
    uniforms = {"width": op.highest - op.lowest}
    apply(build, "select(a ^ a, a, b <= p.width)", [kept.as_bits(), offset], as_bits(build.output()), shape, uniforms)


@kernel(Range, without=["float64"])
def range_(op: Range, build: Builder) -> None:
    shape = op.outputs[0].shape
    operands = [*(Operand.constant(build, each, shape) for each in (op.start, op.delta)), Operand(None, (1,))]
    index = "f32(c)" if is_float(op.dtype) else "vec2(c, 0u)" if op.dtype == "int64" else "i32(c)"
    apply(build, f"add(a, multiply(b, {index}))", operands, build.output(), shape, libraries=["floats", "numbers"])
