"""Quantised products: centre the levels, multiply them exactly, and scale the sums back to levels."""

import math
from dataclasses import replace

import numpy as np

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.map import Operand, apply
from opverify.gpu.kernels.integer_products.centring import centred, difference
from opverify.gpu.kernels.products.conv import convolve, is_depthwise
from opverify.gpu.kernels.products.matmul import contract
from opverify.oracle.ops import FLOAT32_INTEGERS
from opverify.oracle.ops.integer_products.base import Y_SCALE, Y_ZERO_POINT, IntegerProduct
from opverify.oracle.ops.integer_products.conv import IntegerConv
from opverify.oracle.ops.integer_products.matmul import IntegerMatMul
from opverify.types.dtypes import Shape

_LARGEST_PRODUCT = 255 * 255


@kernel(IntegerMatMul)
def integer_matmul(op: IntegerMatMul, build: Builder) -> None:
    factors = []
    for position, tensor, zero in zip(op.factor_positions, op.factors, op.zero_points, strict=True):
        levels = build.input(position)
        factors.append(centred(build, levels, tensor.shape, build.input(zero.position), zero.shape) if zero else levels)
    shape = op.outputs[0].shape
    sums = build.scratch("int32", math.prod(shape)) if op.scales else build.output()
    contract(op, build, factors, sums)
    if op.scales:
        _requantise(op, build, Operand.broadcast(sums, shape, shape))


@kernel(IntegerConv)
def integer_conv(op: IntegerConv, build: Builder) -> None:
    """The convolution has its channels first. Centring and requantising move them on the way."""
    # The kernels for single windows work in floats, which are exact for short sums.
    is_in_floats = is_depthwise(op) and op.terms * _LARGEST_PRODUCT <= FLOAT32_INTEGERS
    x, w = (_conv_factor(op, build, factor, "float16" if is_in_floats else "int16") for factor in range(2))
    y, shape = build.output(), op.outputs[0].shape
    needs_last_pass = is_in_floats or bool(op.scales)
    sums = build.scratch("float32" if is_in_floats else "int32", y.size) if needs_last_pass else y
    convolve(op, build, x, w, sums, bias=None)

    stored = Operand.broadcast(sums, shape, shape)
    if op.has_channels_last:
        channels_first = _channels_first(shape)
        images, channels, *spatial = Operand.broadcast(sums, channels_first, channels_first).strides
        stored = replace(stored, strides=(images, *spatial, channels))
    if op.scales:
        _requantise(op, build, stored)
    elif needs_last_pass:
        apply(build, "i32(a)", [stored], y, shape)


def _conv_factor(op: IntegerConv, build: Builder, factor: int, dtype: str) -> Storage:
    shape, zero = op.factors[factor].shape, op.zero_points[factor]
    levels = Operand.broadcast(build.input(op.factor_positions[factor]), shape, shape)
    if factor == 0 and op.has_channels_last:
        shape, levels = _channels_first(shape), replace(levels, strides=_channels_first(levels.strides))
    zeros = [Operand.broadcast(build.input(zero.position), zero.shape, shape)] if zero else []
    return difference(build, [levels, *zeros], shape, dtype)


def _channels_first(axes: Shape) -> Shape:
    return (axes[0], axes[-1], *axes[1:-1])


def _requantise(op: IntegerProduct, build: Builder, sums: Operand) -> None:
    """A map takes four operands, so the three scales are first made into one multiplier."""
    shape = op.outputs[0].shape
    own = np.broadcast_shapes(*(scale.shape for scale in op.scales))
    scales = [Operand.broadcast(build.input(scale.position), scale.shape, own) for scale in op.scales]
    multiplier = build.scratch("float32", math.prod(own))
    divisor = Operand.broadcast(build.input(Y_SCALE), (), own)
    apply(build, "quotient(a * b, c)", [*scales, divisor], multiplier, own, libraries=["floats"])

    operands = [
        sums,
        Operand.broadcast(multiplier, own, shape),
        Operand.broadcast(build.input(Y_ZERO_POINT), (), shape),
    ]
    total = "a"
    if op.addend:
        total = "i32(a) + d"
        operands.append(Operand.broadcast(build.input(op.addend.position), op.addend.shape, shape))
    apply(
        build, f"quantize(f32({total}) * b, 1.0, c)", operands, build.output(), shape, libraries=["floats", "quantize"]
    )
