"""Block-quantised weights on the device, as block_weights.wgsl reads them."""

from dataclasses import dataclass

from opverify.gpu.codegen.builder import VECTOR_BYTES, Builder, Scalar, Storage, Use
from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.ops.block_quantised.weights import middle_level
from opverify.types.packing import BYTE_BITS

_EIGHT = 8
"""No block is shorter, so 8 neighbouring weights share a scale."""
_LONGEST_UNIT = 32
_QUAD = 4
_QUADS_ACROSS = 8
"""So many quads of float32 fill a cache line."""


@dataclass(frozen=True)
class StoredWeights:
    """`rows` by `length` weights. Each row has whole blocks of packed levels, and whole bytes of packed zero points."""

    levels: Storage
    scales: Storage
    rows: int
    length: int
    bits: int
    block: int
    zeros: Storage | None = None
    groups: Storage | None = None
    """The block of each position in a row, if blocks are not runs of neighbours."""
    codebook: Storage | None = None
    """What each 4-bit level stands for, in place of its distance from a zero point. High bits then come first."""

    @property
    def blocks(self) -> int:
        """In a row."""
        return ceil_div(self.length, self.block)

    @property
    def unit(self) -> int:
        """The levels that one load of a product brings. They lie within one block."""
        return min(self.block, _LONGEST_UNIT, VECTOR_BYTES * BYTE_BITS // self.bits)

    @property
    def units(self) -> int:
        """In a row."""
        return self.blocks * self.block // self.unit

    def uses(self, level_words: int = 1) -> dict[str, Use]:
        """`level_words` is how many words of levels one load takes."""
        optional = {"zeros": self.zeros, "groups": self.groups, "codebook": self.codebook}
        uses = {"levels": self.levels.viewed_as("uint32").read(level_words), "scales": self.scales.read()}
        return uses | {name: storage.read() for name, storage in optional.items() if storage}

    def uniforms(self) -> dict[str, Scalar]:
        return {
            "blocks": self.blocks,
            "eights_shift": (self.block // _EIGHT).bit_length() - 1,
            "zero_bytes": ceil_div(self.blocks * self.bits, BYTE_BITS),
        }

    def constants(self) -> dict[str, object]:
        has_rows_of_words = self.scales.itemsize == 2 and self.blocks % 2 == 0
        return {"bits": self.bits, "default_zero": middle_level(self.bits), "has_rows_of_words": has_rows_of_words}

    def restored(self, build: Builder) -> Storage:
        """All the weights in float32, as `length` by `rows`."""
        y, lanes = build.scratch("float32", self.rows * self.length), 1 if self.rows % _QUAD else _QUAD
        units, eights = self.rows // lanes, ceil_div(self.length, _EIGHT)
        across = _QUADS_ACROSS if units >= _QUADS_ACROSS else 1
        build.dispatch(
            "restore_weights",
            ceil_div(units, across) * across * eights,
            self.uses() | {"y": y.write(lanes)},
            self.uniforms() | {"length": self.length, "units": units, "eights": eights},
            None,
            across=across,
            **self.constants(),
        )
        return y
