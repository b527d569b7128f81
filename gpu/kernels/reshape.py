"""Reshape."""

from gpu.builder import Builder
from gpu.families.copy import copy
from gpu.registry import kernel
from oracle.ops.reshape import Reshape


@kernel(Reshape)
def reshape(op: Reshape, build: Builder) -> None:
    copy(build, build.input(), build.output())
