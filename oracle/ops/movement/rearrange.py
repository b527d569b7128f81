"""Operators whose output is a strided view of their input, from Transpose to SpaceToDepth."""

from abc import abstractmethod
from itertools import chain

import numpy as np

from opverify.errors import quote
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.broadcast import common_shape, draw_narrower
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.oracle.ops import NEGATIVE_AXES_SINCE
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array

NUMPY_START = Reading(
    "numpy_start", "a backward Slice from before the front is empty, as in numpy, which opsets before 13 leave open"
)
INT_MAX_IS_EITHER_END = Reading(
    "int_max_is_either_end", "an end of INT_MAX also runs a backward Slice to the front, which opset 10 leaves open"
)
_INT_MAXIMA = (2**31 - 1, 2**63 - 1)
_MODES = ("DCR", "CRD")
_SLICE_INPUTS_SINCE = 10
"""From this opset on, Slice takes its lists as inputs and has steps."""
_SLICE_CLAMPS_SINCE = 13


class Rearrangement(Operator):
    since = 7

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.data = node.input(0)

    @abstractmethod
    def view(self, data: Array, position: int) -> Array:
        """A view of `data`, never a copy, whose elements in row-major order are those of output `position`.

        Its shape may differ from the output's. It is not asked for if the output is empty.
        """

    def answers(self) -> list[Answer]:
        data, nothing = self.data.numpy(), np.empty(0, NUMPY_DTYPES[self.data.dtype])
        return [
            Answer.whole(output, self.view(data, position) if output.size else nothing)
            for position, output in enumerate(self.outputs)
        ]


