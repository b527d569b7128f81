"""The normalisation operators that take statistics over axes."""

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Use
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.normalisations.normalize import Normalize
from opverify.oracle.ops.normalisations.base import Normalization
from opverify.oracle.ops.normalisations.batch_normalization import BatchNormalization
from opverify.oracle.ops.normalisations.group_normalization import GroupNormalization
from opverify.oracle.ops.normalisations.layer_normalization import LayerNormalization
from opverify.oracle.ops.normalisations.lp_normalization import LpNormalization
from opverify.oracle.ops.normalisations.mean_variance_normalization import MeanVarianceNormalization


@kernel(LayerNormalization, GroupNormalization, LpNormalization, MeanVarianceNormalization, without=["float64"])
def normalization(op: Normalization, build: Builder) -> None:
    _normalize(op, build).add_passes(_optional_outputs(op, build, ["saved_mean", "saved_factor"]))


@kernel(BatchNormalization, without=["float64"])
def batch_normalization(op: BatchNormalization, build: Builder) -> None:
    if build.input(3).dtype == "float64":
        raise Unsupported("WGSL has no arithmetic on float64")
    uses = {"old_mean": build.input(3).read(), "old_variance": build.input(4).read()}
    uses |= _optional_outputs(op, build, ["new_mean", "new_variance"])
    _normalize(op, build, momentum=op.momentum).add_passes(uses, folds=op.is_training)


def _optional_outputs(op: Normalization, build: Builder, names: list[str]) -> dict[str, Use]:
    """The outputs after the first, as far as the node has them, under their names in normalize.wgsl."""
    return {names[position - 1]: build.output(position).write() for position in range(1, len(op.outputs))}


def _normalize(op: Normalization, build: Builder, **uniforms: float) -> Normalize:
    uniforms |= {"epsilon": float(op.epsilon), "epsilon_after_root": float(op.epsilon_after_root)}
    return Normalize(build, op.statistic, op.view, op.axes, op.parameter_shapes, uniforms, op.node.case.workgroup_size)
