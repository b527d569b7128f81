"""Trilu and EyeLike, which keep a band of diagonals."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opverify.oracle.compute.arrays import store
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.type_codes import TYPE_CODES, named_dtype
from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array


class Diagonal(Operator):
    """Keeps the elements of the last two axes whose column minus row is from `lowest` to `highest`."""

    lowest: int
    highest: int

    def __init__(self, node: Node, dtype: str, k: int, below: bool, above: bool) -> None:
        super().__init__(node)
        self.data = node.input(0)
        rows, columns = self.data.shape[-2:]
        k = min(max(k, -rows), columns)
        self.lowest = -rows if below else k
        self.highest = columns if above else k
        self.outputs = [node.output(dtype, self.data.shape)]

    def band(self, chunk: Chunk, inside: Array) -> Array:
        """`inside` where an element is kept and 0 elsewhere, as a view of one entry for each diagonal."""
        rows, columns = chunk[-2:]
        offsets = np.arange(columns.start - rows.stop + 1, columns.stop - rows.start)
        diagonals = ((offsets >= self.lowest) & (offsets <= self.highest)) * inside
        return sliding_window_view(diagonals, columns.stop - columns.start)[::-1]


class Trilu(Diagonal, ops=["Trilu"]):
    def __init__(self, node: Node) -> None:
        data, k, upper = node.input(0), node.scalar("k"), node.flag("upper")
        if len(data.shape) < 2:
            node.refuse(0, f"must have rank 2 or more, not shape {list(data.shape)}")
        super().__init__(node, data.dtype, 0 if k is None else int(k), below=not upper, above=upper)

    def answers(self) -> list[Answer]:
        data = self.data.numpy()
        bits = f"i{data.itemsize}"

        def write(chunk: Chunk, part: Array) -> None:
            # A mask of all ones or all zeros, since multiplying would turn an infinity into NaN.
            np.bitwise_and(data[chunk].view(bits), self.band(chunk, np.array(-1, bits)), out=part.view(bits))

        return [Answer.written(self.outputs[0], write)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        data = generator.tensor(generator.dtype(), generator.shape(generator.rank(2)))
        k = generator.pick([None, 0, 1, -1, 3, -2, 2**32, -40])
        upper = generator.pick([None, 0, 1], "upper")
        return generator.case([data, None if k is None else int64s([k]).reshape(())], upper=upper)


class EyeLike(Diagonal, ops=["EyeLike"]):
    def __init__(self, node: Node) -> None:
        data = node.input(0)
        if len(data.shape) != 2:
            node.refuse(0, f"must have rank 2, not shape {list(data.shape)}")
        super().__init__(node, named_dtype(node, "dtype") or data.dtype, node.attributes["k"], below=False, above=False)

    def answers(self) -> list[Answer]:
        one = np.ones((), NUMPY_DTYPES[self.outputs[0].dtype])
        return [Answer.written(self.outputs[0], lambda chunk, part: store(part, self.band(chunk, one)))]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        data = generator.tensor(generator.dtype(), generator.shape(2))
        dtype = TYPE_CODES[generator.output_dtype("to")] if generator.flag() else None
        return generator.case([data], dtype=dtype, k=generator.pick([None, 1, -1, 3, -2, 40]))
