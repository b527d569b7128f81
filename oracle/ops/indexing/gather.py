"""Gather, GatherElements and GatherND."""

from opverify.oracle.compute.arrays import filled
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator, checked
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops import NEGATIVE_AXES_SINCE
from opverify.oracle.ops.indexing.addressing import Addressing, draw_elements, draw_indices, draw_listing, draw_tuples
from opverify.types.case import Case
from opverify.types.dtypes import Array

_FORMS = {"Gather": Addressing.along_axis, "GatherElements": Addressing.of_elements, "GatherND": Addressing.of_tuples}
_LONG_SLICE = 16
"""With slices this long, the offsets are too few to count as temporaries."""


class Gather(Operator, ops=list(_FORMS)):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.data, self.indices = node.input("data"), node.input("indices")
        self.addressing = _FORMS[node.op](node)
        self.outputs = [node.output(self.data.dtype, self.addressing.shape)]
        # Check the limits before reading the indices, which may be huge.
        self.addressing.check_range(checked(self).node)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        negative = generator.opset() >= NEGATIVE_AXES_SINCE
        if generator.op == "GatherElements":
            data, indices, axis = draw_elements(generator, negative)
            return generator.case([data, indices], axis=axis)
        if generator.op == "GatherND":
            data, indices, batch = draw_tuples(generator)
            return generator.case([data, indices], batch_dims=batch)
        rank = generator.rank(1, 6)
        axis = generator.axis(rank)
        shape = generator.shape(rank, filled=[axis % rank])
        indices = draw_indices(generator, draw_listing(generator, shape[axis]), shape[axis], negative)
        return generator.case([generator.tensor(generator.dtype(), shape), indices], axis=axis)

    def answers(self) -> list[Answer]:
        data, indices, output = self.data.numpy(), self.indices.numpy(), self.outputs[0]
        if not output.size:
            return [Answer.whole(output, data.ravel()[:0])]
        addressing, is_along_axis = self.addressing, self.node.op == "Gather"

        def write(chunk: Chunk, part: Array) -> None:
            # The indices are in range. Unlike the default mode, "wrap" writes straight into `part`.
            if is_along_axis:
                # All outer positions share the indices, so no offsets are needed.
                stack = data.reshape(-1, *addressing.lengths, addressing.inner)
                stack[chunk[0]].take(indices.ravel()[chunk[1]], 1, part, "wrap")
            else:
                data.reshape(-1, addressing.inner).take(addressing.offsets(indices, chunk[:-1]), 0, part, "wrap")

        shape = (*addressing.grid, addressing.inner)
        coarse = is_along_axis or addressing.inner >= _LONG_SLICE
        return [Answer.whole(output, filled(shape, data.dtype, write, coarse, uncut=[len(addressing.grid)]))]
