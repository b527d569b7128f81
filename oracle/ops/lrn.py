"""LRN, local response normalisation."""

import numpy as np

from opverify.case import Case
from oracle.answer import Answer, Block
from oracle.boxes import Box
from oracle.dice import Dice
from oracle.folds.estimate import DIVISION, Estimate, finite_or_zero, power_roundings
from oracle.folds.groups import widened
from oracle.node import Node
from oracle.operator import Operator
from oracle.precision import Precision


class LRN(Operator, ops=["LRN"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x, size = node.input("X"), node.attributes["size"]
        if len(self.x.shape) < 2:
            node.refuse("X", f"needs batch and channel axes, and {self.x} has rank {len(self.x.shape)}")
        if size < 1:
            node.refuse("size", f"must be at least 1, not {size}")
        self.before, self.after = (min(reach, max(self.x.shape[1] - 1, 0)) for reach in ((size - 1) // 2, size // 2))
        self.window = self.before + 1 + self.after
        self.gain, self.bias, self.beta = (
            node.attributes["alpha"] / size,
            node.attributes["bias"],
            node.attributes["beta"],
        )
        self.outputs = [node.output(self.x.dtype, self.x.shape)]
        self.work = self.x.size * self.window

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dice.opset()
        return dice.case(
            [dice.tensor(dice.dtype(), dice.shape(dice.rank(3)))],
            size=dice.pick([3, 5, 5, 1, 2, 4, 9], "size"),
            alpha=dice.pick([None, 0.01, 1.0]),
            beta=dice.pick([None, 0.5, 1.0]),
            bias=dice.pick([None, 2.0]),
        )

    def answers(self) -> list[Answer]:
        x, precision = self.x.numpy(), Precision.of(self.node, self.x.dtype)
        roundoff, underflow = precision.roundoff, precision.underflow

        def block(box: Box, bounded: bool) -> Block:
            first, stop = box[1].start - self.before, box[1].stop + self.after
            squares = np.square(widened(x[box[0], max(first, 0) : stop, *box[2:]]))
            padding = [(0, 0), (max(-first, 0), max(stop - x.shape[1], 0))] + [(0, 0)] * (x.ndim - 2)
            squares, own = np.pad(squares, padding), widened(x[box])
            total = np.zeros(own.shape)
            for shift in range(self.window):
                total += squares[:, shift : shift + own.shape[1]]
            base = self.bias + self.gain * total
            if not bounded:
                return Block(own / base**self.beta)
            size = abs(self.bias) + abs(self.gain) * finite_or_zero(total)
            tiny = self.window * (1 + abs(self.gain)) * (underflow + precision.flushed_below**2)
            error = (precision.sum_error(self.window) + (DIVISION + 4) * roundoff) * size + tiny
            factor = Estimate(base, error, np.array(False)).through(
                lambda each: each**-self.beta,
                lambda result: (power_roundings(base, self.beta) + DIVISION + 2) * roundoff * result + underflow,
            )
            error = finite_or_zero(np.abs(own)) * factor.error
            error += (precision.flushed_below + underflow) * finite_or_zero(np.abs(factor.value)) + underflow
            # A divisor that overflows gives 0, which shows no sign of it.
            reach = np.maximum(np.maximum(finite_or_zero(total), size), size**self.beta)
            error = np.where(reach > precision.largest / 4, np.inf, error)
            return Estimate(own / base**self.beta, error, np.array(False)).block(self.node, self.x.dtype)

        return [Answer(self.outputs[0], block)]
