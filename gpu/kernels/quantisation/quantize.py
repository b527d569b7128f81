"""QuantizeLinear and DequantizeLinear."""

import numpy as np

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.map import Operand, apply
from opverify.gpu.kernels.elementwise.narrowing import narrowed
from opverify.gpu.kernels.resampling.sample import copy_remapped
from opverify.oracle.ops.quantisation.quantize import DequantizeLinear, QuantizeLinear, Scaled
from opverify.oracle.ops.resampling.remap import Remap, Sources
from opverify.types.dtypes import NUMPY_DTYPES, Shape, is_float


@kernel(QuantizeLinear, DequantizeLinear)
def quantize_or_dequantize(op: Scaled, build: Builder) -> None:
    shape, axis = op.outputs[0].shape, op.axis
    storages, shapes = [build.input(position) for position in range(len(op.shapes))], list(op.shapes)
    if op.block > 1 and shape[axis] % op.block:
        # Strides cannot describe a short last block, so every element first gets a scale and a zero point of its own.
        for position in range(1, len(storages)):
            storages[position] = _spread_blocks(op, build, storages[position], shapes[position])
            shapes[position] = shape
    elif op.block > 1:
        # With the axis split into blocks and their elements, the parameters are simply broadcast.
        before, blocks, after = op.shapes[0][:axis], shape[axis] // op.block, op.shapes[0][axis + 1 :]
        shape, parameter_shape = (*before, blocks, op.block, *after), (*before, blocks, 1, *after)
        shapes = [shape] + [parameter_shape] * (len(shapes) - 1)
    operands = [Operand.broadcast(storage, own, shape) for storage, own in zip(storages, shapes, strict=True)]
    formula, libraries = _formula(op)
    apply(build, formula, operands, build.output(), shape, libraries=["floats", *libraries])


def _formula(op: Scaled) -> tuple[str, list[str]]:
    """With the libraries that it calls."""
    zero = "c" if len(op.operands) > 2 else "0"
    if not isinstance(op, QuantizeLinear):
        return (
            (f"(a - {zero}) * b", []) if is_float(op.operands[0].dtype) else (f"dequantize(a, b, {zero})", ["quantize"])
        )
    if op.narrowing:
        return narrowed(f"quotient(f32(a), f32(b)) + {zero}", op.narrowing), ["narrowing"]
    return f"quantize(f32(a), f32(b), {zero})", ["quantize"]


def _spread_blocks(op: Scaled, build: Builder, parameter: Storage, parameter_shape: Shape) -> Storage:
    """Repeats each block's value for all its elements."""
    (output,) = op.outputs
    sources: list[Sources | None] = [None] * len(output.shape)
    sources[op.axis] = lambda start, stop: np.arange(start, stop) // op.block
    spread = build.scratch(parameter.dtype, output.size)
    unused_fill = np.zeros((), NUMPY_DTYPES[parameter.dtype])
    copy_remapped(build, parameter, spread, (parameter_shape, output.shape), Remap(sources, unused_fill))
    return spread
