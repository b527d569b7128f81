"""A matrix whose rows are quantised in blocks: weight = (level - zero point) * scale."""

from dataclasses import dataclass

import numpy as np

from opverify.oracle.core.node import Node
from opverify.types.dtypes import Array, widened
from opverify.types.packing import BYTE_BITS

LEVEL_BITS = (2, 4, 8)
SMALLEST_BLOCK = 16
Rows = slice | Array
"""Some rows of a matrix: a range, or a list of their numbers."""


def read_bits(node: Node) -> int:
    bits: int = node.attributes["bits"]
    if bits not in LEVEL_BITS:
        node.refuse("bits", f"must be 2, 4 or 8, not {bits}")
    return bits


def read_block_size(node: Node, smallest: int = SMALLEST_BLOCK) -> int:
    block: int = node.attributes["block_size"]
    if block < smallest or block.bit_count() != 1:
        node.refuse("block_size", f"must be a power of two and at least {smallest}, not {block}")
    return block


def middle_level(bits: int) -> int:
    """The zero point of packed levels that are given none."""
    return 1 << (bits - 1)


def unpack(packed: Array, bits: int) -> Array:
    """One byte for each level along the last axis. A byte's first level lies in its lowest bits."""
    levels, width = np.ascontiguousarray(packed), BYTE_BITS
    while width > bits:
        # Each byte becomes two, which get a half of its levels each.
        width //= 2
        pairs = levels.astype("<u2")
        pairs |= pairs << (BYTE_BITS - width)
        pairs &= ((1 << width) - 1) * 0x0101
        levels = pairs.view(np.uint8)
    return levels


def pack(levels: Array, bits: int) -> Array:
    """The inverse of `unpack`. Zeros fill up the last byte of a row."""
    per_byte = BYTE_BITS // bits
    padded = np.pad(levels.astype(np.uint8), [(0, 0)] * (levels.ndim - 1) + [(0, -levels.shape[-1] % per_byte)])
    return np.asarray(sum(padded[..., lane::per_byte] << (lane * bits) for lane in range(per_byte)), np.uint8)


def reversed_in_bytes(packed: Array, bits: int) -> Array:
    """The same levels, with those of each byte in the opposite order."""
    every_byte = np.arange(1 << BYTE_BITS, dtype=np.uint8)[:, None]
    return np.asarray(pack(unpack(every_byte, bits)[:, ::-1], bits)[packed, 0])


@dataclass(frozen=True)
class BlockWeights:
    """Every array has a row for each row of weights. One of uint8 holds packed levels, and any other plain numbers."""

    levels: Array
    scales: Array
    zeros: Array | None
    bits: int
    block: int
    length: int
    """The weights in a row. Its last block may hold fewer than `block`."""
    groups: Array | None = None
    """The block of each position in a row, if blocks are not runs of neighbours."""

    @property
    def default_zero(self) -> int:
        return middle_level(self.bits) if self.levels.dtype == np.uint8 else 0

    def per_element(self, stored: Array) -> int:
        """How many numbers one element of `levels` or of `zeros` holds."""
        return BYTE_BITS // self.bits if stored.dtype == np.uint8 else 1

    def rows(self, rows: Rows) -> Array:
        """Whole rows of weights, in float64, which holds them exactly unless the zero points are floats."""
        weights = self._numbers(self.levels[rows]).astype(np.float64)
        zeros, scales = self.zero_points(rows), self.scales[rows].astype(np.float64)
        if self.groups is not None or weights.shape[1] != scales.shape[1] * self.block:
            blocks = self.block_of(np.arange(self.length))
            return np.asarray((weights[:, : self.length] - zeros[:, blocks]) * scales[:, blocks])
        by_block = weights.reshape(*scales.shape, self.block)
        by_block -= self.default_zero if self.zeros is None else zeros[..., None]
        by_block *= scales[..., None]
        return weights[:, : self.length]

    def zero_points(self, rows: Rows) -> Array:
        """Those of every block of these rows, in float64."""
        if self.zeros is None:
            return np.broadcast_to(float(self.default_zero), self.scales[rows].shape)
        return self._numbers(self.zeros[rows])[:, : self.scales.shape[1]].astype(np.float64)

    def _numbers(self, stored: Array) -> Array:
        return unpack(stored, self.bits) if stored.dtype == np.uint8 else widened(stored)

    def block_of(self, positions: Array) -> Array:
        return positions // self.block if self.groups is None else np.asarray(self.groups[positions])

    def at(self, rows: Array, positions: Array) -> Array:
        """Single weights. Here and below, the indices broadcast together and the result is in float64."""
        blocks = self.block_of(positions)
        return np.asarray((self.level_at(rows, positions) - self.zero_at(rows, blocks)) * self.scale_at(rows, blocks))

    def level_at(self, rows: Array, positions: Array) -> Array:
        return self.number_at(self.levels, rows, positions)

    def zero_at(self, rows: Array, blocks: Array) -> Array:
        return np.array(float(self.default_zero)) if self.zeros is None else self.number_at(self.zeros, rows, blocks)

    def scale_at(self, rows: Array, blocks: Array) -> Array:
        return self.number_at(self.scales, rows, blocks)

    def number_at(self, stored: Array, rows: Array, positions: Array) -> Array:
        if (count := self.per_element(stored)) == 1:
            return np.asarray(stored[rows, positions]).astype(np.float64)
        shifts = (positions % count * self.bits).astype(np.uint8)
        return np.asarray(stored[rows, positions // count] >> shifts & ((1 << self.bits) - 1), np.float64)

    def sums_by_block(self, x: Array) -> Array:
        """For rows of numbers that line up with the weights, the sum within each block."""
        if self.groups is None:
            return np.add.reduceat(x, np.arange(0, self.length, self.block), axis=1)
        blocks = self.groups[: self.length]
        return np.array([np.bincount(blocks, row, self.scales.shape[1]) for row in x])
