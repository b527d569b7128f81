"""Softmax, LogSoftmax and Hardmax."""

import math

import numpy as np

from opverify.case import Case
from opverify.dtypes import Array
from opverify.tensor import TensorType
from oracle.answer import Answer, Block
from oracle.boxes import Box
from oracle.dice import Dice
from oracle.folds.estimate import DIVISION, exp_roundings
from oracle.folds.exponentials import Exponentials
from oracle.folds.groups import AlongAxes, spread_over, widened
from oracle.folds.ranking import best_position, has_nan
from oracle.node import Node
from oracle.operator import Operator
from oracle.precision import Precision
from oracle.readings import NAN_IGNORED, Reading

MASKED_ROW_IS_ZERO = Reading("masked_row_is_zero", "Softmax of a row that is all minus infinity is 0, not NaN")
_LONG_COLUMN = 256
"""A box that holds whole columns longer than this is too narrow to read quickly."""


class Softmax(Operator, ops=["Softmax", "LogSoftmax"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("input")
        rank = len(self.x.shape)
        (axis,) = node.axes("axis", [node.attributes["axis"]], rank)
        # Before opset 13 the input is flattened to a matrix at the axis.
        self.axes = [axis] if node.version >= 13 else list(range(axis, rank))
        self.outputs = [node.output(self.x.dtype, self.x.shape)]

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        version, rank = dice.opset(), dice.rank(1)
        return dice.case([dice.tensor(dice.dtype(), dice.shape(rank))], axis=dice.axis(rank, negative=version >= 11))

    def answers(self) -> list[Answer]:
        x, uncut = self.x.numpy(), tuple(self.axes)
        if uncut[-1] < x.ndim - 1 and x.shape[uncut[-1]] > _LONG_COLUMN:
            return [self._answer(x, self.outputs[0])]
        return [Answer.in_pieces(self.outputs[0], lambda box, output: self._answer(x[box], output), uncut)]

    @np.errstate(all="ignore")
    def _answer(self, x: Array, output: TensorType) -> Answer:
        node = self.node
        precision = Precision.of(node, self.x.dtype)
        sums = Exponentials(node, AlongAxes(x, self.axes), precision)
        # Infinity minus infinity makes the whole row NaN.
        peak, total = (np.where(np.isfinite(sums.peak), each, np.nan) for each in (sums.peak, sums.total))
        logarithm, is_masked = sums.logarithm(), sums.peak == -np.inf
        allows_zeros = node.op == "Softmax" and x.size and is_masked.any() and node.reads(MASKED_ROW_IS_ZERO)
        share = sums.share + sums.read_error + (DIVISION + 1) * precision.roundoff
        # An exp commonly flushes its result, or stops at the smallest normal number.
        floor = precision.underflow + 2.0 ** (-126 if precision.largest < 1e39 else -1022)

        def softmax(box: Box, bounded: bool) -> Block:
            block = Block(sums.terms(box) / spread_over(total, box))
            if bounded:
                lowered = widened(x[box]) - spread_over(peak, box)
                own = precision.roundoff * exp_roundings(np.maximum(lowered, -800))
                block.bound = block.values * (own + spread_over(share, box)) + floor
            if allows_zeros:
                block.also_right = lambda actual: (actual == 0) & spread_over(is_masked, box)
            return block

        def log_softmax(box: Box, bounded: bool) -> Block:
            values = widened(x[box])
            values -= spread_over(peak, box)
            values -= spread_over(logarithm.value, box)
            return Block(
                values, 3 * precision.roundoff * np.abs(values) + spread_over(shared, box) if bounded else None
            )

        # x - (peak + logarithm) is as usual as (x - peak) - logarithm, and rounds at the size of the peak.
        shared = logarithm.error + sums.read_error + precision.roundoff * np.abs(peak)
        return Answer(output, softmax if node.op == "Softmax" else log_softmax)


class Hardmax(Softmax, ops=["Hardmax"]):
    def answers(self) -> list[Answer]:
        x, output = self.x.numpy(), self.outputs[0]
        if not x.size:
            return [Answer.whole(output, x)]
        rows = x.reshape(math.prod(x.shape[: self.axes[0]]), -1, math.prod(x.shape[self.axes[-1] + 1 :]))
        best = best_position(rows, 1, largest=True)
        if has_nan(np.take_along_axis(rows, best, 1)) and self.node.reads(NAN_IGNORED):
            best = best_position(rows, 1, largest=True, skips_nan=True)
        marks: Array = np.zeros(rows.shape, x.dtype)
        np.put_along_axis(marks, best, 1, 1)
        return [Answer.whole(output, marks)]
