"""TensorScatter and ReverseSequence, which move slices along a time axis by one number for each item of a batch."""

import math

import numpy as np

from opverify.oracle.compute.arrays import copied
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.compute.shapes import with_axis
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator, checked
from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.case import Case
from opverify.types.dtypes import Array


def _one_for_each_item(op: Operator, name: str, batch: int, highest: int) -> Array:
    """The numbers in the input `name`, which must lie from 0 to `highest`. They are 0 if it is left out."""
    tensor = checked(op).node.optional(name)
    if tensor is None:
        return np.zeros(batch, np.int64)
    if tensor.shape != (batch,):
        op.node.refuse(name, f"must have shape [{batch}], one for each item of the batch, not {list(tensor.shape)}")
    numbers = tensor.numpy()
    if (outside := numbers[(numbers < 0) | (numbers > highest)]).size:
        op.node.refuse(name, f"{outside[0]} is outside 0 to {highest}")
    return numbers


class TensorScatter(Operator, ops=["TensorScatter"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.cache, self.update = node.input("past_cache"), node.input("update")
        shape = self.cache.shape
        (self.axis,) = node.axes("axis", [node.attributes["axis"]], len(shape))
        if self.axis == 0:
            node.refuse("axis", "must not be the batch axis")
        self.length = shape[self.axis]
        self.written = self.update.shape[self.axis] if len(self.update.shape) == len(shape) else 0
        if self.update.shape != with_axis(shape, self.axis, self.written) or self.written > self.length:
            node.refuse("update", f"must have the cache's shape {list(shape)}, or be shorter along axis {self.axis}")
        self.is_circular = node.choice("mode", ("linear", "circular")) == "circular"
        self.outputs = [node.output(self.cache.dtype, shape)]
        self.latest_start = np.iinfo(np.int64).max if self.is_circular else self.length - self.written
        self.starts = _one_for_each_item(self, "write_indices", shape[0], self.latest_start)

    def answers(self) -> list[Answer]:
        present, (batch, *_) = copied(self.cache.numpy()), self.cache.shape
        if self.update.size:
            by_time = (batch, math.prod(self.cache.shape[1 : self.axis]), -1, math.prod(present.shape[self.axis + 1 :]))
            targets = (self.starts[:, None] % self.length + np.arange(self.written)) % self.length
            update = self.update.numpy().reshape(by_time).swapaxes(1, 2)
            present.reshape(by_time).swapaxes(1, 2)[np.arange(batch)[:, None], targets] = update
        return [Answer.whole(self.outputs[0], present)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, rank = generator.dtype(), generator.rank(2, 5)
        axis = generator.integer(1, rank - 1)
        shape = generator.shape(rank, filled=[axis])
        length, mode = shape[axis], generator.pick(["linear", "circular"], "mode")
        written = generator.pick([1, length // 3 + 1, length, length // 2])
        latest = length - written if mode == "linear" else generator.pick([length, 3 * length, 1 << 40])
        starts = generator.random().integers(0, latest + 1, shape[0])
        tensors = [generator.tensor(dtype, shape), generator.tensor(dtype, with_axis(shape, axis, written))]
        return generator.case(
            [*tensors, None if generator.flag("prefill", one_in=4) else starts],
            axis=None if axis == rank - 2 else generator.pick([axis, axis - rank]),
            mode=mode,
        )


class ReverseSequence(Operator, ops=["ReverseSequence"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("input")
        if len(self.x.shape) < 2:
            node.refuse("input", f"needs a time axis and a batch axis, and {self.x} has rank {len(self.x.shape)}")
        self.axis: int = node.attributes["time_axis"]
        if {self.axis, node.attributes["batch_axis"]} != {0, 1}:
            node.refuse("time_axis", "time_axis and batch_axis must be 0 and 1, in either order")
        self.outputs = [node.output(self.x.dtype, self.x.shape)]
        self.lengths = _one_for_each_item(self, "sequence_lens", self.x.shape[1 - self.axis], self.x.shape[self.axis])

    def answers(self) -> list[Answer]:
        x, axis = self.x.numpy(), self.axis

        def block(chunk: Chunk, bounded: bool) -> Block:
            places = np.ogrid[chunk[:2]]
            times, lengths = places[axis], self.lengths[places[1 - axis]]
            sources = with_axis(tuple(places), axis, np.where(times < lengths, lengths - 1 - times, times))
            return Block(x[:, :, *chunk[2:]][sources])

        return [Answer(self.outputs[0], block)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        axis = generator.pick([0, 1], "time_axis")
        shape = generator.shape(generator.rank(2), filled=[axis])
        shortest = generator.pick([1, 1, 0, shape[axis]])
        lengths = generator.random().integers(shortest, shape[axis] + 1, shape[1 - axis])
        x = generator.tensor(generator.dtype(), shape)
        return generator.case([x, lengths], time_axis=axis, batch_axis=1 - axis)
