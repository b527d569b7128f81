"""The normalisation operators that take statistics over axes."""

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Storage, Use
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.normalisations.normalize import Broadcast, Normalize
from opverify.oracle.ops.normalisations.base import Normalization
from opverify.oracle.ops.normalisations.batch_normalization import BatchNormalization
from opverify.oracle.ops.normalisations.gated_rms_norm import GatedRMSNorm
from opverify.oracle.ops.normalisations.group_normalization import GroupNormalization
from opverify.oracle.ops.normalisations.image_group_norm import GroupNorm
from opverify.oracle.ops.normalisations.layer_normalization import LayerNormalization
from opverify.oracle.ops.normalisations.lp_normalization import LpNormalization
from opverify.oracle.ops.normalisations.mean_variance_normalization import MeanVarianceNormalization
from opverify.oracle.ops.normalisations.skip_layer_normalization import SkipLayerNormalization

_STATISTICS = {
    "mean": "saved_mean",
    "factor": "saved_factor",
    "running_mean": "new_mean",
    "running_variance": "new_variance",
}
"""For each role of an output, its name in normalize_settle.wgsl."""


@kernel(
    GatedRMSNorm,
    GroupNorm,
    GroupNormalization,
    LayerNormalization,
    LpNormalization,
    MeanVarianceNormalization,
    SkipLayerNormalization,
    without=["float64"],
)
def normalization(op: Normalization, build: Builder) -> None:
    plan_of(op, build, build.input()).add_passes(_saved_statistics(op, build))


@kernel(BatchNormalization, without=["float64"])
def batch_normalization(op: BatchNormalization, build: Builder) -> None:
    if build.input(3).dtype == "float64":
        raise Unsupported("WGSL has no arithmetic on float64")
    uses = {"old_mean": build.input(3).read(), "old_variance": build.input(4).read(), **_saved_statistics(op, build)}
    plan_of(op, build, build.input(), momentum=op.momentum).add_passes(uses, folds=op.is_training)


def _saved_statistics(op: Normalization, build: Builder) -> dict[str, Use]:
    saved = {_STATISTICS[role]: build.output(at) for at, role in enumerate(op.roles) if role in _STATISTICS}
    if any(storage.dtype == "float64" for storage in saved.values()):
        raise Unsupported("WGSL has no arithmetic on float64")
    return {name: storage.write() for name, storage in saved.items()}


def plan_of(op: Normalization, build: Builder, source: Storage, **uniforms: float) -> Normalize:
    parameters = (Broadcast(build.input(position), shape) for position, shape in op.parameter_shapes.items())
    operands = dict(zip(("scale", "bias"), parameters, strict=False))
    if op.gate_position is not None:
        operands["gate"] = Broadcast(build.input(op.gate_position), op.view)
    return Normalize(
        build,
        op.statistic,
        source,
        build.output(),
        op.view,
        op.axes,
        operands,
        [Broadcast(build.input(position), shape) for position, shape in op.addend_shapes.items()],
        build.output(op.roles.index("sum")) if "sum" in op.roles else None,
        op.activation,
        uniforms | {"epsilon": float(op.epsilon), "epsilon_after_root": float(op.epsilon_after_root)},
        op.node.case.workgroup_size,
    )
