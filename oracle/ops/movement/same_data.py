"""Operators that keep the elements as they are: Identity, Flatten, Squeeze, Unsqueeze, and Dropout in inference."""

import math

import numpy as np

from opverify.errors import NotCovered
from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.oracle.ops import NEGATIVE_AXES_SINCE
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES

UNSET_MASK = Reading("unset_mask", "Dropout's mask may be all zeros in inference, which opsets before 12 leave open")
BOOL_MASK = Reading("bool_mask", "Dropout's mask is bool before opset 10 too, as its text says and its types do not")
_AXES_INPUT_SINCE = 13
_BOOL_MASK_SINCE = 10
_TRAINING_MODE_SINCE = 12
"""From this opset on, Dropout takes its ratio and mode as inputs, and defines its mask in inference."""


class SameData(Operator, ops=["Identity"]):
    since = 7

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.data = node.input(0)
        self.outputs = [node.output(self.data.dtype, self.reshaped(list(self.data.shape)))]

    def reshaped(self, shape: list[int]) -> list[int]:
        return shape

    def answers(self) -> list[Answer]:
        return [Answer.whole(self.outputs[0], self.data.numpy())]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        return generator.case([generator.tensor(generator.dtype(), generator.shape(generator.rank(0)))])


class Flatten(SameData, ops=["Flatten"]):
    def reshaped(self, shape: list[int]) -> list[int]:
        axis = self.node.attributes["axis"]
        if abs(axis) > len(shape):
            self.node.refuse("axis", f"{axis} is out of range for rank {len(shape)}")
        return [math.prod(shape[:axis]), math.prod(shape[axis:])]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, rank = generator.opset(), generator.rank(0)
        axis = generator.integer(0, rank)
        if version >= NEGATIVE_AXES_SINCE and generator.flag(one_in=3):
            axis = -axis
        return generator.case([generator.tensor(generator.dtype(), generator.shape(rank))], axis=axis)


class Squeeze(SameData, ops=["Squeeze"]):
    def reshaped(self, shape: list[int]) -> list[int]:
        given = self.node.numbers("axes")
        if given is None:
            return [length for length in shape if length != 1]
        axes = self.node.axes("axes", given, len(shape))
        for axis in axes:
            if shape[axis] != 1:
                self.node.refuse("axes", f"axis {axis} has length {shape[axis]}, not 1")
        return [length for axis, length in enumerate(shape) if axis not in axes]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, shape, axes = _draw_ones(generator)
        return _case_with_axes(generator, version, shape, None if generator.flag("no_axes", one_in=4) else axes)


class Unsqueeze(SameData, ops=["Unsqueeze"]):
    def reshaped(self, shape: list[int]) -> list[int]:
        node, tensor = self.node, self.node.optional("axes")
        # Exporters write a single axis as a scalar, and runtimes take it.
        given = [int(tensor.numpy())] if tensor is not None and tensor.shape == () else node.numbers("axes") or []
        for axis in sorted(node.axes("axes", given, len(shape) + len(given))):
            shape.insert(axis, 1)
        return shape

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, shape, axes = _draw_ones(generator)
        dropped = {axis % len(shape) for axis in axes}
        squeezed = [length for axis, length in enumerate(shape) if axis not in dropped]
        return _case_with_axes(generator, version, squeezed, axes)


def _draw_ones(generator: CaseGenerator) -> tuple[int, list[int], list[int]]:
    """The version, a shape, and some axes on which it is 1."""
    version, rank = generator.opset(), generator.rank(1)
    axes = generator.axes(rank, negative=version >= NEGATIVE_AXES_SINCE)[:3]
    shape = list(generator.shape(rank - len(axes)))
    for axis in sorted(axis % rank for axis in axes):
        shape.insert(axis, 1)
    return version, shape, axes


def _case_with_axes(generator: CaseGenerator, version: int, shape: list[int], axes: list[int] | None) -> Case:
    data = generator.tensor(generator.dtype(), shape)
    axes_input = int64s(axes) if axes and version >= _AXES_INPUT_SINCE else None
    return generator.case([data, axes_input], axes=axes)


class Dropout(SameData, ops=["Dropout"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if node.scalar("training_mode"):
            ratio = node.scalar("ratio")
            if ratio is None or ratio != 0:
                raise NotCovered("inputs[2]", "training_mode: dropping elements at random has no one right answer")
        if (node.case.output_count or 1) > 1:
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
        data = generator.tensor(generator.dtype(), generator.shape(generator.rank(0)))
        count = generator.pick([1, 2], "outputs")
        ratio = generator.pick([None, 0.0, 0.3], "ratio")
        if version < _TRAINING_MODE_SINCE or ratio is None:
            return generator.case([data], count, ratio=ratio)
        is_training = ratio == 0 and generator.flag()
        return generator.case([data, np.array(ratio, np.float32), np.array(is_training)], count)
