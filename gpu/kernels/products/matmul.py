"""MatMul, Gemm and Einsum: one product for each step of the contraction."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.mapping import Operand
from opverify.gpu.kernels.movement.strided import strided_copy
from opverify.gpu.kernels.products.multiply import multiply
from opverify.gpu.kernels.products.product import Product, Span, sum_dtype
from opverify.oracle.ops.products.contraction.labelled_axes import Contraction, Labels, Step
from opverify.oracle.ops.products.einsum import Einsum
from opverify.oracle.ops.products.matmul import Gemm, MatMul


@kernel(MatMul, Gemm, Einsum, note="integers only with whole numbers for alpha and beta")
def contraction(op: Contraction, build: Builder) -> None:
    if isinstance(op, Einsum) and op.only_moves:
        along = _strides(op.operands[0], op.lengths)
        source = Operand(build.input(), tuple(along[label] for label in op.result))
        strided_copy(build, source, build.output(), tuple(op.lengths[label] for label in op.result))
        return
    pending = [build.input(position) for position in range(len(op.factors))]
    steps = op.steps
    if not op.terms:
        steps = [Step((0,), (tuple(op.lengths),), op.result)]
    for step in steps:
        tensors: dict[str, Storage] = dict(zip("ab", (pending[n] for n in step.taken), strict=False))
        strides = {name: _strides(labels, op.lengths) for name, labels in zip("ab", step.operands, strict=False)}
        strides["y"] = _strides(step.result, op.lengths)
        is_last, weight = step is steps[-1], 0.0
        tensors["y"] = build.output() if is_last else build.scratch(sum_dtype(pending[0]), op.size(step.result))
        if is_last and op.addend and (weight := op.addend.weight):
            tensors["c"] = build.input(op.addend.position)
            kept = [own for own, full in zip(op.addend.shape, op.outputs[0].shape, strict=True) if full != 1]
            strides["c"] = _strides([label for label, n in zip(op.result, kept, strict=True) if n != 1], op.lengths)
        batch, rows, columns, inner = (_spans(labels, op.lengths, strides) for labels in step.groups())
        multiply(build, Product(tensors, batch, rows, columns, inner, op.scale if is_last else 1.0, weight))
        pending = [each for n, each in enumerate(pending) if n not in step.taken] + [tensors["y"]]


def _strides(labels: Sequence[str], lengths: Mapping[str, int]) -> Counter[str]:
    """A repeated label walks the diagonal."""
    strides = Counter[str]()
    for axis, label in enumerate(labels):
        strides[label] += math.prod(lengths[each] for each in labels[axis + 1 :])
    return strides


def _spans(labels: Labels, lengths: Mapping[str, int], strides: Mapping[str, Counter[str]]) -> list[Span]:
    return [Span(lengths[label], {name: each[label] for name, each in strides.items()}) for label in labels]
