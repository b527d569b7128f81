"""Range."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.map import Operand, apply
from opverify.oracle.ops.movement.range import Range
from opverify.types.dtypes import is_float


@kernel(Range, without=["float64"])
def range_(op: Range, build: Builder) -> None:
    shape = op.outputs[0].shape
    start, delta = Operand.constant(build, op.start, shape), Operand.constant(build, op.delta, shape)
    position = Operand(None, strides=(1,))
    if is_float(op.dtype):
        formula = "add(a, multiply(b, f32(c)))"
    elif op.dtype == "int64":
        formula = "add(a, multiply(b, vec2(c, 0u)))"
    else:
        formula = "add(a, multiply(b, i32(c)))"
    apply(build, formula, [start, delta, position], build.output(), shape, libraries=["floats", "numbers"])
