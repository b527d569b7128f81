"""MatMul, Gemm and Einsum: one product for each step of the contraction."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.map import Operand
from opverify.gpu.kernels.movement.strided_copy import strided_copy
from opverify.gpu.kernels.products.activation import activated
from opverify.gpu.kernels.products.multiply import multiply
from opverify.gpu.kernels.products.product import Product, Span, sum_dtype
from opverify.oracle.core.broadcast import with_rank
from opverify.oracle.ops.products.contraction.labelled_axes import Contraction, Labels, Step
from opverify.oracle.ops.products.einsum import Einsum
from opverify.oracle.ops.products.matmul import Gemm, MatMul
from opverify.types.dtypes import Shape


@kernel(MatMul, Gemm, Einsum, note="integers only with whole numbers for alpha and beta; no activation in float64")
def contraction(op: Contraction, build: Builder) -> None:
    if isinstance(op, Einsum) and op.only_moves:
        _move(op, build)
        return
    with activated(op, build) as sums:
        contract(op, build, [build.input(position) for position in op.factor_positions], sums)


def contract(op: Contraction, build: Builder, factors: Sequence[Storage], target: Storage) -> None:
    """Writes the scaled sums over `factors`, with the addend, to `target`."""
    pending, steps = list(factors), op.steps
    if not op.terms:
        # Every sum is empty, so one step that reads nothing writes the result.
        steps = [Step((0,), (tuple(op.lengths),), op.result)]
    for step in steps:
        is_last = step is steps[-1]
        tensors: dict[str, Storage] = {}
        strides: dict[str, Counter[str]] = {}
        for name, position, labels in zip("ab", step.taken, step.operands, strict=False):
            tensors[name], strides[name] = pending[position], _strides(labels, op.lengths)
        tensors["y"] = target if is_last else build.scratch(sum_dtype(pending[0]), op.size(step.result))
        strides["y"] = _strides(step.result, op.lengths)

        scale, weight = op.scale if is_last else 1.0, 0.0
        if is_last and op.addend and op.addend.weight:
            weight = op.addend.weight
            tensors["c"] = build.input(op.addend.position)
            strides["c"] = _strides(_addend_labels(op, op.addend.shape), op.lengths)
        batch, rows, columns, inner = (_spans(labels, op.lengths, strides) for labels in step.groups())
        multiply(build, Product(tensors, batch, rows, columns, inner, scale, weight))
        untouched = [storage for position, storage in enumerate(pending) if position not in step.taken]
        pending = [*untouched, tensors["y"]]


def _move(op: Einsum, build: Builder) -> None:
    """A transpose or a diagonal."""
    strides = _strides(op.operands[0], op.lengths)
    source = Operand(build.input(), tuple(strides[label] for label in op.result))
    strided_copy(build, source, build.output(), tuple(op.lengths[label] for label in op.result))


def _addend_labels(op: Contraction, shape: Shape) -> list[str]:
    """The result's labels along which an addend of this shape is not broadcast. Axes of length 1 have no label."""
    full_shape = op.outputs[0].shape
    lengths = [own for own, full in zip(with_rank(shape, len(full_shape)), full_shape, strict=True) if full != 1]
    return [label for label, length in zip(op.result, lengths, strict=True) if length != 1]


def _strides(labels: Sequence[str], lengths: Mapping[str, int]) -> Counter[str]:
    """The stride of each label in a dense tensor. A repeated label walks the diagonal, and a missing one has 0."""
    strides = Counter[str]()
    for axis, label in enumerate(labels):
        strides[label] += math.prod(lengths[each] for each in labels[axis + 1 :])
    return strides


def _spans(labels: Labels, lengths: Mapping[str, int], strides: Mapping[str, Counter[str]]) -> list[Span]:
    return [Span(lengths[label], {name: each[label] for name, each in strides.items()}) for label in labels]
