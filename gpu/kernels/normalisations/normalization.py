"""Softmax, LogSoftmax, Hardmax, and the normalisations that take statistics over axes."""

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.normalisations.normalize import Normalize
from opverify.oracle.ops.normalisations.base import Normalization
from opverify.oracle.ops.normalisations.batch_normalization import BatchNormalization
from opverify.oracle.ops.normalisations.group_normalization import GroupNormalization
from opverify.oracle.ops.normalisations.layer_normalization import LayerNormalization
from opverify.oracle.ops.normalisations.lp_normalization import LpNormalization
from opverify.oracle.ops.normalisations.mean_variance_normalization import MeanVarianceNormalization
from opverify.oracle.ops.normalisations.softmax import Softmax


@kernel(Softmax, without=["float64"])
def softmax(op: Softmax, build: Builder) -> None:
    Normalize(build, op.node.op, op.x.shape, op.axes, workgroup_size=op.node.case.workgroup_size).add_passes()


@kernel(LayerNormalization, GroupNormalization, LpNormalization, MeanVarianceNormalization, without=["float64"])
def normalization(op: Normalization, build: Builder) -> None:
    names = ["saved_mean", "saved_factor"][: len(op.outputs) - 1]
    _plan(op, build).add_passes({name: build.output(n).write() for n, name in enumerate(names, 1)})


@kernel(BatchNormalization, without=["float64"])
def batch_normalization(op: BatchNormalization, build: Builder) -> None:
    if build.input(3).dtype == "float64":
        raise Unsupported("WGSL has no arithmetic on float64")
    uses = {"old_mean": build.input(3).read(), "old_variance": build.input(4).read()}
    names = ["new_mean", "new_variance"][: len(op.outputs) - 1]
    uses |= {name: build.output(n).write() for n, name in enumerate(names, 1)}
    _plan(op, build, momentum=op.momentum).add_passes(uses, folds=op.is_training)


def _plan(op: Normalization, build: Builder, **uniforms: float) -> Normalize:
    uniforms |= {"epsilon": float(op.epsilon), "epsilon_after_root": float(op.epsilon_after_root)}
    return Normalize(build, op.statistic, op.view, op.axes, op.parameter_shapes, uniforms, op.node.case.workgroup_size)
