"""Pad."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.resampling.sample import copy_remapped
from opverify.oracle.ops.resampling.pad import Pad


@kernel(Pad)
def pad(op: Pad, build: Builder) -> None:
    copy_remapped(build, build.input(), build.output(), (op.data.shape, op.outputs[0].shape), op.remap)
