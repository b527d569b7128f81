"""Where and Clip, which pick one of their operands."""

import math

import numpy as np

from opverify.oracle.compute.arrays import select
from opverify.oracle.core.answer import Block
from opverify.oracle.core.broadcast import draw_operand, draw_shapes
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import NAN_IGNORED, Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.ops.elementwise.base import Elementwise, draw_operands
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array, float_info, integer_range, is_float, round_floats
from opverify.types.tensor import Tensor

OPEN_ENDED_CLIP = Reading(
    "open_ended_clip", "an omitted limit lets an infinity through, instead of being the dtype's largest number"
)

_LIMITS_ARE_INPUTS_SINCE = 11


class Where(Elementwise, ops=["Where"]):
    rounds = False

    def __init__(self, node: Node) -> None:
        super().__init__(node, node.input("X").dtype)

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        return Block(select(*operands))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype = generator.dtype(1, name="dtype")
        condition_shape, *shapes = draw_shapes(generator, 3)
        condition = draw_operand(generator, "bool", condition_shape)
        return generator.case([condition, *(draw_operand(generator, dtype, shape) for shape in shapes)])


class Clip(Elementwise, ops=["Clip"]):
    rounds = False
    nan_may_act_as = (-math.inf, math.inf)

    def __init__(self, node: Node) -> None:
        x = node.input(0)
        super().__init__(node, operands=[x])
        self.low, self.high = self._limit("min"), self._limit("max")

    def _limit(self, name: str) -> Array:
        """From the input or the attribute `name`. By default it is that end of the dtype's range."""
        node, dtype = self.node, self.dtype
        sign = -1 if name == "min" else 1
        if (given := node.scalar(name)) is not None:
            is_skipped = np.isnan(given) and node.reads(NAN_IGNORED)
            return np.array(sign * math.inf, given.dtype) if is_skipped else given
        if not is_float(dtype):
            lowest, highest = integer_range(dtype)
            return np.array(lowest if name == "min" else highest, dtype)
        if node.case.attributes.get(name) is None and node.reads(OPEN_ENDED_CLIP):
            return np.array(sign * math.inf, NUMPY_DTYPES[dtype])
        return round_floats(np.array(node.attributes.get(name, sign * float(float_info(dtype).max))), dtype)

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        (x,) = operands
        return Block(np.clip(x, self.low.astype(x.dtype), self.high.astype(x.dtype)))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset()
        (x,) = draw_operands(generator, 1)
        if version < _LIMITS_ARE_INPUTS_SINCE:
            low = generator.pick([None, 0.0, -0.3, 7.0], "min")
            high = generator.pick([None, 6.0, 0.7], "max")
            return generator.case([x], min=low, max=high)
        ends = np.sort(generator.tensor(x.dtype, [2], [*ORDINARY, "wide"]).numpy())
        ends = ends[::-1] if generator.flag("crossed_limits", one_in=8) else ends
        limits = [
            None if generator.flag(f"no_{name}", one_in=4) else Tensor.from_numpy(end)
            for name, end in zip(("min", "max"), ends, strict=True)
        ]
        return generator.case([x, *limits])
