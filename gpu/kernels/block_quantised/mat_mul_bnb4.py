"""MatMulBnb4."""

from dataclasses import replace

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.block_quantised.product import multiply_quantised, multiply_restored
from opverify.gpu.kernels.block_quantised.weights import StoredWeights
from opverify.gpu.kernels.products.product import Span
from opverify.oracle.ops.block_quantised.mat_mul_bnb4 import BITS, MatMulBnb4


@kernel(MatMulBnb4)
def mat_mul_bnb4(op: MatMulBnb4, build: Builder) -> None:
    a, y, codebook = build.input(), build.output(), build.table(op.codebook)
    flat = StoredWeights(build.input(1), build.input(2), 1, op.count, BITS, op.block_size, codebook=codebook)
    if op.strides[1] == 1 and op.terms % op.block_size == 0:
        # Each column of the output has whole blocks of its own.
        multiply_quantised(build, a, replace(flat, rows=op.columns, length=op.terms), None, y)
    else:
        columns, terms = Span(op.columns, {"b": op.strides[0]}), Span(op.terms, {"b": op.strides[1]})
        multiply_restored(build, a, flat.restored(build), columns, terms, None, y)
