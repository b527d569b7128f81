"""MatMulNBits."""

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.block_quantised.product import multiply_quantised
from opverify.gpu.kernels.block_quantised.weights import StoredWeights
from opverify.oracle.ops.block_quantised.accuracy_level import INT8
from opverify.oracle.ops.block_quantised.mat_mul_n_bits import MatMulNBits


@kernel(MatMulNBits)
def mat_mul_n_bits(op: MatMulNBits, build: Builder) -> None:
    project(op, build, build.input(), build.output())


def project(op: MatMulNBits, build: Builder, a: Storage, y: Storage) -> None:
    weights = StoredWeights(
        build.input(op.position("B")),
        build.input(op.position("scales")),
        op.columns,
        op.terms,
        op.bits,
        op.block_size,
        zeros=build.input(op.position("zero_points")) if op.zeros else None,
        groups=build.input(op.position("g_idx")) if op.groups else None,
    )
    bias = build.input(op.addend.position) if op.addend else None
    multiply_quantised(build, a, weights, bias, y, may_use_int8=op.accuracy_level == INT8)
