"""Gather, GatherElements and GatherND."""

from opverify.case import Case
from opverify.dtypes import Array
from oracle.addressing import Addressing, draw_elements, draw_indices, draw_listing, draw_tuples
from oracle.answer import Answer
from oracle.arrays import filled
from oracle.boxes import Box
from oracle.dice import Dice
from oracle.node import Node
from oracle.operator import Operator, checked

_FORMS = {"Gather": Addressing.along_axis, "GatherElements": Addressing.of_elements, "GatherND": Addressing.of_tuples}


class Gather(Operator, ops=list(_FORMS)):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.data, self.indices = node.input("data"), node.input("indices")
        self.addressing = _FORMS[node.op](node)
        self.outputs = [node.output(self.data.dtype, self.addressing.shape)]
        # The indices are bulk data, so the limits come first.
        self.addressing.check_range(checked(self).node)

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        negative = dice.opset() >= 11
        if dice.op == "GatherElements":
            data, indices, axis = draw_elements(dice, negative)
            return dice.case([data, indices], axis=axis)
        if dice.op == "GatherND":
            data, indices, batch = draw_tuples(dice)
            return dice.case([data, indices], batch_dims=batch)
        rank = dice.rank(1, 6)
        axis = dice.axis(rank)
        shape = dice.shape(rank, filled=[axis % rank])
        indices = draw_indices(dice, draw_listing(dice, shape[axis]), shape[axis], negative)
        return dice.case([dice.tensor(dice.dtype(), shape), indices], axis=axis)

    def answers(self) -> list[Answer]:
        data, indices, output = self.data.numpy(), self.indices.numpy(), self.outputs[0]
        if not output.size:
            return [Answer.whole(output, data.ravel()[:0])]
        addressing, is_plain = self.addressing, self.node.op == "Gather"

        def write(box: Box, part: Array) -> None:
            # The indices are in range. Unlike the default mode, "wrap" writes straight into `part`.
            if is_plain:
                # Spares an offset for every slot.
                stack = data.reshape(-1, *addressing.lengths, addressing.inner)
                stack[box[0]].take(indices.ravel()[box[1]], 1, part, "wrap")
            else:
                data.reshape(-1, addressing.inner).take(addressing.offsets(indices, box[:-1]), 0, part, "wrap")

        shape, coarse = (*addressing.grid, addressing.inner), is_plain or addressing.inner >= 16
        return [Answer.whole(output, filled(shape, data.dtype, write, coarse, uncut=[len(addressing.grid)]))]
