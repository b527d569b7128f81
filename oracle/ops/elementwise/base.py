"""Operators whose every output element depends on one element of each operand."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import Estimate, relative
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, chunk_shape, spread_over
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.broadcast import common_shape, draw_operand, draw_shapes, with_rank
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import FLOAT32_ARITHMETIC, FLUSH_SUBNORMALS, LOST_INTERMEDIATE, NAN_IGNORED, Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.case import Case
from opverify.types.dtypes import SMALL_FLOATS, STANDARD_DTYPES, Array, float_info, is_float, round_floats, widened
from opverify.types.tensor import Tensor

UNDEFINED_RESULT = Reading(
    "undefined_result", "any value will do where ONNX defines none, as for an integer divided by zero or out of range"
)
LIMIT_AT_INFINITY = Reading(
    "limit_at_infinity", "an infinite input gives the function's limit, not the NaN that its formula gives"
)
Bound = Callable[[], Array | float]
_NEARLY_INFINITE = 1e100
"""Large enough for every function to have reached its limit, and small enough for its cube to be finite."""


class Elementwise(Operator):
    since = 7
    nan_may_act_as: tuple[float, ...] = ()
    """What a NaN operand amounts to in an implementation whose max and min skip NaN."""
    has_limits = False
    """Whether the formula gives NaN at an infinity where the function has a limit."""
    breakdown = LOST_INTERMEDIATE
    """The reading under which a step of the formula may overflow."""
    rounds = True
    """False if the operator only picks or compares floats, so that they need not be widened to float64."""

    def __init__(self, node: Node, dtype: str | None = None, operands: Sequence[Tensor] | None = None) -> None:
        """By default every input is an operand, and the output has the first one's dtype."""
        super().__init__(node)
        self.operands = list(operands or map(node.input, range(len(node.inputs))))
        self.shapes = [each.shape for each in self.operands]
        """The shapes with which the operands broadcast."""
        self.dtype = dtype or self.operands[0].dtype
        self.outputs = [node.output(self.dtype, common_shape(node, self.shapes))]

    @abstractmethod
    def compute(self, operands: list[Array], bounded: bool) -> Block:
        """The answer for one chunk of the operands, with floats already widened.

        The operands have rank 1 or more and broadcast together. The result need only broadcast to their shape.
        """

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        return generator.case(draw_operands(generator, 1))

    @cached_property
    def precision(self) -> Precision:
        return Precision.of(self.node, self.dtype).breaking_down_under(self.breakdown)

    def estimates(self, operands: list[Array], bounded: bool) -> list[Estimate]:
        """The operands as exact values. A reading that changes an operand gets a call to `compute` of its own."""
        return [Estimate(self.precision.tracking(bounded), x) for x in operands]

    def inexact(self, values: Array, bounded: bool, bound: Bound | None = None) -> Block:
        """A block for `values` that are rounded.

        By default the error is that of one operation, which WGSL may round either way: half an ulp here, and the
        other half when the result is stored.
        """
        if not bounded or not is_float(self.dtype):
            return Block(values)
        error = bound() if bound else relative(values, self.precision.roundoff)
        return Block(values, np.asarray(error + 2 * self.precision.underflow))

    def undefined_at(self, block: Block, undefined: Array) -> Block:
        """Under UNDEFINED_RESULT, lets `block` accept anything at the `undefined` elements."""
        if undefined.any() and self.node.reads(UNDEFINED_RESULT):
            return block.also_accepting(lambda actual: undefined)
        return block

    def part(self, position: int, chunk: Chunk) -> Array:
        """What the outputs in `chunk` read of an operand."""
        shape = with_rank(self.shapes[position], len(chunk))
        return spread_over(self.operands[position].numpy().reshape(shape), chunk)

    def answers(self) -> list[Answer]:
        for operand in self.operands:
            operand.numpy()  # Generated data is made here, once, and not in each thread.
        return [Answer(self.outputs[0], self._block)]

    def _widened_part(self, position: int, chunk: Chunk) -> Array:
        x = self.part(position, chunk or (slice(0, 1),))  # A scalar output is computed with rank 1.
        if not is_float(self.operands[position].dtype):
            return widened(x)
        needs_float64 = self.rounds or x.dtype == np.float64
        return x.astype(np.float64 if needs_float64 else np.float32, copy=False)

    def _block(self, chunk: Chunk, bounded: bool) -> Block:
        shape = chunk_shape(chunk)
        operands = [self._widened_part(position, chunk) for position in range(len(self.operands))]
        block = _broadcast_block(self.compute(operands, bounded), shape)
        for reread in self._read_otherwise(operands):
            other = _broadcast_block(self.compute(reread, True), shape)
            block = block.also_accepting(partial(self._accepts, block.values, other))
        return block

    def _read_otherwise(self, operands: list[Array]) -> Iterator[list[Array]]:
        """The operands as an implementation may take them, under each reading that holds."""
        node, dtypes = self.node, [each.dtype for each in self.operands]

        def changed(change: Callable[[Array, str], Array]) -> list[Array]:
            return [change(x, dtype) if is_float(dtype) else x for x, dtype in zip(operands, dtypes, strict=True)]

        if not any(map(is_float, dtypes)):
            return
        if node.reads(FLUSH_SUBNORMALS):
            yield changed(_flushed)
        if self.rounds and "float64" in dtypes and node.reads(FLOAT32_ARITHMETIC):
            yield changed(lambda x, dtype: x.astype(np.float32).astype(np.float64))
        if self.has_limits and node.reads(LIMIT_AT_INFINITY):
            yield changed(lambda x, dtype: np.where(np.isinf(x), np.copysign(_NEARLY_INFINITE, x), x))
        if self.nan_may_act_as and node.reads(NAN_IGNORED):
            for value in self.nan_may_act_as:
                yield changed(partial(_without_nan, value))

    def _accepts(self, usual: Array, other: Block, actual: Array) -> Array:
        """Marks the elements that a reading has changed from `usual`, and that `other` allows."""
        low, high = other.span or (other.values, other.values)
        if is_float(self.dtype):
            bound = 0 if other.bound is None else np.nan_to_num(other.bound, posinf=0)
            low, high = (round_floats(np.asarray(end), self.dtype) for end in (low - bound, high + bound))
        actual, values, low, high = map(widened, (actual, other.values, low, high))
        is_inside = ((actual >= low) & (actual <= high)) | (np.isnan(actual) & np.isnan(values))
        return np.asarray(is_inside & (values != widened(usual)))


def draw_operands(
    generator: CaseGenerator, count: int, broadcasts: bool = True, among: Collection[str] = STANDARD_DTYPES
) -> list[Tensor]:
    dtype = generator.dtype(among=among)
    return [draw_operand(generator, dtype, shape) for shape in draw_shapes(generator, count, broadcasts)]


def _flushed(x: Array, dtype: str) -> Array:
    """Subnormal numbers become zeros of the same sign. The small floats are decoded into float32 first."""
    held_in = "float32" if dtype in SMALL_FLOATS else dtype
    return np.where(np.abs(x) < float(float_info(held_in).smallest_normal), x * 0, x)


def _without_nan(value: float, x: Array, dtype: str) -> Array:
    return np.where(np.isnan(x), value, x)


def _broadcast_block(block: Block, shape: tuple[int, ...]) -> Block:
    """Gives every array in `block` the chunk's `shape`."""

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
