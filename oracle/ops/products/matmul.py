"""MatMul and Gemm."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from opverify.oracle.core.broadcast import with_rank
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.products.contraction.labelled_axes import Contraction, leading_labels
from opverify.oracle.ops.products.contraction.sum_of_products import Addend
from opverify.types.case import Case
from opverify.types.dtypes import is_float

Axis = TypeVar("Axis")

# Rows, terms and columns: around the edges of tiles, with long sums, and past old lavapipe's loop cap.
_EXTENTS = {
    "medium": ((32, 16, 32), (63, 31, 127), (127, 7, 255), (1, 1023, 63), (63, 255, 1), (3, 4095, 3), (15, 511, 63)),
    "large": ((255, 255, 255), (2047, 3, 2047), (1, 65535, 31), (15, 70000, 15), (1, 4 << 20, 1), (70000, 15, 31)),
}
# At model size, the lowest and highest value of all three extents. The last two take seconds on a software device.
_BLOCK, _PAST_512, _PAST_1024 = (64, 320), (513, 576), (1025, 1040)
# A hunt goes through these in order, so the slow ones are rare. None stands for a few rows and columns with a long sum.
_MODEL_TURNS = [None, None, _BLOCK] * 24
_MODEL_TURNS[1] = _MODEL_TURNS[25] = _PAST_512
_MODEL_TURNS[49] = _PAST_1024
_LONG_SUM_ELEMENTS = 1 << 18
_MOST_STACKED_PRODUCTS = 1 << 20
_OPTIONAL_ADDEND_SINCE = 11
_STACKED_GEMM_SINCE = 29


def draw_extents(generator: CaseGenerator) -> list[int]:
    """The rows, terms and columns of a matrix product."""
    if generator.size == "small":
        return list(generator.shape(3))
    if generator.size == "model":
        extents = _draw_model_extents(generator)
    else:
        usual = generator.pick(_EXTENTS[generator.size])
        extents = [_draw_just_past(generator, length) for length in usual]
    return [generator.length(length) for length in extents]


def _draw_just_past(generator: CaseGenerator, length: int) -> int:
    """A length of 1 stays 1, so that a vector stays a vector."""
    extra = generator.pick([1, 0, 2, 5])
    return length + extra if length > 1 else length


def _draw_model_extents(generator: CaseGenerator) -> list[int]:
    if limits := generator.in_turn(_MODEL_TURNS):
        generator.prefers_noise = limits != _BLOCK
        return [generator.model_length(*limits) for _ in range(3)]
    terms = generator.model_length()
    most = max(_LONG_SUM_ELEMENTS // terms, 3)
    rows = min(generator.pick([1, 1, 2, 3, 4, 8, 17]), most)
    columns = min(generator.pick([1, 2, 4, 5, 8, 16, 33, 64]), most)
    return [rows, terms, columns]


def draw_stack_length(generator: CaseGenerator, extents: Iterable[int]) -> int:
    """How many such products lie along one axis of a stack."""
    is_costly = generator.size == "large" or (generator.size == "model" and math.prod(extents) > _MOST_STACKED_PRODUCTS)
    return 1 if is_costly else generator.pick([2, 1] if generator.size == "model" else [2, 1, 3])


def draw_matmul_shapes(generator: CaseGenerator) -> tuple[int, list[list[int]]]:
    """The length of the sums, and the shapes of two operands that numpy's matmul takes."""
    rows, terms, columns = draw_extents(generator)
    rank = generator.rank(2, {"small": 8, "large": 2}.get(generator.size, 4))
    batch = [draw_stack_length(generator, (rows, terms, columns)) for _ in range(rank - 2)]
    shapes = []
    for matrix in ([rows, terms], [terms, columns]):
        own = batch[generator.integer(0, len(batch)) :] if generator.flag("fewer_axes", one_in=3) else batch
        stack = [1 if generator.flag(one_in=4) else length for length in own] + matrix
        shapes.append([terms] if not generator.prefers_noise and generator.flag("vector", one_in=8) else stack)
    return terms, shapes


def finite_attribute(node: Node, name: str) -> float:
    if not math.isfinite(value := node.attributes[name]):
        node.refuse(name, f"must be finite, not {value}")
    return float(value)


@dataclass(frozen=True)
class Storing:
    """The order in which the axes of a stack of matrices are stored."""

    is_transposed: bool = False
    has_stack_inside: bool = False
    """The stack's axes lie between the two of the matrix."""

    def stored(self, axes: Sequence[Axis]) -> tuple[Axis, ...]:
        """Puts the stack's axes, the rows and the columns in this order. A vector stays as it is."""
        if len(axes) < 2:
            return tuple(axes)
        *stack, first, second = axes
        if self.is_transposed:
            first, second = second, first
        return (first, *stack, second) if self.has_stack_inside else (*stack, first, second)


