"""BiasSoftmax: the softmax of attention scores plus a mask that several rows share."""

import math
from collections.abc import Callable

import numpy as np

from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.normalisations.softmax import Softmax
from opverify.types.case import Case
from opverify.types.dtypes import Array, round_floats

_MOST_LISTED_MASK = 4096
_MASKED = (-10000.0, -np.inf)


class BiasSoftmax(Softmax, ops=["com.microsoft.BiasSoftmax"]):
    """Only the size of the bias counts, not its shape: it is a list of rows, each as long as a row of the data."""

    lacking_peers = ("onnxruntime",)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.bias = node.input("bias")
        rows, length = math.prod(self.x.shape[: self.axes[0]]), math.prod(self.x.shape[self.axes[0] :])
        biases = self.bias.size // length if self.x.size else 1
        if self.x.size and (not biases or self.bias.size % length or rows % biases):
            node.refuse(
                "bias", f"must hold rows of {length} that divide the data's {rows}, not {self.bias.size} elements"
            )
        if node.flag("is_inner_broadcast"):
            self.view, self.bias_view = (biases, rows // biases, length), (biases, 1, length)
        else:
            self.view, self.bias_view = (rows // biases, biases, length), (1, biases, length)

    def logits(self, rows: Chunk) -> list[Array]:
        """They are added in float64, for which the bound allows the rounding to the working precision."""
        data, first_axis = self.x.numpy()[rows], self.axes[0]
        if not data.size:
            return [data]
        numbers = np.zeros((), int)
        for cut, length in zip(rows[:first_axis], self.x.shape, strict=False):
            numbers = numbers[..., None] * length + np.arange(cut.start, cut.stop)
        return [data, self._bias_of(numbers).reshape(data.shape)]

    def listed(self, rows: Array, take: Callable[[Array], Array]) -> Array:
        return np.asarray(take(self.x.numpy()) + self._bias_of(rows))

    def _bias_of(self, rows: Array) -> Array:
        outer, inner = np.divmod(rows, self.view[1])
        bias = self.bias.numpy().reshape(-1, self.view[2])
        return np.asarray(bias[outer % self.bias_view[0] + inner % self.bias_view[1]])

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank, dtype = generator.rank(1, 5), generator.dtype()
        axis = generator.axis(rank)
        shape = generator.shape(rank, filled=range(axis % rank, rank))
        is_inner, leading = generator.flag("is_inner_broadcast"), shape[: axis % rank]
        boundary = generator.integer(0, len(leading))
        kept = [length if (each < boundary) == is_inner else 1 for each, length in enumerate(leading)]
        bias_shape = (*kept, *shape[axis:])
        data, attributes = generator.tensor(dtype, shape), {"axis": axis, "is_inner_broadcast": int(is_inner)}
        if math.prod(bias_shape) > _MOST_LISTED_MASK or not generator.flag("mask", one_in=3):
            return generator.case([data, generator.tensor(dtype, bias_shape)], None, **attributes)
        mask = np.where(generator.random().random(bias_shape) < 0.3, generator.pick(_MASKED), 0)
        return generator.case([data, round_floats(mask, dtype)], None, **attributes)
