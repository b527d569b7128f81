"""Compress: NonZero of the condition, and then a gather."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.indexing.non_zero import find_non_zero
from opverify.gpu.kernels.indexing.selection import Count, take_slices
from opverify.oracle.ops.indexing.compress import Compress


@kernel(Compress)
def compress(op: Compress, build: Builder) -> None:
    positions, their_shape = build.scratch("int64", op.considered), build.scratch("uint32", 2)
    find_non_zero(build, build.input("condition"), (op.considered,), positions, their_shape)
    take_slices(build, op.slices, positions, Count(their_shape, 1))
