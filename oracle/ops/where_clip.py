"""Where and Clip, which pick one of their operands."""

import math

import numpy as np

from opverify.case import Case
from opverify.dtypes import NUMPY_DTYPES, Array, float_info, integer_range, is_float, round_floats
from opverify.tensor import Tensor
from oracle.answer import Block
from oracle.arrays import select
from oracle.broadcast import draw_operand, draw_shapes
from oracle.dice import Dice
from oracle.elementwise import Elementwise, draw_operands
from oracle.node import Node
from oracle.patterns import ORDINARY
from oracle.readings import NAN_IGNORED, Reading

OPEN_ENDED_CLIP = Reading(
    "open_ended_clip", "an omitted limit lets an infinity through, instead of being the dtype's largest number"
)


class Where(Elementwise, ops=["Where"]):
    rounds = False

    def __init__(self, node: Node) -> None:
        super().__init__(node, node.input("X").dtype)

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        return Block(select(*operands))

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        dtypes = ["bool", *[dice.dtype(1, name="dtype")] * 2]
        return dice.case([draw_operand(dice, *each) for each in zip(dtypes, draw_shapes(dice, 3), strict=True)])


class Clip(Elementwise, ops=["Clip"]):
    rounds = False
    nan_may_act_as = (-math.inf, math.inf)

    def __init__(self, node: Node) -> None:
        x = node.input(0)
        super().__init__(node, operands=[x])
        self.low, self.high = self._limit("min", 0), self._limit("max", 1)
        self.native = self._clipped

    def _limit(self, name: str, end: int) -> Array:
        node, dtype, sign = self.node, self.dtype, 2 * end - 1
        if (given := node.scalar(name)) is not None:
            is_skipped = np.isnan(given) and node.reads(NAN_IGNORED)
            return np.array(sign * math.inf, given.dtype) if is_skipped else given
        if not is_float(dtype):
            return np.array(integer_range(dtype)[end], dtype)
        if node.case.attributes.get(name) is None and node.reads(OPEN_ENDED_CLIP):
            return np.array(sign * math.inf, NUMPY_DTYPES[dtype])
        return round_floats(np.array(node.attributes.get(name, sign * float(float_info(dtype).max))), dtype)

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        return Block(self._clipped(operands[0]))

    def _clipped(self, x: Array, out: Array | None = None) -> Array:
        return np.asarray(np.clip(x, self.low.astype(x.dtype), self.high.astype(x.dtype), out=out))

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        version = dice.opset()
        (x,) = draw_operands(dice, 1)
        if version < 11:
            return dice.case([x], min=dice.pick([None, 0.0, -0.3, 7.0], "min"), max=dice.pick([None, 6.0, 0.7], "max"))
        ends = np.sort(dice.tensor(x.dtype, [2], [*ORDINARY, "wide"]).numpy())
        ends = ends[::-1] if dice.flag("crossed_limits", one_in=8) else ends
        limits = [
            None if dice.flag(f"no_{name}", one_in=4) else Tensor.from_numpy(end)
            for name, end in zip(("min", "max"), ends, strict=True)
        ]
        return dice.case([x, *limits])
