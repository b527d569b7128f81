"""Softmax, LogSoftmax and Hardmax."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero, relative
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, spread_over, whole_chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import FORMULA_BREAKS_DOWN, NAN_IGNORED, Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.judging.twins import Counting, Twins, counting_twins
from opverify.oracle.ops import NEGATIVE_AXES_SINCE
from opverify.oracle.ops.reductions.folds.exponentials import Exponentials
from opverify.oracle.ops.reductions.folds.groups import AlongAxes, combined
from opverify.oracle.ops.reductions.folds.ranking import as_compared, best_position, has_nan
from opverify.types.case import Case
from opverify.types.dtypes import Array, float_info
from opverify.types.tensor import TensorType

MASKED_ROW_IS_ZERO = Reading("masked_row_is_zero", "Softmax of a row that is all minus infinity is 0, not NaN")
_ONE_AXIS_SINCE = 13
"""Before this opset, the input is flattened to a matrix at the axis."""
_LONG_COLUMN = 256
"""A chunk that holds whole columns longer than this is too narrow to read quickly."""


class Softmax(Operator, ops=["Softmax", "LogSoftmax"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input(0)
        rank = len(self.x.shape)
        (axis,) = node.axes("axis", [node.attributes["axis"]], rank)
        self.axes = [axis] if node.version >= _ONE_AXIS_SINCE else list(range(axis, rank))
        self.outputs = [node.output(self.x.dtype, self.x.shape)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, rank = generator.opset(), generator.rank(1)
        return generator.case(
            [generator.tensor(generator.dtype(), generator.shape(rank))],
            axis=generator.axis(rank, negative=version >= NEGATIVE_AXES_SINCE),
        )

    def logits(self, rows: Chunk) -> list[Array]:
        """The softmax is taken of the sum of these, within a chunk that holds all of `axes`."""
        return [self.x.numpy()[rows]]

    def listed(self, rows: Array, take: Callable[[Array], Array]) -> Array:
        """The logits of the rows with these numbers. `take` gives those rows of an array of x's shape, in float64."""
        return take(self.x.numpy())

    def answers(self) -> list[Answer]:
        shape, uncut = self.x.shape, tuple(self.axes)
        if uncut[-1] < len(shape) - 1 and shape[uncut[-1]] > _LONG_COLUMN:
            return [self._answer(self.logits(whole_chunk(shape)), self.outputs[0])]
        return [Answer.in_pieces(self.outputs[0], lambda rows, output: self._answer(self.logits(rows), output), uncut)]

    def twins(self) -> Twins | None:
        kind = Counting.LOG_OF_EXPONENTIALS if self.node.op == "LogSoftmax" else Counting.SOFTMAX
        no_bias = dict.fromkeys(range(1, len(self.node.inputs)), 0)
        return counting_twins(self.node, self.x.shape, self.axes, kind, no_bias)

    @np.errstate(all="ignore")
    def _answer(self, logits: list[Array], output: TensorType) -> Answer:
        node, is_log = self.node, self.node.op == "LogSoftmax"
        groups = combined(np.add, logits, self.axes)
        sums = Exponentials(groups, Precision.of(node, self.x.dtype))
        # Infinity minus infinity makes the whole row NaN.
        total = replace(sums.total, value=np.where(np.isfinite(sums.peak), sums.total.value, np.nan))
        formula = (_log_probabilities if is_log else _probabilities)(groups, sums, total)

        # ONNX's formula does not subtract the peak, so it gives whatever stands beside an infinity a probability of 0.
        is_outweighed, is_masked = sums.peak == np.inf, sums.peak == -np.inf
        allows_zeros = not is_log and output.size > 0 and is_masked.any() and node.reads(MASKED_ROW_IS_ZERO)
        zero_probability = -np.inf if is_log else 0

        def block(chunk: Chunk, bounded: bool) -> Block:
            result = formula(chunk, bounded)
            if not (allows_zeros or is_outweighed.any()):
                return result
            may_be_zero = spread_over(is_outweighed, chunk) & (groups.elements(chunk) != np.inf)
            may_be_zero |= spread_over(is_masked, chunk) & allows_zeros
            return result.also_accepting(lambda actual: may_be_zero & (actual == zero_probability))

        return Answer(output, block)


def _probabilities(groups: AlongAxes, sums: Exponentials, total: Estimate) -> Callable[[Chunk, bool], Block]:
    precision = total.precision
    # An exp commonly flushes its result, or stops at the smallest normal number.
    floor = float(float_info("float64" if precision.dtype == "float64" else "float32").smallest_normal)

    def block(chunk: Chunk, bounded: bool) -> Block:
        terms = sums.terms(chunk, precision.tracking(bounded), floor)
        row_size = spread_over(sums.norm, chunk) / spread_over(total.value, chunk) / math.sqrt(groups.count)
        return (terms / total.over(chunk, bounded)).block(groups.dtype, size=row_size)

    return block


def _log_probabilities(groups: AlongAxes, sums: Exponentials, total: Estimate) -> Callable[[Chunk, bool], Block]:
    precision = total.precision
    shift = Estimate(precision, sums.shift)
    # x - (peak + logarithm) is as usual as (x - peak) - logarithm, and rounds at the size of the peak.
    logarithm = functions.log(total).off_by(lambda: finite_or_zero(relative(sums.shift, precision.ulp)))

    def block(chunk: Chunk, bounded: bool) -> Block:
        lowered = Estimate.read(precision.tracking(bounded), groups.elements(chunk)) - shift.over(chunk, bounded)
        y = lowered - logarithm.over(chunk, bounded)
        # The logarithm of a probability, as ONNX writes it, is minus infinity where that has underflowed.
        y = y.overflowing_at(lambda: y.value < math.log(precision.underflow / precision.ulp), FORMULA_BREAKS_DOWN)
        return y.block(groups.dtype, size=1.0)

    return block


class Hardmax(Softmax, ops=["Hardmax"]):
    def twins(self) -> None:
        return None

    def answers(self) -> list[Answer]:
        x, output = self.x.numpy(), self.outputs[0]
        if not x.size:
            return [Answer.whole(output, x)]
        rows = x.reshape(math.prod(x.shape[: self.axes[0]]), -1, math.prod(x.shape[self.axes[-1] + 1 :]))
        compared = as_compared(self.node, rows)
        best = best_position(compared, 1, largest=True)
        if has_nan(np.take_along_axis(compared, best, 1)) and self.node.reads(NAN_IGNORED):
            best = best_position(compared, 1, largest=True, skips_nan=True)
        marks = np.zeros(rows.shape, x.dtype)
        np.put_along_axis(marks, best, values=1, axis=1)
        return [Answer.whole(output, marks)]
