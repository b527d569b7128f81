"""MatMulNBitsMlp and MatMulNBitsQkv. What lies between their steps is held in float32."""

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.block_quantised.mat_mul_n_bits import project
from opverify.gpu.kernels.elementwise.formulas import FUNCTIONS
from opverify.gpu.kernels.elementwise.map import Operand, apply
from opverify.gpu.kernels.normalisations.normalize import Broadcast, Normalize
from opverify.oracle.core.broadcast import with_rank
from opverify.oracle.ops.block_quantised.mat_mul_n_bits_mlp import MatMulNBitsMlp
from opverify.oracle.ops.block_quantised.mat_mul_n_bits_qkv import MatMulNBitsQkv
from opverify.oracle.ops.block_quantised.projections import Projections


@kernel(MatMulNBitsQkv)
def qkv(op: MatMulNBitsQkv, build: Builder) -> None:
    a = _shared_input(op, build)
    for position, projection in enumerate(op.projections):
        project(projection, build, a, build.output(position))


@kernel(MatMulNBitsMlp)
def mlp(op: MatMulNBitsMlp, build: Builder) -> None:
    a, y = _shared_input(op, build), build.output()
    results = [build.scratch("float32", y.size) for _ in op.projections]
    for projection, result in zip(op.projections, results, strict=True):
        project(projection, build, a, result)
    operands = [Operand(result, (1,)) for result in results]
    apply(build, "gated(a, sigmoid(a)) * b", operands, y, (y.size,), libraries=FUNCTIONS)


def _shared_input(op: Projections, build: Builder) -> Storage:
    a, shape = build.input(), op.a.shape
    if op.gain is None:
        return a
    normalised = build.scratch("float32", a.size)
    Normalize(
        build,
        "mean_square",
        a,
        normalised,
        shape,
        [len(shape) - 1],
        operands={"scale": Broadcast(build.input("norm_scale"), with_rank(op.gain.shape, len(shape)))},
        addends=[] if op.skip is None else [Broadcast(build.input("skip"), shape)],
        saved_sum=build.output(len(op.outputs) - 1) if op.has_sum else None,
        uniforms={"epsilon": float(op.epsilon), "epsilon_after_root": 0.0},
    ).add_passes()
    return normalised
