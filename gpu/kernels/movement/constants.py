"""Constant, ConstantOfShape, Shape and Size, whose values follow from attributes and shapes."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.movement.copy import copy
from opverify.gpu.kernels.movement.strided_copy import fill
from opverify.oracle.ops.movement.constants import Constant, ConstantOfShape, KnownValue, ShapeOrSize


@kernel(ShapeOrSize, Constant, ConstantOfShape)
def known_value(op: KnownValue, build: Builder) -> None:
    if op.value.size == 1:
        fill(build, op.value.numpy(), build.output())
    else:
        copy(build, build.table(op.value.numpy()), build.output())
