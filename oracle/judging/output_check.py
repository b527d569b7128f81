"""Checks one output, with a second look at sums that miss their first bound.

The first bound assumes that roundings scatter. If they all lean one way, a correct sum loses more. The second look
replays the sums to see how much, and widens the bound by as much of that as the output shows signs of.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.rounding import Rounding, SecondLook
from opverify.oracle.compute.chunks import Chunk, within
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import FLOAT16_ARITHMETIC, FLUSH_SUBNORMALS
from opverify.oracle.judging.compare import Comparison, Tolerance
from opverify.oracle.judging.flushed_inputs import FlushedInputs
from opverify.types.dtypes import Array, float_info, is_float
from opverify.types.verdict import Diff, Element

_TREND_MARGIN = 3
"""Single errors may be this many times their trend, since they vary with the order of the terms."""
_STANDARD_ERRORS = 4
"""Allowed on top of the trend, which is uncertain where there are few elements."""
_TAIL_SHARE, _TAIL_MARGIN = 1e-4, 1.4
"""Scattered roundings have a tail, which a large output reaches. This share of it may use that many times its bound."""
_LEAST_COSINE = 0.25
"""Between an output and the exact one, as vectors, for the two to resemble each other."""
_FEWEST_FOR_NOISE = 16


class OutputCheck:
    def __init__(self, operator: Operator, position: int, answer: Answer, actual: Array, tolerance: Tolerance | None):
        self._operator = operator
        self._position = position
        self._tolerance = tolerance or Tolerance.of_output(operator.node.case, position)
        self.answer = answer
        self.actual = actual

    @property
    def diff(self) -> Diff:
        return self._outcome[1]

    @property
    def comparison(self) -> Comparison:
        """The one that `diff` comes from."""
        return self._outcome[0]

    def matches(self, suspect: Sequence[int] = ()) -> bool:
        """Stops soon after a certain mismatch. The element at `suspect`, if there is one, is looked at first."""
        miss = self._comparison_with(self.answer).first_miss(suspect)
        return miss is None or (self._could_lean(miss) and not self.diff.mismatches)

    def may_match(self, suspect: Sequence[int]) -> bool:
        """Goes by a sample, so only a no is certain."""
        miss = self._comparison_with(self.answer).sampled_miss(suspect)
        return miss is None or self._could_lean(miss)

    def _comparison_with(self, answer: Answer) -> Comparison:
        return Comparison(self._operator.node, answer, self.actual, self._tolerance)

    @cached_property
    def _outcome(self) -> tuple[Comparison, Diff]:
        """That of the first way of rounding that explains the whole output, or else that of the first bound."""
        first = self._comparison_with(self.answer)
        diff = first.diff()
        if diff.mismatches and self._could_lean(diff.worst[0]):
            misses = [each for each in diff.worst if each.used > 1]
            for rounding in Rounding:
                second = self._second_look(rounding, misses)
                share = 1.0 if rounding is Rounding.NEAREST else self._supported_share(rounding, second)
                comparison = self._comparison_with(_widened(self.answer, second, share))
                if explained := comparison.diff_if_right(diff.worst[0].index):
                    return comparison, explained
            # A second look holds memory, so the last one goes before the first is made again.
            del second, comparison
            if with_tail := self._allowing_a_tail(misses):
                return with_tail
        return first, diff

    def _allowing_a_tail(self, misses: list[Element]) -> tuple[Comparison, Diff] | None:
        """The outcome that explains the output, if only a very few sums miss their second bound, and narrowly."""
        most, second = self.actual.size * _TAIL_SHARE, self._second_look(Rounding.NEAREST, misses)
        wider = self._comparison_with(_widened(self.answer, second, 1.0, _TAIL_MARGIN))
        if most < 1 or (diff := wider.diff_if_right(misses[0].index)) is None:
            return None
        is_a_tail = self._comparison_with(_widened(self.answer, second, 1.0)).diff().mismatches <= most
        return (wider, diff) if is_a_tail else None

    def _could_lean(self, miss: Element) -> bool:
        """Whether the widest second look allows this one element."""
        if self._tolerance is not None:
            return False
        # Leaning costs a sum less than its first bound times its length, so a larger miss is not worth a replay.
        is_within_reach = miss.used <= max(self._operator.node.sum_lengths, default=0)
        if not is_within_reach:
            return False
        if FLOAT16_ARITHMETIC in self._operator.node.readings and not self._resembles_answer():
            return False
        widest = _widened(self.answer, self._second_look(Rounding.ONE_WAY, [miss]), 1.0, _TAIL_MARGIN)
        return self._comparison_with(widest).miss_at(miss.index) is None

    def _resembles_answer(self) -> bool:
        """Whether the output's first chunk points roughly the same way as the exact one.

        A 16-bit sum can stall, and the bound for that is wide enough for garbage. But a stall only scales the results.
        """
        exact, actual = self._telling_elements
        return not exact.any() or bool(exact @ actual > _LEAST_COSINE * np.linalg.norm(exact) * np.linalg.norm(actual))

    def is_noise(self) -> bool:
        """Whether the output is about as large as the exact one, or larger, and yet does not resemble it."""
        if not (self.actual.size and is_float(self.answer.type.dtype)) or self._resembles_answer():
            return False
        exact, actual = self._telling_elements
        return exact.size >= _FEWEST_FOR_NOISE and bool(np.linalg.norm(actual) > _LEAST_COSINE * np.linalg.norm(exact))

    @cached_property
    def _telling_elements(self) -> tuple[Array, Array]:
        """Of the first chunk: the exact ones, and the candidate's."""
        chunk = self.answer.first_chunk()
        with np.errstate(all="ignore"):
            block, actual = self.answer.block(chunk, True), within(self.actual, chunk).astype(np.float64)
            # Results that cancel say nothing about a direction.
            size = 0 if block.size is None else block.size
            is_uncancelled = np.abs(block.values) >= size
            if not is_uncancelled.any():
                # Attention's sizes are the hypotenuse of the result and its terms' norm, which no result reaches.
                is_uncancelled = math.sqrt(2) * np.abs(block.values) >= size
            is_telling = np.isfinite(block.values + actual) & is_uncancelled
            return block.values[is_telling].astype(np.float64), actual[is_telling]

    def _second_look(self, rounding: Rounding, misses: list[Element]) -> Answer:
        """The answer with its sums replayed. Under a directed rounding its values are shifted the way that leans."""
        look = SecondLook(rounding, tuple(tuple(each.index) for each in misses))
        return self._operator.redone(self._operator.node.looked_at_again(look)).answers()[self._position]

    def _supported_share(self, rounding: Rounding, second: Answer) -> float:
        """The share of a directed rounding's allowance that the output as a whole gives evidence for.

        A device rounds all of its sums in one way, so its errors follow the shift that the rounding predicts. Those
        of a fault mostly do not, and then the allowance shrinks to nothing.
        """
        dtype = self.answer.type.dtype
        if not is_float(dtype):
            return 1.0

        def moments(chunk: Chunk) -> Array:
            exact, shifted = self.answer.block(chunk, True), second.block(chunk, True)
            unit = _reach(exact, shifted) + float(float_info(dtype).eps) * np.abs(exact.values)
            predicted = (shifted.values - exact.values) / unit
            seen = (within(self.actual, chunk) - exact.values) / unit
            is_telling = np.isfinite(predicted + seen) & (predicted != 0)
            predicted, seen = (np.where(is_telling, each, 0).ravel() for each in (predicted, seen))
            # Not by BLAS, whose own threads would get in the way of the chunks'.
            products = (np.einsum("i,i", *pair) for pair in ((predicted, predicted), (predicted, seen), (seen, seen)))
            return np.array([np.count_nonzero(is_telling), *products])

        count, predicted_squares, agreement, seen_squares = sum(self.answer.each_chunk(moments, True), np.zeros(4))
        if not predicted_squares > 0:
            return 0.0
        # The least-squares factor from the predicted shifts to the errors seen.
        trend = agreement / predicted_squares
        standard_error = math.sqrt(seen_squares / predicted_squares / count)
        # One way is up or down; toward zero has only one sign.
        claimed = abs(trend) if rounding is Rounding.ONE_WAY else max(trend, 0)
        return float(min(_TREND_MARGIN * claimed + _STANDARD_ERRORS * standard_error, 1))


