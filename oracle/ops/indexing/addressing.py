"""Which slices of `data` the indices of a Gather or Scatter operator point to."""

import math
from dataclasses import dataclass

import numpy as np

from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.oracle.compute.shapes import with_axis
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import Tensor


def _strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class Addressing:
    """Views the data as a list of slices, each of `inner` adjacent elements, and says which slice each slot names.

    A slot is one slice of the gathered output, or of a scatter's updates. Its offset, counted in slices, is
    the sum of its position in `grid` times `steps` and its tuple of indices times `strides`.
    """

    shape: Shape
    """The shape of the gathered output, or of the updates."""
    grid: Shape
    """How the slots are arranged."""
    steps: Shape
    """The offset that one step along each axis of the grid adds."""
    lengths: Shape
    """The lengths of the axes that one tuple of indices picks from. Slots take the tuples in turn, and start over."""
    strides: Shape
    """The offset that each index of a tuple is multiplied by."""
    inner: int

    @classmethod
    def along_axis(cls, node: Node) -> "Addressing":
        """For Gather: every index picks a whole slice along one axis."""
        data, indices = node.input("data").shape, node.input("indices")
        (axis,) = node.axes("axis", [node.attributes["axis"]], len(data))
        before, length, after = data[:axis], data[axis], data[axis + 1 :]
        return cls(
            shape=before + indices.shape + after,
            grid=(math.prod(before), indices.size),
            steps=(length, 0),
            lengths=(length,),
            strides=(1,),
            inner=math.prod(after),
        )

    @classmethod
    def of_elements(cls, node: Node) -> "Addressing":
        """For GatherElements and ScatterElements: every index replaces its own position on one axis."""
        data, indices = node.input("data").shape, node.input("indices").shape
        (axis,) = node.axes("axis", [node.attributes["axis"]], len(data))
        if len(indices) != len(data):
            node.refuse("indices", f"must have data's rank {len(data)}, not {len(indices)}")
        for other, (length, most) in enumerate(zip(indices, data, strict=True)):
            if other != axis and length > most:
                node.refuse("indices", f"axis {other} has length {length}, and data has only {most}")
        strides = _strides(data)
        steps = with_axis(strides, axis, 0)
        return cls(shape=indices, grid=indices, steps=steps, lengths=(data[axis],), strides=(strides[axis],), inner=1)

    @classmethod
    def of_tuples(cls, node: Node) -> "Addressing":
        """For GatherND and ScatterND: the last axis of the indices holds a tuple that picks from several axes."""
        data, indices = node.input("data").shape, node.input("indices").shape
        for name, given in (("data", data), ("indices", indices)):
            if not given:
                node.refuse(name, "must have rank 1 or more, and is a scalar")
        batch = node.attributes.get("batch_dims", 0)
        if not 0 <= batch < min(len(data), len(indices)):
            node.refuse("batch_dims", f"{batch} must be at least 0 and below the ranks of data and indices")
        if data[:batch] != indices[:batch]:
            node.refuse("indices", f"the batch axes {list(indices[:batch])} differ from data's {list(data[:batch])}")
        end = batch + indices[-1]
        fewest = 1 if node.op == "GatherND" else 0
        if not batch + fewest <= end <= len(data):
            node.refuse("indices", f"the last axis must have length {fewest} to {len(data) - batch}, not {indices[-1]}")
        lengths = data[batch:end]
        return cls(
            shape=indices[:-1] + data[end:],
            grid=(math.prod(data[:batch]), math.prod(indices[batch:-1])),
            steps=(math.prod(lengths), 0),
            lengths=lengths,
            strides=_strides(lengths),
            inner=math.prod(data[end:]),
        )

    @property
    def slots(self) -> int:
        return math.prod(self.grid)

    def check_range(self, node: Node) -> None:
        indices = node.input("indices").numpy().ravel()
        if not indices.size:
            return
        for place, length in enumerate(self.lengths):
            column = indices[place :: len(self.lengths)]
            for index in (int(column.min()), int(column.max())):
                if not -length <= index < length:
                    node.refuse("indices", f"{index} is out of range for an axis of length {length}")

    def offsets(self, indices: Array, chunk: Chunk) -> Array:
        """The offsets of the slots in a chunk of the grid. Each slot must have a tuple of its own, unlike Gather's."""
        tuples = indices.reshape(*self.grid, len(self.lengths))[chunk]
        offsets = np.zeros((), np.int64)
        for positions, step in zip(np.ix_(*(np.arange(cut.start, cut.stop) for cut in chunk)), self.steps, strict=True):
            if step:
                offsets = offsets + positions * step
        for place, (length, stride) in enumerate(zip(self.lengths, self.strides, strict=True)):
            column = tuples[..., place].astype(np.int64, copy=False)
            if column.min() < 0:
                column = column + (column < 0) * length
            offsets = offsets + (column * stride if stride != 1 else column)
        return np.broadcast_to(offsets, chunk_shape(chunk))


def draw_indices(generator: CaseGenerator, shape: Shape, lengths: Shape | int, negative: bool) -> Tensor:
    """Indices that are in range. `lengths` has one entry for each position on the last axis, or one for all."""
    highest = np.array(lengths)
    if generator.flag("duplicates", one_in=4):
        highest = np.minimum(highest, 2)
    lowest = -highest if negative and generator.flag("negative_indices") else 0
    return Tensor.from_numpy(np.asarray(generator.random().integers(lowest, highest, shape), generator.dtype(1)))


def draw_elements(generator: CaseGenerator, negative: bool) -> tuple[Tensor, Tensor, int]:
    """Data, indices and axis."""
    rank = generator.rank(1)
    axis = generator.axis(rank, negative)
    shape = generator.shape(rank, filled=[axis % rank])
    picked = [length - generator.pick([0, 0, length // 2]) for length in shape]
    length = shape[axis]
    longer = length if generator.size == "large" else length + 2
    picked[axis] = generator.pick([length, 1, length // 2 + 1, longer])
    data = generator.tensor(generator.dtype(), shape)
    return data, draw_indices(generator, tuple(picked), length, negative), axis


def draw_tuples(generator: CaseGenerator) -> tuple[Tensor, Tensor, int]:
    """Data, indices and batch_dims."""
    rank = generator.rank(1, 6)
    batch = generator.integer(0, rank - 1) if generator.has("batch_dims") and generator.flag("batch_dims") else 0
    end = generator.integer(batch + 1, rank)
    shape = generator.shape(rank, filled=range(end))
    listed = draw_listing(generator, math.prod(shape[batch:end]))
    indices = draw_indices(generator, (*shape[:batch], *listed, end - batch), shape[batch:end], True)
    return generator.tensor(generator.dtype(), shape), indices, batch


def draw_listing(generator: CaseGenerator, choices: int) -> Shape:
    """The shape of a list of indices into an axis of length `choices`. The list is never much longer than the axis."""
    if generator.size != "small":
        return (generator.pick([choices + 1, choices // 3 + 1]),)
    return tuple(generator.pick([1, 2, 3, 5, 2, 3, 4, 7, 0]) for _ in range(generator.pick([1, 1, 2, 0])))
