"""GatherBlockQuantized."""

import math

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero, relative
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.compute.shapes import ceil_div, with_axis
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.block_quantised import cases
from opverify.oracle.ops.block_quantised.weights import BlockWeights, read_bits, read_block_size
from opverify.oracle.ops.indexing.addressing import draw_indices, draw_listing
from opverify.types.case import Case
from opverify.types.dtypes import SMALL_FLOATS, Array, Shape, is_float
from opverify.types.packing import bit_width
from opverify.types.tensor import Tensor

_INT4_BITS = 4
_DATA_DTYPES = ["uint8"] * 8 + ["int4", "uint4"] * 4 + [name for name in SMALL_FLOATS if "e8m0" not in name]
_LONG_ROWS = {"medium": (96, 256, 1040), "model": (576, 896, 2048, 3072, 4096), "large": (1 << 17, 1 << 19)}


class GatherBlockQuantized(Operator, ops=["com.microsoft.GatherBlockQuantized"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.data, self.indices, self.scales = node.input("data"), node.input("indices"), node.input("scales")
        self.zeros = node.optional("zero_points")
        if not self.data.shape:
            node.refuse("data", "must have rank 1 or more, and is a scalar")
        self.gather_axis, self.quantize_axis = (
            node.axes(name, [node.attributes[name]], len(self.data.shape))[0]
            for name in ("gather_axis", "quantize_axis")
        )
        self.bits = self._read_bits()
        self.per_element = bit_width(self.data.dtype) // self.bits
        """The levels in one element of the data, or of the zero points."""
        self.shape = (*self.data.shape[:-1], self.data.shape[-1] * self.per_element)
        """Of the data, counted in levels."""
        length = self.shape[self.quantize_axis]
        is_one_block = is_float(self.data.dtype) and node.attributes["block_size"] == 0
        self.block_size = max(length, 1) if is_one_block else read_block_size(node)
        self.block_shape = with_axis(self.shape, self.quantize_axis, ceil_div(length, self.block_size))
        self._check_parameters()
        before, after = self.shape[: self.gather_axis], self.shape[self.gather_axis + 1 :]
        self.outputs = [node.output(self.scales.dtype, before + self.indices.shape + after)]

    def _read_bits(self) -> int:
        node, dtype = self.node, self.data.dtype
        if dtype != "uint8":
            if not is_float(dtype) and node.attributes["bits"] != _INT4_BITS:
                node.refuse("bits", f"must be {_INT4_BITS} for {dtype} data, not {node.attributes['bits']}")
            return bit_width(dtype)
        if self.gather_axis != 0:
            node.refuse("gather_axis", "must be 0 for uint8 data")
        if self.quantize_axis != len(self.data.shape) - 1 or self.quantize_axis == 0:
            node.refuse("quantize_axis", "must be the last axis for uint8 data, and differ from gather_axis")
        return read_bits(node)

    def _check_parameters(self) -> None:
        node, given, wanted = self.node, self.scales.shape, self.block_shape
        if is_float(self.data.dtype) and len(given) == len(wanted):
            # One scale may serve a whole axis, other than the quantised one.
            pairs = enumerate(zip(given, wanted, strict=True))
            wanted = tuple(1 if own == 1 and axis != self.quantize_axis else full for axis, (own, full) in pairs)
        if given != wanted:
            node.refuse("scales", f"must have shape {list(self.block_shape)}, not {list(given)}")
        if self.zeros is None:
            return
        if is_float(self.data.dtype):
            node.refuse("zero_points", f"{self.data.dtype} data has none")
        packed = (*wanted[:-1], ceil_div(wanted[-1], self.per_element))
        if self.zeros.shape != packed:
            node.refuse("zero_points", f"must have shape {list(packed)}, not {list(self.zeros.shape)}")

    @cached_property
    def weights(self) -> BlockWeights:
        """The data as rows along the quantised axis."""

        def matrix(array: Array) -> Array:
            return np.moveaxis(array, self.quantize_axis, -1).reshape(-1, array.shape[self.quantize_axis])

        scales = matrix(np.broadcast_to(self.scales.numpy(), self.block_shape))
        zeros = matrix(self.zeros.numpy()) if self.zeros else None
        length = self.shape[self.quantize_axis]
        return BlockWeights(matrix(self.data.numpy()), scales, zeros, self.bits, self.block_size, length)

    def sources(self, places: tuple[Array, ...]) -> tuple[Array, Array, Array]:
        """For some places in the output: their rows of `weights`, their positions in those, and which are in range."""
        axis, end = self.gather_axis, self.gather_axis + len(self.indices.shape)
        index, length = np.asarray(self.indices.numpy()[places[axis:end]], np.int64), self.shape[axis]
        is_in_range = (index >= -length) & (index < length)
        in_data = [*places[:axis], np.asarray(index % length), *places[end:]]
        rows = np.zeros((), np.int64)
        for other, (place, count) in enumerate(zip(in_data, self.shape, strict=True)):
            if other != self.quantize_axis:
                rows = rows * count + place
        return rows, in_data[self.quantize_axis], is_in_range

    def answers(self) -> list[Answer]:
        (output,) = self.outputs
        if not self.data.size:
            # Every index is out of range, if there is any output at all.
            return [Answer.whole(output, np.zeros(output.shape, np.float32))]
        weights, precision = self.weights, Precision.of(self.node, output.dtype)
        self.indices.numpy()  # Generated data is made here, once, and not in each thread.

        def block(chunk: Chunk, bounded: bool) -> Block:
            rows, positions, is_in_range = self.sources(np.ix_(*(np.arange(cut.start, cut.stop) for cut in chunk)))
            blocks, working = weights.block_of(positions), precision.tracking(bounded)
            zero, scale = weights.zero_at(rows, blocks), Estimate.read(working, weights.scale_at(rows, blocks))
            y = Estimate.read(working, weights.level_at(rows, positions) - zero) * scale
            # As level * scale - zero * scale, both products round at the size of the offset.
            y = y.off_by(lambda: finite_or_zero(relative(zero * scale.value, precision.ulp)))
            if not is_in_range.all():
                y = y.where(np.broadcast_to(is_in_range, y.value.shape), Estimate(working, np.zeros(y.value.shape)))
            return y.block(output.dtype)

        return [Answer(output, block)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        stored, dtype = generator.pick(_DATA_DTYPES, "data"), generator.output_dtype()
        bits = cases.draw_bits(generator) if stored == "uint8" else bit_width(stored)
        per_element, block = bit_width(stored) // bits, cases.draw_block_size(generator)
        rank = generator.pick([2, 2, 2, 3] + ([] if stored == "uint8" else [1]), "rank")
        is_table = stored == "uint8" or generator.is_big or not generator.flag("other_axes")
        gather_axis, quantize_axis = (0, -1) if is_table else (generator.axis(rank), generator.axis(rank))
        shape = _draw_shape(generator, rank, quantize_axis % rank, block, per_element)
        is_one_block = is_float(stored) and generator.flag("one_block", one_in=3)
        blocks = with_axis(shape, quantize_axis % rank, 1 if is_one_block else ceil_div(shape[quantize_axis], block))

        def levels(counted: Shape) -> Tensor:
            if is_float(stored):
                return generator.tensor(stored, counted)
            return cases.draw_uniform(generator, stored, (*counted[:-1], ceil_div(counted[-1], per_element)))

        zeros = levels(blocks) if not is_float(stored) and generator.flag("zero_points") else None
        if is_float(stored) and generator.flag("shared_scales", one_in=3):
            blocks = tuple(length if axis == quantize_axis % rank else 1 for axis, length in enumerate(blocks))
        scales = cases.draw_scales(generator, dtype, blocks, 1)
        reach = shape[gather_axis] + 2 * generator.flag("out_of_range", one_in=8)
        indices = draw_indices(generator, draw_listing(generator, shape[gather_axis]), reach, negative=True)
        return generator.case(
            [levels(shape), indices, scales, zeros],
            bits=None if is_float(stored) else bits,
            block_size=0 if is_one_block else block,
            gather_axis=gather_axis,
            quantize_axis=quantize_axis,
        )


def _draw_shape(generator: CaseGenerator, rank: int, quantize_axis: int, block: int, per_element: int) -> Shape:
    """The data's shape, counted in levels."""
    if generator.size == "small":
        length = block * generator.pick([1, 2, 3, 5])
    else:
        length = generator.pick(_LONG_ROWS[generator.size])
    if generator.flag("short_last_block", one_in=4):
        length -= generator.pick([block // 2, 4, 1]) % length
    others = generator.shape(rank - 1, filled=range(rank), size="small")
    while generator.size == "large" and math.prod(others) > 32:
        others = tuple(ceil_div(each, 2) for each in others)
    return (
        *others[:quantize_axis],
        ceil_div(generator.length(length), per_element) * per_element,
        *others[quantize_axis:],
    )
