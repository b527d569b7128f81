"""Operators whose every output element depends on one element of each operand."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, relative
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.broadcast import common_shape, draw_operand, draw_shapes, with_rank
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import FLOAT32_ARITHMETIC, FLUSH_SUBNORMALS, LOST_INTERMEDIATE, NAN_IGNORED, Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.case import Case
from opverify.types.dtypes import Array, float_info, is_float, round_floats
from opverify.types.tensor import Tensor

UNDEFINED_RESULT = Reading(
    "undefined_result", "any value will do where ONNX defines none, as for an integer divided by zero or out of range"
)
LIMIT_AT_INFINITY = Reading(
    "limit_at_infinity", "an infinite input gives the function's limit, not the NaN that its formula gives"
)
Bound = Callable[[], Array | float]


class Elementwise(Operator):
    since = 7
    nan_may_act_as: tuple[float, ...] = ()
    """What a NaN operand amounts to in an implementation whose max and min skip NaN."""
    has_limits = False
    """Whether the formula gives NaN at an infinity where the function has a limit."""
    breakdown = LOST_INTERMEDIATE
    """The reading under which a step of the formula may overflow."""
    rounds = True
    """False for one that only picks or compares floats, which then need no float64."""

    def __init__(self, node: Node, dtype: str | None = None, operands: Sequence[Tensor] | None = None) -> None:
        """By default every input is an operand, and the output has the first one's dtype."""
        super().__init__(node)
        self.operands = list(operands or map(node.input, range(len(node.inputs))))
        self.shapes = [each.shape for each in self.operands]
        """Of the operands, as they broadcast."""
        self.dtype = dtype or self.operands[0].dtype
        self.outputs = [node.output(self.dtype, common_shape(node, self.shapes))]

    @abstractmethod
    def compute(self, operands: list[Array], bounded: bool) -> Block:
        """The operands have rank 1 or more and broadcast together; the result need only broadcast likewise."""

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        return generator.case(draw_operands(generator, 1))

    @cached_property
    def precision(self) -> Precision:
        return Precision.of(self.node, self.dtype).breaking_down_under(self.breakdown)

    def estimates(self, operands: list[Array], bounded: bool) -> list[Estimate]:
        """They count as exact, since `compute` is called again with them as each reading would read them."""
        return [Estimate(self.precision.tracking(bounded), x) for x in operands]

    def inexact(self, values: Array, bounded: bool, bound: Bound | None = None) -> Block:
        """The default bound is that of one operation, which WGSL may round either way. Storing it is half of that."""
        if not bounded or not is_float(self.dtype):
            return Block(values)
        error = bound() if bound else relative(values, self.precision.roundoff)
        return Block(values, np.asarray(error + 2 * self.precision.underflow))

    def undefined_at(self, block: Block, undefined: Array) -> Block:
        if undefined.any() and self.node.reads(UNDEFINED_RESULT):
            block.also_right = lambda actual: undefined
        return block

    def part(self, position: int, chunk: Chunk) -> Array:
        """What the outputs in `chunk` read of an operand."""
        shape = with_rank(self.shapes[position], len(chunk))
        cuts = tuple(slice(None) if length == 1 else cut for length, cut in zip(shape, chunk, strict=True))
        return self.operands[position].numpy().reshape(shape)[cuts]

    def answers(self) -> list[Answer]:
        for operand in self.operands:
            operand.numpy()  # A generator runs here, once, and not in each thread.
        return [Answer(self.outputs[0], self._block)]

    def _parts(self, chunk: Chunk) -> list[Array]:
        return [self.part(position, chunk or (slice(0, 1),)) for position in range(len(self.operands))]

    def _widened(self, parts: list[Array]) -> list[Array]:
        return [
            x.astype(np.float64 if self.rounds or x.itemsize == 8 else np.float32, copy=False)
            if is_float(operand.dtype)
            else x
            for x, operand in zip(parts, self.operands, strict=True)
        ]

    def _block(self, chunk: Chunk, bounded: bool) -> Block:
        shape, operands = chunk_shape(chunk), self._widened(self._parts(chunk))
        block = _fitted(self.compute(operands, bounded), shape)
        if others := [_fitted(self.compute(each, True), shape) for each in self._read_otherwise(operands)]:
            tests = [partial(self._accepts, block.values, other) for other in others] + list(
                filter(None, [block.also_right])
            )
            block.also_right = lambda actual: np.any([test(actual) for test in tests], axis=0)
        return block

    def _read_otherwise(self, operands: list[Array]) -> Iterator[list[Array]]:
        """The operands as an implementation may take them, under each reading that holds."""
        node, dtypes = self.node, [each.dtype for each in self.operands]

        def changed(change: Callable[[Array, str], Array]) -> list[Array]:
            return [change(x, dtype) if is_float(dtype) else x for x, dtype in zip(operands, dtypes, strict=True)]

        if not any(map(is_float, dtypes)):
            return
        if node.reads(FLUSH_SUBNORMALS):
            yield changed(lambda x, dtype: np.where(np.abs(x) < float(float_info(dtype).smallest_normal), x * 0, x))
        if self.rounds and "float64" in dtypes and node.reads(FLOAT32_ARITHMETIC):
            yield changed(lambda x, dtype: x.astype(np.float32).astype(np.float64))
        if self.has_limits and node.reads(LIMIT_AT_INFINITY):
            yield changed(lambda x, dtype: np.where(np.isinf(x), np.copysign(1e100, x), x))
        if self.nan_may_act_as and node.reads(NAN_IGNORED):
            for value in self.nan_may_act_as:
                yield changed(partial(_without_nan, value))

    def _accepts(self, usual: Array, other: Block, actual: Array) -> Array:
        """Marks the elements that a reading has changed from `usual`, and that `other` allows."""
        low, high = other.span or (other.values, other.values)
        if is_float(self.dtype):
            bound = 0 if other.bound is None else np.nan_to_num(other.bound, posinf=0)
            low, high = (round_floats(np.asarray(end), self.dtype) for end in (low - bound, high + bound))
        is_inside = ((actual >= low) & (actual <= high)) | (np.isnan(actual) & np.isnan(other.values))
        return np.asarray(is_inside & (other.values != usual))


def draw_operands(generator: CaseGenerator, count: int, broadcasts: bool = True) -> list[Tensor]:
    dtype = generator.dtype()
    return [draw_operand(generator, dtype, shape) for shape in draw_shapes(generator, count, broadcasts)]


def _without_nan(value: float, x: Array, dtype: str) -> Array:
    return np.where(np.isnan(x), value, x)


def _fitted(block: Block, shape: tuple[int, ...]) -> Block:
    def fit(array: Array) -> Array:
        return array if array.shape == shape else np.broadcast_to(array, shape or (1,)).reshape(shape)

    marks = block.also_right
    return Block(
        fit(block.values),
        None if block.bound is None else fit(block.bound),
        None if block.span is None else (fit(block.span[0]), fit(block.span[1])),
        also_right=None if marks is None else lambda actual: fit(marks(np.atleast_1d(actual))),
        size=fit(block.size) if isinstance(block.size, np.ndarray) else block.size,
    )
