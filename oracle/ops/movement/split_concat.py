"""Split and Concat."""

from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise

from opverify.errors import InvalidCase, quote
from opverify.oracle.compute.arrays import filled, store
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.compute.shapes import ceil_div, with_axis
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.oracle.ops import NEGATIVE_AXES_SINCE
from opverify.oracle.ops.movement.rearrange import Rearrangement, lengths
from opverify.types.case import Case
from opverify.types.dtypes import Array

_MOST_OUTPUTS = 1024
_FEW_PARTS = 8
_SPLIT_INPUT_SINCE = 13
_UNEVEN_SPLIT_SINCE = 18


def _can_split(length: int, count: int, version: int) -> bool:
    """Whether `count` parts can be equal, or equal but for a shorter last one where the opset allows that."""
    leaves_a_last_part = ceil_div(length, count) * (count - 1) < length
    return length % count == 0 or (version >= _UNEVEN_SPLIT_SINCE and leaves_a_last_part)


def _draw_parts(generator: CaseGenerator, length: int) -> list[int]:
    """Lengths that add up to `length`. Sometimes there are more parts than a device has bindings."""
    cuts = sorted(generator.integer(0, length) for _ in range(generator.pick([0, 1, 1, 1, 2, 2, 3, 9], "cuts")))
    return [stop - start for start, stop in pairwise([0, *cuts, length])]


class Split(Rearrangement, ops=["Split"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        (self.axis,) = node.axes("axis", [node.attributes["axis"]], len(self.data.shape))
        parts = self._parts(self.data.shape[self.axis])
        self._starts = [0, *accumulate(parts)]
        self.outputs = [node.output(self.data.dtype, with_axis(self.data.shape, self.axis, n)) for n in parts]

    def _parts(self, length: int) -> list[int]:
        node, count = self.node, self.node.attributes.get("num_outputs")
        if parts := list(lengths(node, "split")):
            if count is not None:
                node.refuse("num_outputs", "must not be given together with split")
            if sum(parts) != length:
                node.refuse("split", f"{quote(parts)} does not add up to the axis's length of {length}")
            return parts
        return self._equal_parts(length, count)

    def _equal_parts(self, length: int, count: int | None) -> list[int]:
        node = self.node
        if "num_outputs" not in node.attributes:
            if (count := node.output_count) is None:
                raise InvalidCase("output_count", "Split needs it when it has no split")
            if length % count:
                raise InvalidCase("output_count", f"{count} does not divide the axis's length of {length}")
        if count is None or not 1 <= count <= _MOST_OUTPUTS:
            node.refuse("num_outputs", f"must be from 1 to {_MOST_OUTPUTS} when there is no split, not {count}")
        part = ceil_div(length, count)
        if part * (count - 1) > length:
            node.refuse("num_outputs", f"{count - 1} parts of {part} are already more than the axis's {length}")
        return [part] * (count - 1) + [length - part * (count - 1)]

    def view(self, data: Array, position: int) -> Array:
        start, stop = self._starts[position : position + 2]
        return data[*[slice(None)] * self.axis, start:stop]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset()
        rank = generator.rank(1)
        shape = generator.shape(rank)
        axis = generator.axis(rank, negative=version >= NEGATIVE_AXES_SINCE)
        data = generator.tensor(generator.dtype(), shape)
        length = shape[axis]
        if generator.flag("equal_parts", one_in=3):
            count = generator.pick([count for count in range(1, 7) if _can_split(length, count, version)])
            return generator.case([data], count, axis=axis, num_outputs=count)
        parts = _draw_parts(generator, length)
        split_input = int64s(parts) if version >= _SPLIT_INPUT_SINCE else None
        return generator.case([data, split_input], len(parts), axis=axis, split=parts)


class Concat(Operator, ops=["Concat"]):
    since = 7

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.parts = [node.input(position) for position in range(len(node.inputs))]
        first = self.parts[0]
        (self.axis,) = node.axes("axis", [node.attributes["axis"]], len(first.shape))
        for position, part in enumerate(self.parts):
            has_same_rank = len(part.shape) == len(first.shape)
            if not has_same_rank or with_axis(part.shape, self.axis, 0) != with_axis(first.shape, self.axis, 0):
                node.refuse(position, f"shape {list(part.shape)} may differ from {list(first.shape)} only on the axis")
        length = sum(part.shape[self.axis] for part in self.parts)
        self.outputs = [node.output(first.dtype, with_axis(first.shape, self.axis, length))]

    def answers(self) -> list[Answer]:
        arrays, axis = [part.numpy() for part in self.parts], self.axis
        starts = [0, *accumulate(array.shape[axis] for array in arrays)]

        def write(chunk: Chunk, target: Array) -> None:
            low, high = chunk[axis].start, chunk[axis].stop
            for n in range(bisect_right(starts, low) - 1, bisect_left(starts, high)):
                first, stop = max(starts[n], low), min(starts[n + 1], high)
                source = arrays[n][with_axis(chunk, axis, slice(first - starts[n], stop - starts[n]))]
                store(target[*[slice(None)] * axis, first - low : stop - low], source)

        (output,) = self.outputs
        if len(arrays) <= _FEW_PARTS:
            return [Answer.written(output, write)]
        # Each chunk may cost a call for every part, so many parts are joined beforehand, in large chunks.
        return [Answer.whole(output, filled(output.shape, arrays[0].dtype, write, coarse=True))]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset()
        rank = generator.rank(1)
        shape = generator.shape(rank)
        axis, dtype = generator.axis(rank, negative=version >= NEGATIVE_AXES_SINCE), generator.dtype()
        shapes = [with_axis(shape, axis % rank, length) for length in _draw_parts(generator, shape[axis])]
        return generator.case([generator.tensor(dtype, each) for each in shapes], axis=axis)