def _reach(exact: Block, shifted: Block) -> Array:
    """How far from the exact values the interval of a second look extends."""
    return np.asarray(np.abs(shifted.values - exact.values) + (0 if shifted.bound is None else shifted.bound))


def _widened(answer: Answer, second: Answer, share: float, margin: float = 1.0) -> Answer:
    """`answer` with a `share` of what a second look adds to its bounds, and those `margin` times as wide."""

    def block(chunk: Chunk, bounded: bool) -> Block:
        exact, shifted = answer.block(chunk, bounded), second.block(chunk, bounded)
        widened = exact.also_accepting(shifted.also_right) if shifted.also_right else replace(exact)
        if exact.span is not None and shifted.span is not None:
            widened.span = np.minimum(exact.span[0], shifted.span[0]), np.maximum(exact.span[1], shifted.span[1])
        elif exact.bound is not None:
            added = np.nan_to_num(_reach(exact, shifted) - exact.bound, posinf=0, neginf=0)
            widened.bound = np.asarray(margin * (exact.bound + share * np.maximum(added, 0)))
        return widened

    return replace(answer, block=block, shares_work=answer.shares_work or second.shares_work)


def output_checks(operator: Operator, outputs: Sequence[Array], tolerance: Tolerance | None) -> list[OutputCheck]:
    """The outputs must have the operator's dtypes and shapes."""
    # A tolerance is a distance from the exact output, whatever led to the candidate's.
    answers = operator.answers_following(outputs) if tolerance is None else operator.answers()
    if tolerance is None and operator.node.case.output_tolerances:
        both = enumerate(zip(operator.answers(), answers, strict=True))
        answers = [exact if Tolerance.of_output(operator.node.case, n) else other for n, (exact, other) in both]
    if FLUSH_SUBNORMALS in operator.node.readings:
        flushed = FlushedInputs(operator)
        answers = [flushed.accepting_their_nans(answer, position) for position, answer in enumerate(answers)]
    pairs = enumerate(zip(answers, outputs, strict=True))
    return [OutputCheck(operator, position, answer, actual, tolerance) for position, (answer, actual) in pairs]
