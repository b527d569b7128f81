"""Dropout, where it drops nothing."""

import numpy as np

from opverify.errors import NotCovered
from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.movement.same_data import SameData
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES

UNSET_MASK = Reading("unset_mask", "Dropout's mask may be all zeros in inference, which opsets before 12 leave open")
BOOL_MASK = Reading("bool_mask", "Dropout's mask is bool before opset 10 too, as its text says and its types do not")
_BOOL_MASK_SINCE = 10
_TRAINING_MODE_SINCE = 12
"""From this opset on, Dropout takes its ratio and mode as inputs, and defines its mask in inference."""


class Dropout(SameData, ops=["Dropout"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if node.scalar("training_mode"):
            ratio = node.scalar("ratio")
            if ratio is None or ratio != 0:
                raise NotCovered("inputs[2]", "training_mode: dropping elements at random has no one right answer")
        if (node.output_count or 1) > 1:
            is_bool = node.version >= _BOOL_MASK_SINCE or node.reads(BOOL_MASK)
            self.outputs.append(node.output("bool" if is_bool else self.data.dtype, self.data.shape))

    def answers(self) -> list[Answer]:
        def mask(chunk: Chunk, bounded: bool) -> Block:
            is_unset = self.node.version < _TRAINING_MODE_SINCE and self.node.reads(UNSET_MASK)
            return Block(np.full(chunk_shape(chunk), not is_unset, NUMPY_DTYPES[self.outputs[1].dtype]))

        return super().answers() + [Answer(output, mask) for output in self.outputs[1:]]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset()
        data = generator.tensor(generator.dtype(among=NUMPY_DTYPES), generator.shape(generator.rank(0)))
        count = generator.pick([1, 2], "outputs")
        ratio = generator.pick([None, 0.0, 0.3], "ratio")
        if version < _TRAINING_MODE_SINCE or ratio is None:
            return generator.case([data], count, ratio=ratio)
        is_training = ratio == 0 and generator.flag()
        return generator.case([data, np.array(ratio, np.float32), np.array(is_training)], count)
