"""Softmax, LogSoftmax and Hardmax."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.normalisations.normalize import Normalize
from opverify.oracle.ops.normalisations.softmax import Softmax


@kernel(Softmax, without=["float64"])
def softmax(op: Softmax, build: Builder) -> None:
    Normalize(build, op.node.op, op.x.shape, op.axes, workgroup_size=op.node.case.workgroup_size).add_passes()
