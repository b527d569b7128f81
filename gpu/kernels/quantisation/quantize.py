"""QuantizeLinear and DequantizeLinear."""

import numpy as np

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.mapping import Operand, apply
from opverify.gpu.kernels.resampling.sample import gather
from opverify.oracle.ops.quantisation.quantize import DequantizeLinear, QuantizeLinear, Scaled
from opverify.oracle.ops.resampling.remap import Remap, Sources
from opverify.types.dtypes import NUMPY_DTYPES, Shape


@kernel(QuantizeLinear, DequantizeLinear)
def scaled(op: Scaled, build: Builder) -> None:
    shape, axis = op.outputs[0].shape, op.axis
    storages, shapes = [build.input(position) for position in range(len(op.shapes))], list(op.shapes)
    if op.block > 1 and shape[axis] % op.block:
        # A short last block has no strides, so its scales are spread out first.
        sources: list[Sources | None] = [None] * len(shape)
        sources[axis] = lambda start, stop: np.arange(start, stop) // op.block
        for position, blocks in enumerate(storages[1:], 1):
            storages[position] = build.scratch(blocks.dtype, op.outputs[0].size)
            remap = Remap(sources, np.zeros((), NUMPY_DTYPES[blocks.dtype]))
            gather(build, blocks, storages[position], (shapes[position], shape), remap)
            shapes[position] = shape
    elif op.block > 1:
        count = shape[axis] // op.block

        def cut(within: int) -> Shape:
            return (*op.shapes[0][:axis], count, within, *op.shapes[0][axis + 1 :])

        shape = cut(op.block)
        shapes = [shape, *[cut(1)] * (len(shapes) - 1)]
    operands = [Operand.broadcast(storage, own, shape) for storage, own in zip(storages, shapes, strict=True)]
    zero = "c" if len(operands) == 3 else "0"
    formula = f"quantize(f32(a), f32(b), {zero})" if isinstance(op, QuantizeLinear) else f"dequantize(a, b, {zero})"
    apply(build, formula, operands, build.output(), shape, libraries=["floats", "quantize"])
