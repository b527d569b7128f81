"""ArgMax and ArgMin."""

import numpy as np

from opverify.oracle.core.answer import Answer, exact_answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import NAN_IGNORED, Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops import NEGATIVE_AXES_SINCE
from opverify.oracle.ops.reductions.folds.ranking import as_compared, best_position, has_nan
from opverify.oracle.ops.reductions.reduce import reduced_output
from opverify.types.case import Case
from opverify.types.dtypes import Array

LAST_OF_TIES = Reading(
    "last_of_ties", "of equal extremes the last is named, which the text before opset 12 leaves open"
)
_TIE_RULE_SINCE = 12


def _is_any_of(actual: Array, *positions: Array) -> Array:
    return np.asarray(np.equal(actual, positions).any(0))


class ArgExtreme(Operator, ops=["ArgMax", "ArgMin"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("data")
        (self.axis,) = node.axes("axis", [node.attributes["axis"]], len(self.x.shape))
        self.largest, self.last = node.op == "ArgMax", node.flag("select_last_index")
        self.outputs = [reduced_output(node, "int64", [self.axis])]
        if self.x.shape[self.axis] == 0:
            node.refuse("data", f"axis {self.axis} is empty, so there is no position to give")

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, rank = generator.opset(), generator.rank(1)
        axis = generator.axis(rank, negative=version >= NEGATIVE_AXES_SINCE)
        data = generator.tensor(generator.dtype(), generator.shape(rank, filled=[axis % rank]))
        last = int(generator.has("select_last_index") and generator.flag("select_last_index"))
        return generator.case([data], axis=axis, keepdims=generator.pick([1, 0], "keepdims"), select_last_index=last)

    def answers(self) -> list[Answer]:
        x, output = self.x.numpy(), self.outputs[0]
        best = best_position(x, self.axis, self.largest, self.last)
        others = []  # Further positions that a reading accepts.
        if self.node.version < _TIE_RULE_SINCE and self.node.reads(LAST_OF_TIES):
            others.append(best_position(x, self.axis, self.largest, last=True))
        compared = as_compared(self.node, x)
        if compared is not x:
            others.append(best_position(compared, self.axis, self.largest, self.last))
        if not (has_nan(np.take_along_axis(compared, best, self.axis)) and self.node.reads(NAN_IGNORED)):
            return [exact_answer(output, best, _is_any_of if others else None, *others)]
        # A compare-and-keep loop never lets go of a NaN that it starts with, at either end.
        ends = (0, x.shape[self.axis] - 1)
        first, last = (np.where(np.isnan(compared.take([end], self.axis)), end, best) for end in ends)
        skipping = best_position(compared, self.axis, self.largest, self.last, skips_nan=True)
        return [exact_answer(output, skipping, _is_any_of, best, first, last, *others)]
