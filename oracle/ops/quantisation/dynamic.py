"""DynamicQuantizeLinear, which finds its own scale and zero point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, each_chunk, within
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.broadcast import draw_operand
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.elementwise.base import UNDEFINED_RESULT
from opverify.types.case import Case
from opverify.types.dtypes import Array, round_floats, saturate

HIGHEST_LEVEL = 255


@dataclass(frozen=True)
class Steps:
    """Whole multiples of the scale: those that float32 gives, and the fewest and the most that are allowed."""

    usual: Array
    fewest: Array
    most: Array

    def levels(self, zero: "Steps") -> Block:
        ends = saturate(self.fewest + zero.fewest, "uint8"), saturate(self.most + zero.most, "uint8")
        return Block(saturate(self.usual + zero.usual, "uint8"), span=ends)


def _exactly(steps: Array) -> Steps:
    return Steps(steps, steps, steps)


class DynamicQuantizeLinear(Operator, ops=["DynamicQuantizeLinear"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input(0)
        self.outputs = [node.output("uint8", self.x.shape), node.output("float32", ()), node.output("uint8", ())]

    @cached_property
    def _ends(self) -> tuple[Estimate, Estimate]:
        """Of the range that is covered, which includes 0."""
        x, precision = self.x.numpy(), Precision.of(self.node, "float32")
        low, high = np.asarray(x.min(initial=0)), np.asarray(x.max(initial=0))
        return Estimate.read(precision, low), Estimate.read(precision, high)

    @cached_property
    def _scale(self) -> Estimate:
        """Its value is what float32 gives, since the other outputs are defined by the scale that is put out."""
        low, high = self._ends
        if low.value == high.value:
            return Estimate(low.precision, np.ones(()))
        with np.errstate(all="ignore"):
            span = high - low
            exact = span / HIGHEST_LEVEL
            rounded_span = round_floats(span.value, "float32").astype(np.float64)
            usual = round_floats(np.where(np.isinf(rounded_span), span.value, rounded_span) / HIGHEST_LEVEL, "float32")
            shift = finite_or_zero(np.abs(usual - exact.value))
        return replace(exact, value=usual.astype(np.float64)).off_by(lambda: shift)

    @cached_property
    def _is_open(self) -> bool:
        """Whether the range is such that the readings in force leave the outputs open."""
        scale = self._scale
        if not 0 < scale.value < np.inf and self.node.reads(UNDEFINED_RESULT):
            return True
        return bool(scale.overflows or scale.value < scale.precision.flushed_below)

    @np.errstate(all="ignore")
    def _steps(self, x: Array, bounded: bool, scale_is_exact: bool = False) -> Steps:
        scale = replace(self._scale, precision=self._scale.precision.tracking(bounded))
        quotient = Estimate.read(scale.precision, x) / scale
        usual = np.rint(round_floats(quotient.value, "float32"))
        if scale_is_exact or not bounded:
            return _exactly(usual)
        fewest, most = np.rint(quotient.value - quotient.error), np.rint(quotient.value + quotient.error)
        return Steps(usual, np.fmin(fewest, usual), np.fmax(most, usual))

    def _zero_point(self, scale_is_exact: bool = False) -> Block:
        below = np.asarray(-self._ends[0].value, np.float32)
        return self._steps(below, True, scale_is_exact).levels(_exactly(np.zeros(())))

    def answers(self) -> list[Answer]:
        x, zero = self.x.numpy(), self._zero_point()
        assert zero.span is not None
        zero_steps = Steps(*(each.astype(np.float64) for each in (zero.values, *zero.span)))
        return [
            self._answer(0, lambda chunk, bounded: self._steps(within(x, chunk), bounded).levels(zero_steps)),
            self._answer(1, lambda chunk, bounded: self._scale.block("float32")),
            self._answer(2, lambda chunk, bounded: zero),
        ]

    def _answer(self, position: int, block: Callable[[Chunk, bool], Block]) -> Answer:
        if not self._is_open:
            return Answer(self.outputs[position], block)
        return Answer(
            self.outputs[position],
            lambda chunk, bounded: block(chunk, bounded).also_accepting(lambda actual: np.ones(actual.shape, bool)),
        )

    def inconsistency(self, outputs: Sequence[Array]) -> str | None:
        """A zero point near a tie may go either way, but y must be counted from the one that is put out."""
        case, (y, scale, zero), (low, high) = self.node.case, outputs, self._ends
        if self._is_open or case.has_tolerance or not y.size:
            return None
        # Dividing by a power of two is exact on every device, so a tie must go to the even side.
        is_exact = float(scale) * HIGHEST_LEVEL == high.value - low.value and np.frexp(scale)[0] == 0.5
        if is_exact and zero != (even := int(self._zero_point(True).values)):
            return f"the zero point is {zero}, but with a scale of {scale} it lies on a tie and must be {even}"
        x, given_zero = self.x.numpy(), _exactly(zero.astype(np.float64))

        def strays(chunk: Chunk) -> int:
            span = self._steps(within(x, chunk), True, bool(is_exact)).levels(given_zero).span
            assert span is not None
            return int(np.count_nonzero((within(y, chunk) < span[0]) | (within(y, chunk) > span[1])))

        if count := sum(each_chunk(y.shape, strays)):
            return f"{count:,} elements of y do not follow from the scale {scale} and the zero point {zero} beside it"
        return None

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, shape = generator.dtype(), generator.shape(generator.rank(0))
        if generator.size != "small" or not generator.flag("exact_scale", one_in=5):
            return generator.case([draw_operand(generator, dtype, shape)])
        # Halves that span exactly 255 give a scale of 1, and ties.
        low, random = generator.pick([0, -255, -100, -100.5, -127.5]), generator.random()
        x = np.asarray(low + random.integers(0, 2 * HIGHEST_LEVEL, shape) / 2, np.float32)
        x.flat[:1], x.flat[-1:] = low, low + HIGHEST_LEVEL
        return generator.case([x])
