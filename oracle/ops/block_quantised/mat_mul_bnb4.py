"""MatMulBnb4: a level picks one of 16 numbers, and blocks run through the flattened weights."""

from collections.abc import Mapping

import numpy as np

from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.block_quantised import cases
from opverify.oracle.ops.block_quantised.product import QuantisedProduct, Signs, read_length
from opverify.oracle.ops.block_quantised.weights import Rows, pack, read_block_size, reversed_in_bytes
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array

BITS = 4
_FP4_MAGNITUDES = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
_NF4 = [
    *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453),
    *(-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0),
    *(0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224),
    *(0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
]
_CODEBOOKS = {0: np.array([*_FP4_MAGNITUDES, *-_FP4_MAGNITUDES], np.float32), 1: np.array(_NF4, np.float32)}
"""By quant_type: FP4 and NF4, as bitsandbytes defines them."""


class MatMulBnb4(QuantisedProduct, ops=["com.microsoft.MatMulBnb4"]):
    weight_roundings = 2
    largest_level = 1
    strides: tuple[int, int]
    """In the flattened weights, from one column of the output to the next and from one term to the next."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        node.choices["quant_type"] = list(_CODEBOOKS)
        if (kind := node.attributes["quant_type"]) not in _CODEBOOKS:
            node.refuse("quant_type", f"must be 0 for FP4 or 1 for NF4, not {kind}")
        self.codebook, self.block_size = _CODEBOOKS[kind], read_block_size(node)
        stored_rows, row_length = read_length(node, "N"), read_length(node, "K")
        self.count = stored_rows * row_length
        if node.flag("transB"):
            self.declare(terms=row_length, columns=stored_rows)
            self.strides = (row_length, 1)
        else:
            self.declare(terms=stored_rows, columns=row_length)
            self.strides = (1, row_length)
        for name, size in (("B", ceil_div(self.count, 2)), ("absmax", ceil_div(self.count, self.block_size))):
            if (given := node.input(name)).size != size:
                node.refuse(name, f"must hold {size} elements for these N, K and block_size, not {given.size}")
        self.levels, self.scales = node.input("B"), node.input("absmax")
        self.factors = [node.input("A"), self.scales]

    def weight_rows(self, columns: Rows) -> Array:
        chosen = np.arange(*columns.indices(self.columns)) if isinstance(columns, slice) else columns
        flat = chosen[:, None] * self.strides[0] + np.arange(self.terms) * self.strides[1]
        # A byte's first level lies in its high bits.
        levels = self.levels.numpy().ravel()[flat >> 1] >> (BITS * (~flat & 1)).astype(np.uint8) & 0xF
        scales = self.scales.numpy().ravel()[flat >> (self.block_size.bit_length() - 1)]
        return np.asarray(self.codebook.astype(np.float64)[levels] * scales.astype(np.float64))

    def stored(self, weights: Array, signs: Signs) -> Mapping[int, Array]:
        codes = np.array([np.argmax(self.codebook == number) for number in (-1, 0, 1)], np.uint8)
        levels = np.resize(codes[weights + 1], (self.columns, self.terms))
        flat = (levels if self.node.flag("transB") else levels.T).ravel()
        packed = reversed_in_bytes(pack(flat, BITS), BITS)
        return {1: packed.reshape(self.levels.shape), 2: np.ones(self.scales.shape, NUMPY_DTYPES[self.scales.dtype])}

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, extents = generator.dtype(), cases.draw_extents(generator)
        count, is_transposed = extents.terms * extents.columns, generator.pick([True, True, True, False], "transB")
        inputs = [
            generator.tensor(dtype, (*extents.leading, extents.terms)),
            cases.draw_levels(generator, (ceil_div(count, 2),)),
            cases.draw_scales(generator, dtype, (ceil_div(count, extents.block),), cls.largest_level),
        ]
        stored_rows, row_length = (extents.columns, extents.terms)[:: 1 if is_transposed else -1]
        return generator.case(
            inputs,
            K=row_length,
            N=stored_rows,
            block_size=extents.block,
            quant_type=generator.pick([1, 0], "quant_type"),
            transB=None if is_transposed else 0,
            training_mode=generator.pick([None, None, None, 1]),
        )
