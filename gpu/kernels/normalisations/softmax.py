"""Softmax, LogSoftmax, Hardmax and BiasSoftmax."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.normalisations.normalize import Broadcast, Normalize
from opverify.oracle.ops.normalisations.bias_softmax import BiasSoftmax
from opverify.oracle.ops.normalisations.softmax import Softmax


@kernel(Softmax, without=["float64"])
def softmax(op: Softmax, build: Builder) -> None:
    size = op.node.case.workgroup_size
    Normalize(build, op.node.op, build.input(), build.output(), op.x.shape, op.axes, workgroup_size=size).add_passes()


@kernel(BiasSoftmax, without=["float64"])
def bias_softmax(op: BiasSoftmax, build: Builder) -> None:
    Normalize(
        build,
        "Softmax",
        build.input(),
        build.output(),
        op.view,
        [len(op.view) - 1],
        addends=[Broadcast(build.input("bias"), op.bias_view)],
        workgroup_size=op.node.case.workgroup_size,
    ).add_passes()
