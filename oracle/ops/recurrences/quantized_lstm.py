"""DynamicQuantizeLSTM: an LSTM with 8-bit weights, which rounds its input and its hidden state to 256 levels."""

import math
from dataclasses import replace

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import DIVISION_ULPS, Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.core.answer import Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Concern, Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.elementwise.base import UNDEFINED_RESULT
from opverify.oracle.ops.recurrences.cells.steps import Weights
from opverify.oracle.ops.recurrences.drawing import noise, uniform
from opverify.oracle.ops.recurrences.recurrent import LSTM
from opverify.oracle.ops.recurrences.recurrent_cases import draw_recurrent
from opverify.oracle.ops.recurrences.shapes import require_rank, require_shape
from opverify.types.case import Case
from opverify.types.dtypes import Array, float_info, round_floats
from opverify.types.tensor import Tensor

OTHER_LEVELS = Reading(
    "other_levels",
    "the input and the hidden state may be rounded to any levels as fine as 256 across their range, or to none",
    Concern.PRECISION,
)
_TOP_LEVEL = 255
_SCALE_ULPS = 2 + DIVISION_ULPS
"""The range's ends may be off by half an ulp each. They are subtracted, and the difference is divided."""
_BYTES_PER_STATE_ELEMENT = 1400
"""For judging one step, in which the whole batch shares a range."""
_LEVEL_DEVIATION = 20
"""Of drawn weights."""


def _in_float32(x: Array) -> Array:
    """Rounds the numbers that are normal in float32, and leaves the others."""
    info, size = float_info("float32"), np.abs(x)
    return np.where((info.smallest_normal <= size) & (size <= info.max), round_floats(x, "float32"), x)


def on_levels(x: Estimate, low: Array, high: Array) -> Estimate:
    """`x` after DynamicQuantizeLinear and DequantizeLinear, for a range from `low` to `high` that includes 0."""
    precision = x.precision
    scale = np.where(high > low, (high - low) / _TOP_LEVEL, 1)

    def levels(quotient: Array, zero: Array) -> Array:
        return np.asarray(np.clip(np.rint(quotient), -np.rint(zero), _TOP_LEVEL - np.rint(zero)))

    quotient, zero = x.value / scale, -low / scale
    # The definition divides in float32, which decides the ties that every range with equal ends has.
    single_scale = _in_float32(_in_float32(high - low) / _TOP_LEVEL)
    single_scale = np.where(single_scale > 0, single_scale, scale)
    exact = levels(_in_float32(x.value / single_scale), _in_float32(-low / single_scale))
    y = Estimate(precision, exact * scale)
    if not precision.tracks_errors:
        return y
    # A quotient near a tie may go to either level, and so may the zero point, which moves the outermost levels.
    share = (_SCALE_ULPS + DIVISION_ULPS) * precision.ulp
    slack = share * np.abs(quotient) + x.error / scale
    lowest, highest = levels(quotient - slack, zero * (1 + share)), levels(quotient + slack, zero * (1 - share))
    steps = np.maximum(highest - exact, exact - lowest)
    if precision.node.reads(OTHER_LEVELS):
        steps = np.maximum(steps, high > low)
    # The scale is also multiplied by that of the weights.
    return replace(y, error=finite_or_zero(scale * (steps + (_SCALE_ULPS + 1) * precision.ulp * np.abs(exact))))


def _state_on_levels(h: Estimate) -> Estimate:
    """Each step has one range for the whole batch."""
    ends = (extreme(h.value, (-2, -1), keepdims=True, initial=0) for extreme in (np.min, np.max))
    return on_levels(h, *ends)


class DynamicQuantizeLSTM(LSTM, ops=["com.microsoft.DynamicQuantizeLSTM"]):
    since = 1

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.piece_bytes = _BYTES_PER_STATE_ELEMENT * self.batch * self.hidden
        for name in "WR":
            require_shape(node, f"{name}_scale", (self.directions,), (self.directions, self.gates * self.hidden))
            require_shape(node, f"{name}_zero_point", node.input(f"{name}_scale").shape)

    def _check_weights(self) -> int:
        hidden = require_rank(self.node, "R", 3)[1]
        require_shape(self.node, "W", (self.directions, self.features, self.gates * hidden))
        require_shape(self.node, "R", (self.directions, hidden, self.gates * hidden))
        return hidden

    @property
    def items_together(self) -> int:
        return max(self.batch, 1)

    def columns_of(self, name: str, direction: int, columns: slice) -> Array:
        levels, *parameters = (
            self.node.input(name + part).numpy()[direction] for part in ("", "_scale", "_zero_point")
        )
        scale, zero = ((each[columns] if each.ndim else each).astype(np.float64) for each in parameters)
        weights = levels[:, columns].astype(np.float64)
        weights -= zero
        weights *= scale
        return np.asarray(weights)

    def weights(self, direction: int) -> tuple[Weights, Weights]:
        w, r = super().weights(direction)
        return w, replace(r, encode=_state_on_levels)

    def read_x(self, precision: Precision, x: Array) -> Estimate:
        return on_levels(super().read_x(precision, x), *self._range_of_x)

    def block_of(self, part: Estimate) -> Block:
        """A range that is not finite has no levels."""
        block = super().block_of(part)
        if (is_undefined := np.isnan(part.value)).any() and self.node.reads(UNDEFINED_RESULT):
            return block.also_accepting(lambda actual: is_undefined)
        return block

    @property
    def longest(self) -> int:
        """X has one range for so many steps, the padding of shorter sequences included."""
        return int(self.lengths.max(initial=0))

    @cached_property
    def _range_of_x(self) -> tuple[Array, Array]:
        x = self.node.input("X").numpy()[: self.longest]
        return np.asarray(x.min(initial=0), np.float64), np.asarray(x.max(initial=0), np.float64)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        drawn = draw_recurrent(generator, cls.gates, len(cls.default_activations))
        dtype, is_per_column = generator.dtype(1, name="weights"), generator.flag("per_column")
        # ONNX Runtime takes no other zero point than 0 for int8, and only equal ones for the columns.
        zero = 0 if dtype == "int8" else generator.pick([128, 110, 140])
        parameters: list[Tensor | Array] = []
        for position, gain in ((1, 1.0), (2, 0.3)):
            weights = drawn.inputs[position]
            assert weights is not None
            directions, columns, rows = weights.shape
            drawn.inputs[position] = noise(generator, dtype, (directions, rows, columns), _LEVEL_DEVIATION, zero)
            shape = (directions, columns) if is_per_column else (directions,)
            scale = gain / (_LEVEL_DEVIATION * math.sqrt(rows))
            parameters += [uniform(generator, "float32", shape, scale / 2, scale), np.full(shape, zero, dtype)]
        return generator.case([*drawn.inputs, *parameters], drawn.outputs, **drawn.attributes)
