"""Pad."""

from gpu.builder import Builder
from gpu.families.sample import gather
from gpu.registry import kernel
from oracle.ops.pad import Pad


@kernel(Pad)
def pad(op: Pad, build: Builder) -> None:
    gather(build, build.input(), build.output(), (op.data.shape, op.outputs[0].shape), op.remap)
