"""MatMulNBits, which is also each projection of the operators that fuse several."""

import math
from collections.abc import Mapping

import numpy as np

from opverify.caching import cached_property
from opverify.errors import NotCovered
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.sums import spread
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import checked
from opverify.oracle.core.readings import FLOAT16_ARITHMETIC
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.block_quantised import cases
from opverify.oracle.ops.block_quantised.accuracy_level import FLOAT16, read_accuracy_level, with_narrowed_factors
from opverify.oracle.ops.block_quantised.product import QuantisedBound, QuantisedProduct, Signs, read_length
from opverify.oracle.ops.block_quantised.weights import (
    SMALLEST_BLOCK,
    BlockWeights,
    Rows,
    middle_level,
    pack,
    read_bits,
    read_block_size,
)
from opverify.oracle.ops.products.contraction.sum_of_products import Addend
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array, Shape
from opverify.types.packing import BYTE_BITS
from opverify.types.tensor import Tensor

_SMALLEST_FUSED_BLOCK = 8
"""The fused operators' schemas set no limit, and published tests of them go down to this."""
_OFFSET_SUMS = 2
"""The sum over a block's levels, and the sum that its zero point multiplies."""


class MatMulNBits(QuantisedProduct, ops=["com.microsoft.MatMulNBits"]):
    weight_roundings = 1

    def __init__(self, node: Node, prefix: str = "", columns: str = "N") -> None:
        """In a fused operator's node the inputs' names have a `prefix`, and `columns` names another attribute."""
        super().__init__(node)
        if node.attributes.get("weight_prepacked"):
            raise NotCovered("attributes.weight_prepacked", "weights in CUDA's own layouts are not covered")
        self.prefix, self.bits, self.accuracy_level = prefix, read_bits(node), read_accuracy_level(node)
        self.block_size = read_block_size(node, _SMALLEST_FUSED_BLOCK if prefix else SMALLEST_BLOCK)
        self.declare(read_length(node, "K"), read_length(node, columns))
        self.blocks, self.largest_level = ceil_div(self.terms, self.block_size), 1 << self.bits
        self.levels, self.scales = node.input(f"{prefix}B"), node.input(f"{prefix}scales")
        self.zeros, self.groups = node.optional("zero_points"), node.optional("g_idx")
        self.factors = [node.input("A"), self.scales]
        if node.optional(f"{prefix}bias") is not None:
            self._require_shape(f"{prefix}bias", (self.columns,))
            self.addend = Addend(self.position("bias"), (self.columns,))
        packed = (self.columns, self.blocks, self.block_size * self.bits // BYTE_BITS)
        given = self.levels.shape
        if 0 in given and len(given) == len(packed) and all(n in (0, m) for n, m in zip(given, packed, strict=True)):
            # Empty weights stand for a projection that is left out. Nothing else is read.
            self.terms = self.work = 0
            return
        self._require_shape(f"{prefix}B", packed)
        self._require_matrix(f"{prefix}scales", self.blocks)
        self._check_zero_points()
        self._check_groups()

    def position(self, name: str) -> int:
        """Of this projection's input with MatMulNBits' `name`."""
        position = self.node.position(self.prefix + name)
        assert position is not None
        return position

    def _require_shape(self, name: str, *shapes: Shape) -> None:
        if (given := self.node.input(name).shape) not in shapes:
            wanted = " or ".join(str(list(shape)) for shape in dict.fromkeys(shapes))
            self.node.refuse(name, f"must have shape {wanted}, not {list(given)}")

    def _require_matrix(self, name: str, width: int) -> None:
        """With a row for each column of the output. Older models hold it flat."""
        self._require_shape(name, (self.columns, width), (self.columns * width,))

    def _check_zero_points(self) -> None:
        if self.zeros is None:
            return
        if self.zeros.dtype == "uint8":
            self._require_matrix("zero_points", ceil_div(self.blocks * self.bits, BYTE_BITS))
            return
        if self.zeros.dtype != self.scales.dtype:
            self.node.refuse("zero_points", f"must be uint8, or {self.scales.dtype} like A, not {self.zeros.dtype}")
        self._require_matrix("zero_points", self.blocks)
        self.factors.append(self.zeros)
        self.weight_roundings += 1

    def _check_groups(self) -> None:
        if self.groups is None:
            return
        self._require_shape("g_idx", (self.terms,), (self.blocks * self.block_size,))
        checked(self)  # The limits come before the reading of any data.
        for group in (self.groups.numpy().min(), self.groups.numpy().max()):
            if not 0 <= group < self.blocks:
                self.node.refuse("g_idx", f"{group} is out of range for {self.blocks} blocks")

    @cached_property
    def weights(self) -> BlockWeights:
        def matrix(tensor: Tensor) -> Array:
            return tensor.numpy().reshape(self.columns, -1)

        zeros = matrix(self.zeros) if self.zeros else None
        groups = self.groups.numpy() if self.groups else None
        levels, scales = matrix(self.levels), matrix(self.scales)
        return BlockWeights(levels, scales, zeros, self.bits, self.block_size, self.terms, groups)

    def weight_rows(self, columns: Rows) -> Array:
        return self.weights.rows(columns)

    def bound(self) -> QuantisedBound:
        is_narrowed = self.accuracy_level == FLOAT16 and self.node.reads(FLOAT16_ARITHMETIC)
        return _Bound(self, "float16" if is_narrowed else None)

    def stored(self, weights: Array, signs: Signs) -> Mapping[int, Array]:
        # Levels that are multiples of a large step keep a block's sum exact even before the zero point is taken off.
        middle = middle_level(self.bits)
        step = middle // 2
        padded = np.pad(weights.astype(np.int16), [(0, 0), (0, -self.terms % self.block_size)])
        floats = NUMPY_DTYPES[self.scales.dtype]
        inputs = {
            "B": np.resize(pack(middle + step * padded, self.bits), self.levels.shape),
            "scales": np.full(self.scales.shape, 1 / step, floats),
        }
        if self.zeros is not None:
            zero = pack(np.full(BYTE_BITS, middle), self.bits)[0] if self.zeros.dtype == "uint8" else middle
            inputs["zero_points"] = np.full(self.zeros.shape, zero, NUMPY_DTYPES[self.zeros.dtype])
        if self.addend is not None:
            inputs["bias"] = signs(self.addend.shape)
        return {self.position(name): array for name, array in inputs.items()}

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, bits, extents = generator.dtype(), cases.draw_bits(generator), cases.draw_extents(generator)
        a = generator.tensor(dtype, (*extents.leading, extents.terms))
        levels, scales = cases.draw_weights(generator, dtype, extents, bits)
        zeros, groups = _draw_zero_points(generator, dtype, extents, bits), None
        if generator.flag("g_idx", one_in=8):
            groups = generator.random().permutation(extents.terms).astype(np.int32) // extents.block
        if generator.flag("flat_parameters", one_in=6):
            scales, zeros = _flattened(scales), zeros and _flattened(zeros)
        if generator.size == "small" and generator.flag("empty_weights", one_in=40):
            levels = Tensor.from_numpy(np.empty((0, *levels.shape[1:]), np.uint8))
        inputs = [a, levels, scales, zeros, groups, cases.draw_bias(generator, dtype, extents.columns)]
        lengths = {"K": extents.terms, "N": extents.columns, "block_size": extents.block}
        return generator.case(inputs, None, bits=bits, accuracy_level=cases.draw_accuracy_level(generator), **lengths)


def _draw_zero_points(generator: CaseGenerator, dtype: str, extents: cases.Extents, bits: int) -> Tensor | None:
    match generator.pick(["none", "none", "packed", "packed", "float"], "zero_points"):
        case "packed":
            return cases.draw_uniform(generator, "uint8", (extents.columns, ceil_div(extents.blocks * bits, BYTE_BITS)))
        case "float":
            return cases.draw_uniform(generator, dtype, (extents.columns, extents.blocks), low=0, high=2**bits - 1)
    return None


def _flattened(tensor: Tensor) -> Tensor:
    if tensor.generate is None:
        return Tensor.from_numpy(tensor.numpy().ravel())
    return Tensor(dtype=tensor.dtype, shape=(tensor.size,), generate=tensor.generate)


class _Bound(QuantisedBound):
    def __init__(self, op: MatMulNBits, working: str | None) -> None:
        super().__init__(op, working)
        self._n_bits = op

    def _with_weights_restored(self, estimate: Estimate, chunk: Chunk, norm: Array) -> Estimate:
        op, precision = self._n_bits, estimate.precision
        estimate = super()._with_weights_restored(estimate, chunk, norm)
        # A kernel may take the zero point off late, as scale * (sum(a * level) - zero * sum(a)) for each block.
        # Those sums round at the size of the offsets, however small the weights are.
        offsets = op.remembered_if_small(chunk, "offsets", lambda: self._size_of_offsets(chunk))
        error = spread(precision, np.zeros(()), np.ones(()), min(op.block_size, op.terms), roundings=1)
        estimate = estimate.off_by(lambda: math.sqrt(_OFFSET_SUMS) * error * offsets)
        return with_narrowed_factors(op, estimate, chunk, norm, op.accuracy_level)

    def _size_of_offsets(self, chunk: Chunk) -> Array:
        """The natural size of the blocks' sums of a * zero * scale, taken together."""
        op, weights = self._n_bits, self._n_bits.weights

        def squared_sizes() -> Array:
            a = op.finite_left(chunk)
            return np.asarray(weights.sums_by_block(np.square(a)) + np.square(weights.sums_by_block(a)))

        def squared_offsets(columns: slice) -> Array:
            return np.square(finite_or_zero(weights.zero_points(columns) * weights.scales[columns].astype(np.float64)))

        return np.sqrt(op.times(op.remembered(chunk[:-1], "block sizes", squared_sizes), squared_offsets, chunk))

    def _flushed_weights(self, chunk: Chunk, smallest: float) -> Array:
        """A subnormal scale loses its whole block, although the block's weights need not be subnormal."""
        op, weights = self._n_bits, self._n_bits.weights

        def largest_losses(columns: slice) -> Array:
            scales = np.abs(finite_or_zero(weights.scales[columns].astype(np.float64)))
            zeros = np.abs(finite_or_zero(weights.zero_points(columns)))
            with_zeros = np.where(zeros < smallest, scales * zeros, 0)
            return np.where(scales < smallest, scales * (op.largest_level + zeros), with_zeros)

        def block_magnitudes() -> Array:
            return weights.sums_by_block(np.abs(op.finite_left(chunk)))

        def compute() -> Array:
            return op.times(op.remembered(chunk[:-1], "block magnitudes", block_magnitudes), largest_losses, chunk)

        return op.remembered_if_small(chunk, "flushed weights", compute)
