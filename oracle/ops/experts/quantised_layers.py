"""QMoE's layers, one class for each way to store weights."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import ml_dtypes
import numpy as np

from opverify.errors import NotCovered
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sums import spread
from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Concern, Reading
from opverify.oracle.ops.attention.dot_products import Vectors, dot_products
from opverify.oracle.ops.block_quantised.accuracy_level import INT8, WIDE_BLOCK, int8_steps
from opverify.oracle.ops.block_quantised.weights import BlockWeights, middle_level, read_block_size, unpack
from opverify.oracle.ops.experts.layer import Layer
from opverify.oracle.ops.recurrences.shapes import require_shape
from opverify.types.dtypes import NUMPY_DTYPES, Array, Shape
from opverify.types.packing import BYTE_BITS

INT8_ACTIVATIONS = Reading(
    "int8_activations", "what the experts multiply by their weights is quantised to int8 in blocks", Concern.PRECISION
)
FP4_NUMBERS = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float32)
FP4_FORMATS = {"fp4": (32, "float8_e8m0fnu"), "nvfp4": (16, "float8_e4m3fn")}
"""The length of a block, and the dtype of its scale."""
_WIDTHS = (2, 3, 4, 8)
_WIDE_FLOATS = ("float32", "float16", "bfloat16")
_OFFSET_SUMS = 2
"""The sum over a block's levels, and the sum that its zero point multiplies."""


def read_width(node: Node, layer: str) -> int:
    name = f"{layer}_expert_weight_bits"
    if node.attributes[name] is None:
        name = "expert_weight_bits"
    bits: int = node.attributes[name]
    if bits not in _WIDTHS:
        node.refuse(name, f"must be 2, 3, 4 or 8, not {bits}")
    return bits


def levels_of(packed: Array, bits: int, count: int) -> Array:
    """The first `count` along the last axis, as plain numbers. Those of 3 bits straddle bytes."""
    if BYTE_BITS % bits == 0:
        return unpack(packed, bits)[..., :count].astype(np.int16)
    stream = np.unpackbits(packed, axis=-1, count=count * bits, bitorder="little")
    return np.asarray(stream.reshape(*packed.shape[:-1], count, bits) @ (1 << np.arange(bits, dtype=np.int16)))