class MatrixProduct(Contraction):
    """Of two factors, with the shapes of numpy's matmul."""

    def __init__(self, node: Node, storing: Sequence[Storing] = (Storing(), Storing())) -> None:
        super().__init__(node)
        a, b = map(node.input, self.factor_positions)
        for position in self.factor_positions:
            if not node.input(position).shape:
                node.refuse(position, "must have rank 1 or more")
        # A vector has only the summed axis, k.
        rows = ("m",) if len(a.shape) > 1 else ()
        columns = ("n",) if len(b.shape) > 1 else ()
        a_stack, b_stack = leading_labels(len(a.shape) - 2), leading_labels(len(b.shape) - 2)
        left, right = storing[0].stored((*a_stack, *rows, "k")), storing[1].stored((*b_stack, "k", *columns))
        if (a_terms := a.shape[left.index("k")]) != (b_terms := b.shape[right.index("k")]):
            node.refuse(self.factor_positions[1], f"{b} has {b_terms} rows, and {a} has {a_terms} columns")
        self.describe([a, b], [left, right], (*max(a_stack, b_stack, key=len), *rows, *columns))


class MatMul(MatrixProduct, ops=["MatMul"]):
    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, (terms, shapes) = generator.dtype(), draw_matmul_shapes(generator)
        return generator.case([generator.tensor(dtype, shapes[0]), generator.tensor(dtype, shapes[1], terms=terms)])


class Gemm(Contraction, ops=["Gemm"]):
    since = 7

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        a, b, c = node.input("A"), node.input("B"), node.optional("C")
        if len(a.shape) != 2 and (node.version < _STACKED_GEMM_SINCE or not a.shape):
            node.refuse("A", f"must have rank 2, or 1 or more from opset 29 on, not shape {list(a.shape)}")
        if len(b.shape) != 2:
            node.refuse("B", f"must have rank 2, not shape {list(b.shape)}")
        rows = leading_labels(len(a.shape) - 1)
        left = (*rows[:-1], "k", *rows[-1:]) if node.attributes["transA"] else (*rows, "k")
        right = ("n", "k") if node.attributes["transB"] else ("k", "n")
        node.choices |= {"transA": (0, 1), "transB": (0, 1)}
        if (terms := a.shape[left.index("k")]) != b.shape[right.index("k")]:
            node.refuse("B", f"axis {right.index('k')} of {b} must be {terms} long, like the summed axis of {a}")
        self.describe([a, b], [left, right], (*rows, "n"))
        self.scale, weight = finite_attribute(node, "alpha"), finite_attribute(node, "beta")
        if c is not None:
            shape, full = with_rank(c.shape, len(a.shape)), self.outputs[0].shape
            if len(shape) > len(full) or any(n not in (1, wanted) for n, wanted in zip(shape, full, strict=True)):
                node.refuse("C", f"{c} does not broadcast to {list(full)}")
            self.addend = Addend(2, shape, weight)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset()
        dtype, (rows, terms, columns) = generator.dtype(), draw_extents(generator)
        transposes_a, transposes_b = generator.flag("transA", one_in=3), generator.flag("transB")
        a = [terms, rows] if transposes_a else [rows, terms]
        b = [columns, terms] if transposes_b else [terms, columns]
        is_stacked = version >= _STACKED_GEMM_SINCE and generator.flag("stack", one_in=4)
        stack = [draw_stack_length(generator, (rows, terms, columns))] if is_stacked else []
        inputs = [generator.tensor(dtype, stack + a), generator.tensor(dtype, b, terms=terms)]
        needs_addend = generator.op == "Gemm" and version < _OPTIONAL_ADDEND_SINCE
        if needs_addend or not generator.flag("no_addend", one_in=4):
            addend_shape = generator.pick([[columns], [rows, columns], [rows, 1], [1, columns], [1], []])
            inputs.append(generator.tensor(dtype, addend_shape))
        weights = [None, None, 2.0, 0.0]
        if is_float(dtype):
            weights += [0.5, -0.35]
        alpha, beta = generator.pick([each for each in weights if each != 0]), generator.pick(weights)
        return generator.case(
            inputs, alpha=alpha, beta=beta, transA=1 if transposes_a else None, transB=1 if transposes_b else None
        )
