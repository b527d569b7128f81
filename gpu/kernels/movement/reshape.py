"""Reshape."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.movement.copy import copy
from opverify.oracle.ops.movement.reshape import Reshape


@kernel(Reshape)
def reshape(op: Reshape, build: Builder) -> None:
    copy(build, build.input(), build.output())
