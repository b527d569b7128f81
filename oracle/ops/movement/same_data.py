"""Operators that keep the elements as they are: Identity, Flatten, Squeeze and Unsqueeze."""

import math

from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.oracle.ops import NEGATIVE_AXES_SINCE
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES

_AXES_INPUT_SINCE = 13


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
        return generator.case(
            [generator.tensor(generator.dtype(among=NUMPY_DTYPES), generator.shape(generator.rank(0)))]
        )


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
        return generator.case([generator.tensor(generator.dtype(among=NUMPY_DTYPES), generator.shape(rank))], axis=axis)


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
    data = generator.tensor(generator.dtype(among=NUMPY_DTYPES), shape)
    axes_input = int64s(axes) if axes and version >= _AXES_INPUT_SINCE else None
    return generator.case([data, axes_input], axes=axes)