def packed_levels(levels: Array, bits: int) -> Array:
    """The inverse of `levels_of`."""
    stream = np.unpackbits(levels.astype(np.uint8)[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(stream.reshape(*levels.shape[:-1], levels.shape[-1] * bits), axis=-1, bitorder="little")


class QuantisedLayer(Layer, ABC):
    bits: int
    block: int
    """The terms that share a scale."""

    def __init__(self, node: Node, name: str, experts: int, rows: int, terms: int) -> None:
        self.scales_name, self.zeros_name = f"{name}_scales", f"{name}_zero_points"
        self.global_name = f"{name}_global_scale"
        super().__init__(node, name, experts, rows, terms)
        self.scales, self.zeros, self.global_scale = map(
            node.optional, (self.scales_name, self.zeros_name, self.global_name)
        )

    @property
    def blocks(self) -> int:
        """In a row."""
        return max(ceil_div(self.terms, self.block), 1)

    @abstractmethod
    def quantised(self, expert: int, rows: slice) -> BlockWeights:
        """Some rows of an expert's weights."""

    def _require(self, name: str, dtypes: tuple[str, ...], *shapes: Shape) -> None:
        if name == "fc3_global_scale":
            raise NotCovered("attributes.quant_type", "fc3 has no global scale, which this format needs")
        if (dtype := self.node.input(name).dtype) not in dtypes:
            self.node.refuse(name, f"must be {' or '.join(dtypes)} with this quant_type, not {dtype}")
        require_shape(self.node, name, *shapes)

    def _forbid(self, name: str) -> None:
        if self.node.optional(name) is not None:
            self.node.refuse(name, "must be left out with this quant_type")

    def _require_whole_blocks(self) -> None:
        if self.terms % self.block:
            self.node.refuse("block_size", f"{self.block} does not divide the {self.terms} terms of {self.name}")

    def _unit_scales(self) -> dict[str, Array]:
        given = {self.scales_name: self.scales, self.global_name: self.global_scale}
        return {name: np.ones(each.shape, NUMPY_DTYPES[each.dtype]) for name, each in given.items() if each}

    def _products(self, precision: Precision, left: Vectors, expert: int, rows: slice) -> tuple[Estimate, Array]:
        stored = self.quantised(expert, rows)
        weights = Estimate(precision, stored.rows(np.s_[:]))
        if precision.flushed_below:
            is_tiny = np.abs(stored.scales.astype(np.float64)) < precision.flushed_below
            is_flushed = is_tiny[:, stored.block_of(np.arange(self.terms))]
            weights = weights.off_by(lambda: np.abs(weights.value) * is_flushed)
        # A scale of 1 pays for the roundings of the real ones, wherever a kernel applies them.
        products = dot_products(precision, left, Vectors.of(weights), scale=1.0)
        return products.off_by(lambda: self._from_offsets(precision, left.value, stored)), weights.value

    def _from_offsets(self, precision: Precision, x: Array, stored: BlockWeights) -> Array:
        """A kernel may take the zero point off late, from each block's sum, which then rounds at the offset's size."""
        sizes = stored.sums_by_block(np.square(x)) + np.square(stored.sums_by_block(x))
        offsets = np.square(stored.zero_points(np.s_[:]) * stored.scales.astype(np.float64))
        share = spread(precision, np.zeros(()), np.ones(()), self.block, roundings=1)
        return finite_or_zero(np.sqrt(_OFFSET_SUMS * sizes @ offsets.T) * share)


class IntegerLayer(QuantisedLayer):
    def __init__(self, node: Node, name: str, experts: int, rows: int, terms: int) -> None:
        self.bits = read_width(node, name)
        self.has_blocks = bool(node.attributes["block_size"])
        self.block = read_block_size(node) if self.has_blocks else max(terms, 1)
        if node.attributes["weights_prepacked"] == 1:
            raise NotCovered("attributes.weights_prepacked", "weights in a provider's own layout are not covered")
        if terms * self.bits % BYTE_BITS:
            node.refuse(f"{name}_experts_weights", f"rows of {terms} weights of {self.bits} bits fill no whole bytes")
        super().__init__(node, name, experts, rows, terms)
        self._require_whole_blocks()
        self._require(self.weights_name, ("uint8",), self.stored_shape)
        self._forbid(self.global_name)
        if self.has_blocks:
            blocks = terms // self.block
            self._require(self.scales_name, _WIDE_FLOATS, (experts, rows, blocks))
            require_shape(node, self.zeros_name, (experts, rows, ceil_div(blocks * self.bits, BYTE_BITS)))
        else:
            self._require(self.scales_name, _WIDE_FLOATS, (experts, rows), (experts, rows, 1))
            require_shape(node, self.zeros_name, (experts, ceil_div(rows * self.bits, BYTE_BITS)))

    @property
    def stored_shape(self) -> Shape:
        return self.experts, self.rows, self.terms * self.bits // BYTE_BITS

    def quantised(self, expert: int, rows: slice) -> BlockWeights:
        scales = self.node.input(self.scales_name).numpy()[expert].reshape(self.rows, self.blocks)[rows]
        if self.zeros is None:
            zeros = np.full(scales.shape, middle_level(self.bits))
        elif self.has_blocks:
            zeros = levels_of(self.zeros.numpy()[expert, rows], self.bits, self.blocks)
        else:
            zeros = levels_of(self.zeros.numpy()[expert], self.bits, self.rows)[rows, None]
        levels = levels_of(self.stored.numpy()[expert, rows], self.bits, self.terms)
        return BlockWeights(levels, scales, zeros, self.bits, self.block, self.terms)

    def holding(self, ones: Array) -> dict[str, Array]:
        middle = middle_level(self.bits)
        levels = packed_levels(ones.astype(np.uint8) + middle, self.bits)
        inputs = {self.weights_name: np.broadcast_to(levels, self.stored.shape)} | self._unit_scales()
        if self.zeros is not None:
            row = packed_levels(np.full(self.blocks if self.has_blocks else self.rows, middle), self.bits)
            inputs[self.zeros_name] = np.broadcast_to(row, self.zeros.shape)
        return inputs

    @property
    def may_be_int8(self) -> bool:
        """The schema allows that at one accuracy_level. The CPU provider may always take it for 2 or 8 bits."""
        return self.node.attributes["accuracy_level"] == INT8 or (self.has_blocks and self.bits in (2, 8))

    def apply(self, x: Estimate, expert: int) -> tuple[Estimate, Array]:
        if self.may_be_int8 and self.terms and x.precision.tracks_errors and self.node.reads(INT8_ACTIVATIONS):
            # The losses fill their range evenly, so they scatter as far as other errors with twice the bound do.
            x = replace(x, error=x.error + int8_steps(finite_or_zero(x.value), max(self.block, WIDE_BLOCK)))
        return super().apply(x, expert)


class Fp8Layer(QuantisedLayer):
    """With a scale for each square of weights, or else one for each expert."""

    bits = BYTE_BITS

    def __init__(self, node: Node, name: str, experts: int, rows: int, terms: int) -> None:
        super().__init__(node, name, experts, rows, terms)
        side: int = max(node.attributes["block_size"] or 0, 0)
        self.block, self.rows_per_scale = min(side or terms, terms) or 1, min(side or rows, rows) or 1
        self._require(self.weights_name, ("float8_e4m3fn",), self.stored_shape)
        self._forbid(self.zeros_name)
        self._forbid(self.global_name if side else self.scales_name)
        if side:
            self._require(self.scales_name, _WIDE_FLOATS, (experts, math.ceil(rows / side), math.ceil(terms / side)))
        else:
            self._require(self.global_name, ("float32",), (experts,))

    def quantised(self, expert: int, rows: slice) -> BlockWeights:
        of_expert = self.node.input(self.scales_name if self.scales else self.global_name).numpy()[expert]
        scales = np.reshape(of_expert, (-1, self.blocks))[np.arange(self.rows)[rows] // self.rows_per_scale]
        levels = self.stored.numpy()[expert, rows].astype(np.float32)
        return BlockWeights(levels, scales, None, self.bits, self.block, self.terms)

    def holding(self, ones: Array) -> dict[str, Array]:
        return super().holding(ones) | self._unit_scales()


class Fp4Layer(QuantisedLayer):
    """MXFP4 and NVFP4. A byte holds two rows' weights for one term, unless the layer is row-major."""

    bits = 4

    def __init__(self, node: Node, name: str, experts: int, rows: int, terms: int) -> None:
        kind = node.attributes["quant_type"]
        self.block, scale_dtype = FP4_FORMATS[kind]
        self.is_row_major = kind == "nvfp4" and node.attributes["weights_prepacked"] == 1
        if node.attributes["block_size"] not in (None, 0, self.block):
            node.refuse("block_size", f"must be {self.block} for {kind}, not {node.attributes['block_size']}")
        if rows % 2:
            node.refuse(f"{name}_experts_weights", f"{rows} rows of 4 bits fill no whole bytes")
        super().__init__(node, name, experts, rows, terms)
        self._require_whole_blocks()
        self._require(self.weights_name, ("uint8",), self.stored_shape)
        self._require(self.scales_name, (scale_dtype,), (experts, rows, terms // self.block))
        self._require(self.global_name, ("float32",), (experts,))
        self._forbid(self.zeros_name)

    @property
    def stored_shape(self) -> Shape:
        return self.experts, self.terms, self.rows // 2

    def quantised(self, expert: int, rows: slice) -> BlockWeights:
        packed, (first, end, _) = self.stored.numpy()[expert], rows.indices(self.rows)
        if self.is_row_major:
            codes = unpack(packed.reshape(self.rows, -1)[rows], self.bits)
        else:
            codes = unpack(packed[:, first // 2 : ceil_div(end, 2)], self.bits).T[first % 2 :][: end - first]
        scales = self.node.input(self.scales_name).numpy()[expert, rows].astype(np.float64)
        scales *= self.node.input(self.global_name).numpy()[expert]
        return BlockWeights(np.ascontiguousarray(FP4_NUMBERS[codes]), scales, None, self.bits, self.block, self.terms)

    def holding(self, ones: Array) -> dict[str, Array]:
        codes = ones * FP4_NUMBERS.tolist().index(1)
        packed = packed_levels(codes if self.is_row_major else codes.T, self.bits).reshape(self.stored.shape[1:])
        return {self.weights_name: np.broadcast_to(packed, self.stored.shape)} | self._unit_scales()
