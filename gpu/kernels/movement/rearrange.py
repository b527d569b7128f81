"""The operators whose outputs are strided views of their input. They copy bits, so every dtype works."""

import numpy as np

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.map import Operand
from opverify.gpu.kernels.movement.strided_copy import strided_copy
from opverify.oracle.ops.movement.rearrange import DepthSpace, Expand, Rearrangement, Slice, Tile, Transpose
from opverify.oracle.ops.movement.split_concat import Split


@kernel(Transpose, Slice, Expand, Tile, DepthSpace, Split)
def rearrange(op: Rearrangement, build: Builder) -> None:
    # This array is never read. With one byte to an element, the strides and address of a view of it count elements.
    layout = np.empty(op.data.shape, np.uint8)
    for position, output in enumerate(op.outputs):
        if output.size:
            view = op.view(layout, position)
            source = Operand(build.input(), view.strides, start=view.ctypes.data - layout.ctypes.data)
            strided_copy(build, source, build.output(position), view.shape)