class Transpose(Rearrangement, ops=["Transpose"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        axes, given = list(range(len(self.data.shape))), node.numbers("perm")
        self.perm = axes[::-1] if given is None else given
        if sorted(self.perm) != axes:
            node.refuse("perm", f"{quote(given)} must list each of the {len(axes)} axes once, counted from 0")
        self.outputs = [node.output(self.data.dtype, [self.data.shape[axis] for axis in self.perm])]

    def view(self, data: Array, position: int) -> Array:
        return data.transpose(self.perm)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.rank(0)
        shape = list(generator.shape(rank))
        if rank > 1 and generator.size == "medium" and generator.flag():
            # Two long axes, with tiles that are cut off along both.
            shape = [min(length, 3) for length in shape]
            for axis in (rank - 1, generator.integer(0, rank - 2)):
                shape[axis] = generator.integer(12, 140)
        left = list(range(rank))
        perm = [left.pop(generator.integer(0, len(left) - 1)) for _ in range(rank)]
        data = generator.tensor(generator.dtype(among=NUMPY_DTYPES), shape)
        omits_perm = rank == 0 or generator.flag(one_in=5)
        return generator.case([data], perm=None if omits_perm else perm)


class Slice(Rearrangement, ops=["Slice"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        shape, starts, ends = self.data.shape, node.numbers("starts") or [], node.numbers("ends") or []
        axes, steps = node.numbers("axes"), node.numbers("steps")
        for name, given in (("ends", ends), ("axes", axes), ("steps", steps)):
            if given is not None and len(given) != len(starts):
                node.refuse(name, f"needs {len(starts)} entries like starts, not {len(given)}")
        if steps and 0 in steps:
            node.refuse("steps", "a step must not be 0")
        axes = node.axes("axes" if axes else "starts", axes or range(len(starts)), len(shape))
        self.kept = [range(length) for length in shape]
        for axis, start, end, step in zip(axes, starts, ends, steps or [1] * len(starts), strict=True):
            self.kept[axis] = self._positions(shape[axis], start, end, step)
        self.outputs = [node.output(self.data.dtype, [len(each) for each in self.kept])]

    def _positions(self, length: int, start: int, end: int, step: int) -> range:
        node = self.node
        start, end = (each + length if each < 0 else each for each in (start, end))
        if step > 0:
            return range(min(max(start, 0), length), min(max(end, 0), length), step)
        if end in _INT_MAXIMA and node.version == 10 and node.reads(INT_MAX_IS_EITHER_END):
            end = -1
        if start < 0 and node.version < _SLICE_CLAMPS_SINCE and node.reads(NUMPY_START):
            return range(0)
        return range(min(max(start, 0), length - 1), min(max(end, -1), length - 1), step)

    def view(self, data: Array, position: int) -> Array:
        # A step that is never taken may be too large for a stride.
        kept = [each if len(each) > 1 else range(each.start, each.start + 1) for each in self.kept]
        cuts = [slice(each.start, each.stop if each.stop >= 0 else None, each.step) for each in kept]
        return data[(*cuts, ...)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset()
        rank = generator.rank(1)
        shape = generator.shape(rank)
        axes = generator.axes(rank, negative=version >= NEGATIVE_AXES_SINCE) if generator.flag("axes") else None
        takes_inputs = version >= _SLICE_INPUTS_SINCE
        has_steps = takes_inputs and generator.flag("steps")
        index_dtype = generator.pick(["int64", "int64", "int32"]) if takes_inputs else "int64"
        starts, ends, steps = [], [], []
        for axis in axes or range(generator.integer(1, rank)):
            step = generator.pick([1, 2, -1, -1, 3, -2]) if has_steps else 1
            low, high = _draw_slice_ends(generator, shape[axis], int(np.iinfo(index_dtype).max))
            # Now and then the ends are the wrong way round for the step, which gives an empty output.
            is_crossed = generator.flag(one_in=20)
            start, end = (low, high) if (step > 0) != is_crossed else (high, low)
            starts.append(start)
            ends.append(end)
            steps.append(step)
        data = generator.tensor(generator.dtype(), shape)
        if not takes_inputs:
            return generator.case([data], starts=starts, ends=ends, axes=axes)
        lists = [starts, ends, axes, steps if has_steps else None]
        return generator.case([data, *(None if each is None else np.array(each, index_dtype) for each in lists)])


def _draw_slice_ends(generator: CaseGenerator, length: int, int_max: int) -> tuple[int, int]:
    """A position near each end of an axis: counted from the front or from the back, or out of range."""
    front, back = (generator.integer(0, min(length // 2, 5)) for _ in range(2))
    low = generator.pick([front, front, front - length, -length - 2, -int_max - 1])
    high = generator.pick([length - back, -1 - back, length + 2, int_max])
    return low, high


class Expand(Rearrangement, ops=["Expand"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.outputs = [node.output(self.data.dtype, common_shape(node, [self.data.shape, lengths(node, "shape")]))]

    def view(self, data: Array, position: int) -> Array:
        return np.broadcast_to(data, self.outputs[0].shape)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        shape = generator.shape(generator.rank(0))
        target = draw_narrower(generator, shape) if generator.flag(one_in=3) else shape
        return generator.case([generator.tensor(generator.dtype(), draw_narrower(generator, shape)), int64s(target)])


class Tile(Rearrangement, ops=["Tile"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        shape, self.repeats = self.data.shape, lengths(node, "repeats")
        if len(self.repeats) != len(shape):
            node.refuse("repeats", f"needs {len(shape)} entries, one for each axis, not {len(self.repeats)}")
        self.outputs = [node.output(self.data.dtype, [n * times for n, times in zip(shape, self.repeats, strict=True)])]

    def view(self, data: Array, position: int) -> Array:
        # Put a new axis before each axis, and broadcast it to the number of repeats.
        spaced = np.expand_dims(data, tuple(range(0, 2 * data.ndim, 2)))
        return np.broadcast_to(spaced, tuple(chain(*zip(self.repeats, data.shape, strict=True))))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.rank(0)
        shape = generator.shape(rank)
        repeats = [1] * rank
        axes = generator.axes(rank) if rank else []
        most_tiled_axes = 1 if generator.is_big else 3
        for axis in axes[:most_tiled_axes]:
            repeats[axis] = 2 if generator.is_big else generator.pick([2, 2, 2, 3, 3, 4, 5, 1, 0])
        return generator.case([generator.tensor(generator.dtype(), shape), int64s(repeats)])


class DepthSpace(Rearrangement, ops=["DepthToSpace", "SpaceToDepth"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.size = size = node.attributes["blocksize"]
        self.mode = node.choice("mode", _MODES) if "mode" in node.attributes else "DCR"
        if len(self.data.shape) != 4:
            node.refuse(0, f"must have rank 4, not shape {list(self.data.shape)}")
        if size < 1:
            node.refuse("blocksize", f"must be at least 1, not {size}")
        batch, channels, height, width = self.data.shape
        if node.op == "DepthToSpace":
            if channels % size**2:
                node.refuse("blocksize", f"the square of {size} does not divide the {channels} channels")
            shape = [batch, channels // size**2, height * size, width * size]
        else:
            if height % size or width % size:
                node.refuse("blocksize", f"{size} does not divide both the height {height} and the width {width}")
            shape = [batch, channels * size**2, height // size, width // size]
        self.outputs = [node.output(self.data.dtype, shape)]

    def view(self, data: Array, position: int) -> Array:
        # Both layouts as six axes. h and w count blocks, and y and x count within a block.
        spatial = "nchywx"
        deep = "nyxchw" if self.mode == "DCR" else "ncyxhw"
        to_space = self.node.op == "DepthToSpace"
        source, target = (deep, spatial) if to_space else (spatial, deep)
        batch, channels, height, width = (self.data if to_space else self.outputs[0]).shape
        sizes = {"n": batch, "c": channels // self.size**2, "h": height, "w": width, "y": self.size, "x": self.size}
        return data.reshape([sizes[axis] for axis in source]).transpose([source.index(axis) for axis in target])

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        size = generator.pick([2] if generator.is_big else [2, 2, 3, 4, 1], "blocksize")
        n, c, h, w = generator.shape(4)
        shape = [n, c * size**2, h, w] if generator.op == "DepthToSpace" else [n, c, h * size, w * size]
        mode = generator.pick([None, *_MODES], "mode") if generator.has("mode") else None
        return generator.case([generator.tensor(generator.dtype(), shape)], blocksize=size, mode=mode)


def lengths(node: Node, name: str) -> tuple[int, ...]:
    """The list input `name`, refused if an entry is negative."""
    given = node.numbers(name) or []
    if min(given, default=0) < 0:
        node.refuse(name, f"{quote(given)} has a negative entry")
    return tuple(given)
