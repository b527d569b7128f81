"""MaxUnpool."""

import math

import numpy as np

from opverify.errors import quote
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.oracle.ops import FLOAT32_INTEGERS
from opverify.oracle.ops.indexing.last_write import scattered
from opverify.oracle.ops.windows.geometry import spatial_lengths
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape


class MaxUnpool(Operator, ops=["MaxUnpool"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x, self.indices = node.input("X"), node.input("I")
        spatial = spatial_lengths(node, self.x)
        if self.indices.shape != self.x.shape:
            node.refuse("I", f"must have X's shape {list(self.x.shape)}, not {list(self.indices.shape)}")
        kernel = self._per_axis("kernel_shape", len(spatial), lowest=1)
        strides = self._per_axis("strides", len(spatial), lowest=1)
        pads = self._per_axis("pads", 2 * len(spatial), lowest=0)

        shape = node.numbers("output_shape")
        if shape is None:
            shape = list(self.x.shape[:2]) + [
                (length - 1) * strides[axis] + kernel[axis] - pads[axis] - pads[axis + len(spatial)]
                for axis, length in enumerate(spatial)
            ]
            if min(shape) < 0:
                node.refuse("pads", f"with these strides they give the output the shape {shape}")
        elif len(shape) != len(self.x.shape) or min(shape) < 0:
            node.refuse("output_shape", f"needs {len(self.x.shape)} lengths of 0 or more, not {quote(shape)}")
        self.outputs = [node.output(self.x.dtype, shape)]

    def _per_axis(self, name: str, count: int, lowest: int) -> list[int]:
        values = self.node.numbers(name)
        if values is None:
            return [lowest] * count
        if len(values) != count or min(values) < lowest:
            self.node.refuse(name, f"needs {count} entries of {lowest} or more, not {quote(values)}")
        return values

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.rank(3, 5)
        shape = generator.shape(rank, filled=range(2, rank))
        widths = [2, 1] if generator.is_big else [2, 1, 3]
        kernel = [generator.pick(widths) for _ in shape[2:]]
        if generator.size == "large" and math.prod(shape) < FLOAT32_INTEGERS // 2:
            # Just wide enough for indices that a float32 cannot hold.
            kernel = [1] * (rank - 3) + [FLOAT32_INTEGERS // math.prod(shape) + 2]
        overlaps = generator.size != "large" and generator.flag("overlap", one_in=4)
        strides = [generator.integer(1, 3) for _ in kernel] if overlaps else kernel
        pads = [generator.integer(0, (k - 1) // 2) for k in kernel * 2] if generator.flag("pads", one_in=4) else None
        trims = np.reshape(pads or [0] * 2 * len(kernel), (2, -1)).sum(0)
        unpooled = [*shape[:2], *((np.array(shape[2:]) - 1) * strides + kernel - trims).tolist()]
        if is_given := generator.flag("output_shape", one_in=3):
            unpooled[2:] = [length + generator.integer(0, 1) for length in unpooled[2:]]
        indices = _draw_indices(generator, shape, unpooled, kernel, strides)
        x, given = generator.tensor(generator.dtype(), shape), int64s(unpooled) if is_given else None
        return generator.case([x, indices, given], kernel_shape=kernel, strides=strides, pads=pads)

    def answers(self) -> list[Answer]:
        (output,) = self.outputs
        targets, updates = self.indices.numpy().ravel(), self.x.numpy().ravel()

        def offsets(chunk: Chunk) -> Array:
            return np.where((targets[chunk] >= 0) & (targets[chunk] < output.size), targets[chunk], -1)

        zeros = np.zeros(output.size, updates.dtype)
        return [scattered(self.node, output, zeros, updates[:, None], targets.shape, offsets)]


def _draw_indices(
    generator: CaseGenerator, shape: Shape, unpooled: list[int], kernel: list[int], strides: list[int]
) -> Array:
    random, size = generator.random(), math.prod(unpooled)
    kind = generator.pick(["pooled", "pooled", "anywhere", "out_of_range"], "indices")
    if kind == "anywhere":
        return random.integers(0, max(size, 1), shape)
    if kind == "out_of_range":
        near_the_range = random.integers(-2, size + 3, shape)
        # One index in eight gets a high word, which a kernel that reads 32 bits would miss.
        has_high_word = random.integers(0, 8, shape) == 7
        return near_the_range + np.where(has_high_word, 1 << 32, 0)
    # Each index lies in its own window, as MaxPool would give it.
    indices = np.zeros(shape, np.int64)
    windows = zip(np.indices(shape, sparse=True), [1, 1, *strides], [1, 1, *kernel], unpooled, strict=True)
    for position, stride, window, length in windows:
        within = random.integers(0, window, shape) if window > 1 else 0
        indices = indices * length + np.minimum(position * stride + within, length - 1)
    return indices
