"""Checks one output, and takes a second look if it misses by no more than roundings that lean one way could lose."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from opverify.oracle.bounds.rounding import Rounding, SecondLook
from opverify.oracle.compute.chunks import Chunk, split, within
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import FLOAT16_ARITHMETIC
from opverify.oracle.judging.compare import Comparison, Tolerance
from opverify.types.dtypes import Array, float_info, is_float
from opverify.types.verdict import Diff, Element

# Errors vary around their trend with the order of the terms, and a trend is uncertain where there are few elements.
_TREND_MARGIN, _STANDARD_ERRORS = 3, 4
_LEAST_COSINE = 0.25


class OutputCheck:
    def __init__(self, operator: Operator, position: int, answer: Answer, actual: Array, tolerance: Tolerance | None):
        self._operator, self._position, self._tolerance = operator, position, tolerance
        self.answer, self.actual = answer, actual

    @property
    def diff(self) -> Diff:
        return self._settled[1]

    @property
    def comparison(self) -> Comparison:
        """The one that `diff` comes from."""
        return self._settled[0]

    def matches(self, suspect: Sequence[int] = ()) -> bool:
        """Stops soon after a certain mismatch. The element at `suspect`, if there is one, is looked at first."""
        miss = self._compared(self.answer).first_miss(suspect)
        return miss is None or (self._could_lean(miss) and not self.diff.mismatches)

    def _compared(self, answer: Answer) -> Comparison:
        return Comparison(self._operator.node, answer, self.actual, self._tolerance)

    @cached_property
    def _settled(self) -> tuple[Comparison, Diff]:
        first = self._compared(self.answer)
        diff = first.diff()
        if diff.mismatches and self._could_lean(diff.worst[0]):
            for rounding in Rounding:
                second = self._looked_at_again(rounding, [each for each in diff.worst if each.used > 1])
                share = 1.0 if rounding is Rounding.NEAREST else self._evidence(rounding, second)
                comparison = self._compared(_widened(self.answer, second, share))
                if comparison.first_miss(diff.worst[0].index) is None:
                    return comparison, comparison.diff()
        return first, diff

    def _could_lean(self, miss: Element) -> bool:
        """Whether the widest second look allows this one element."""
        # A sum that leans loses less than the bound for scattered roundings times its length.
        if self._tolerance is not None or not miss.used <= max(self._operator.node.sum_lengths, default=0):
            return False
        if FLOAT16_ARITHMETIC in self._operator.node.readings and not self._resembles_answer():
            return False
        widest = _widened(self.answer, self._looked_at_again(Rounding.ONE_WAY, [miss]), 1.0)
        return self._compared(widest).miss_at(miss.index) is None

    def _resembles_answer(self) -> bool:
        """A 16-bit sum can stall, and the bound for that is wide enough for garbage. Yet a stall only rescales."""
        chunk = next(split(self.actual.shape, uncut=self.answer.uncut))
        with np.errstate(all="ignore"):
            block, actual = self.answer.block(chunk, True), within(self.actual, chunk).astype(np.float64)
            # Results that cancel say nothing about a direction.
            counts = np.isfinite(block.values + actual) & (
                np.abs(block.values) >= (0 if block.size is None else block.size)
            )
            exact, actual = block.values[counts].astype(np.float64), actual[counts]
        return not exact.any() or bool(exact @ actual > _LEAST_COSINE * np.linalg.norm(exact) * np.linalg.norm(actual))

    def _looked_at_again(self, rounding: Rounding, misses: list[Element]) -> Answer:
        look = SecondLook(rounding, tuple(tuple(each.index) for each in misses))
        return self._operator.redone(self._operator.node.looked_at_again(look)).answers()[self._position]

    def _evidence(self, rounding: Rounding, second: Answer) -> float:
        """The share of a directed rounding's allowance that the output as a whole lays claim to.

        A device rounds all of its sums in one way, so the errors follow the shift that the rounding predicts. Those
        of a fault mostly do not, and then the allowance shrinks to nothing.
        """
        dtype = self.answer.type.dtype
        if not is_float(dtype):
            return 1.0

        def moments(chunk: Chunk) -> Array:
            exact, shifted = self.answer.block(chunk, True), second.block(chunk, True)
            unit = _reach(exact, shifted) + float(float_info(dtype).eps) * np.abs(exact.values)
            predicted, seen = (shifted.values - exact.values) / unit, (within(self.actual, chunk) - exact.values) / unit
            counts = np.isfinite(predicted + seen) & (predicted != 0)
            predicted, seen = predicted[counts], seen[counts]
            return np.array([predicted.size, predicted @ predicted, predicted @ seen, seen @ seen])

        count, predicted_squares, agreement, seen_squares = sum(self.answer.each_chunk(moments, True), np.zeros(4))
        if not predicted_squares > 0:
            return 0.0
        trend = agreement / predicted_squares
        standard_error = math.sqrt(seen_squares / predicted_squares / count)
        # One way is up or down; toward zero has only one sign.
        claimed = abs(trend) if rounding is Rounding.ONE_WAY else max(trend, 0)
        return float(min(_TREND_MARGIN * claimed + _STANDARD_ERRORS * standard_error, 1))


def _reach(exact: Block, shifted: Block) -> Array:
    """How far from the exact values the interval of a second look extends."""
    return np.asarray(np.abs(shifted.values - exact.values) + (0 if shifted.bound is None else shifted.bound))


def _widened(answer: Answer, second: Answer, share: float) -> Answer:
    """`answer` with a `share` of what a second look adds to its bounds."""

    def block(chunk: Chunk, bounded: bool) -> Block:
        exact, shifted = answer.block(chunk, bounded), second.block(chunk, bounded)
        widened = replace(exact, also_right=shifted.also_right or exact.also_right)
        if exact.span is not None and shifted.span is not None:
            widened.span = np.minimum(exact.span[0], shifted.span[0]), np.maximum(exact.span[1], shifted.span[1])
        elif exact.bound is not None:
            added = np.nan_to_num(_reach(exact, shifted) - exact.bound, posinf=0, neginf=0)
            widened.bound = np.asarray(exact.bound + share * np.maximum(added, 0))
        return widened

    return replace(answer, block=block, shares_work=answer.shares_work or second.shares_work)


def output_checks(operator: Operator, outputs: Sequence[Array], tolerance: Tolerance | None) -> list[OutputCheck]:
    """The outputs must have the operator's dtypes and shapes."""
    pairs = enumerate(zip(operator.answers(), outputs, strict=True))
    return [OutputCheck(operator, position, answer, actual, tolerance) for position, (answer, actual) in pairs]
