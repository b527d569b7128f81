"""The five operators that read block-quantised weights, and their faults."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.plain.block_quantised import CODEBOOKS
from benchmarks.planted.common import COLUMN_TILES, LAST_TERM, LAST_TILE, TILE_TAIL
from benchmarks.planted.numpy_kernel import F16, Kernel, Step, mistake, plant, require, unchanged
from opverify.types.dtypes import Array

Unpack = Callable[[Array, int], Array]
"""Gives the fields of so many bits along the last axis."""


def _low_bits_first(packed: Array, bits: int) -> Array:
    fields = packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (2**bits - 1)
    return np.asarray(fields.reshape(*packed.shape[:-1], -1), np.float32)


def _high_bits_first(packed: Array, bits: int) -> Array:
    return _low_bits_first(packed[..., None], bits)[..., ::-1].reshape(*packed.shape[:-1], -1)


def _in_planes(packed: Array, bits: int) -> Array:
    return _low_bits_first(packed[..., None], bits).swapaxes(-1, -2).reshape(*packed.shape[:-1], -1)


def _from_padded_rows(packed: Array, bits: int, blocks: int) -> Array:
    return _low_bits_first(packed, bits)[:, :blocks]


@dataclass(frozen=True, kw_only=True)
class BlockQuantised(Kernel):
    levels: Unpack = _low_bits_first
    codes: Unpack = _high_bits_first
    """MatMulBnb4's levels."""
    zero_points: Callable[[Array, int, int], Array] = _from_padded_rows
    """From packed rows, the bits, and the blocks in a row."""
    default_zero: Callable[[int], int] = lambda bits: 2 ** (bits - 1)
    scales: Step = unchanged
    gain: Step = unchanged
    order: Callable[[list[Array]], list[Array]] = list
    """Applied to a fused operator's projections."""

    def float_dtype(self, op: str, inputs: list[Any]) -> str:
        return str(inputs[2 if op.endswith("GatherBlockQuantized") else 0].dtype.name)

    def _restored(self, packed: Array, scales: Array, zeros: Array | None, bits: int, block: int) -> Array:
        rows = len(packed)
        scales = self.scales(scales.reshape(rows, -1))
        if zeros is None:
            zeros = np.full(scales.shape, self.default_zero(bits), np.float32)
        elif zeros.dtype == np.uint8:
            zeros = self.zero_points(zeros.reshape(rows, -1), bits, scales.shape[1])
        levels = self.levels(packed, bits).reshape(rows, -1)
        blocks = np.arange(levels.shape[1]) // block
        return np.asarray((levels - zeros.reshape(rows, -1)[:, blocks]) * scales[:, blocks])

    def _times(self, a: Array, weights: Array) -> Array:
        return np.asarray((a * self.counts(a.shape[-1])) @ weights[:, : a.shape[-1]].T)

    def MatMulNBits(self, a: Array, packed: Array, scales: Array, *optional: Array | None, **given: Any) -> Array:
        zeros, groups, bias = [*optional, None, None, None][:3]
        require(groups is None, "blocks of neighbours")
        y = self._times(a, self._restored(packed, scales, zeros, given["bits"], given["block_size"]))
        return y if bias is None else y + bias

    def _projections(
        self, a: Array, skip: Array | None, gain: Array | None, *weights: Any, **given: Any
    ) -> list[Array]:
        a = a if skip is None else a + skip
        if gain is not None:
            a = a / np.sqrt(np.mean(a * a, -1, keepdims=True) + np.float32(given["epsilon"])) * self.gain(gain)
        parts: list[list[Any]] = [[*weights[first : first + 3], None][:3] for first in range(0, len(weights), 3)]
        return self.order([self.MatMulNBits(a, b, scales, None, None, bias, **given) for b, scales, bias in parts])

    def MatMulNBitsMlp(self, *inputs: Any, **given: Any) -> dict[str, Array]:
        gate, up = self._projections(*inputs, **given)
        return {"Y": gate / (1 + np.exp(-gate)) * up}

    def MatMulNBitsQkv(self, *inputs: Any, **given: Any) -> dict[str, Array]:
        return dict(zip("QKV", self._projections(*inputs, **given), strict=True))

    def MatMulBnb4(self, a: Array, packed: Array, absmax: Array, **given: Any) -> Array:
        require(given["transB"], "transposed weights")
        places = np.arange(given["N"] * given["K"]).reshape(given["N"], -1)
        numbers = CODEBOOKS[given["quant_type"]][self.codes(packed, 4).astype(np.uint8)]
        return self._times(a, numbers[places] * self.scales(absmax)[places // given["block_size"]])

    def GatherBlockQuantized(self, data: Array, indices: Array, scales: Array, *zeros: Any, **given: Any) -> Array:
        require(data.dtype == np.uint8 and data.ndim == 2, "a matrix of packed bytes")
        require(np.all((-len(data) <= indices) & (indices < len(data))), "indices in range")
        table = self._restored(data, scales, zeros[0] if zeros else None, given["bits"], given["block_size"])
        return np.asarray(table[indices])


def _twos_complement(packed: Array, bits: int) -> Array:
    middle = 2 ** (bits - 1)
    return np.asarray((_low_bits_first(packed, bits) + middle) % (2 * middle))


def _from_unpadded_rows(packed: Array, bits: int, blocks: int) -> Array:
    return _low_bits_first(packed.ravel(), bits)[: len(packed) * blocks].reshape(-1, blocks)


def _of_next_block(scales: Array) -> Array:
    return np.concatenate([scales[..., 1:], scales[..., -1:]], -1)


_KERNEL = BlockQuantised()
_HIGH_FIRST = mistake("the high nibble comes first", "wrong_nibble_order", levels=_high_bits_first)
_SIGNED = mistake("a sign bit stands for the default zero point", "wrong_signedness", levels=_twos_complement)
_NEXT_SCALE = mistake("a block has the next one's scale", "wrong_block", scales=_of_next_block)
_LOW_ZERO = mistake("the default zero point is one low", "wrong_zero_point", default_zero=lambda n: 2 ** (n - 1) - 1)
_OF_ZERO_POINTS = [
    _LOW_ZERO,
    mistake("the default zero point is always 8", "wrong_zero_point", default_zero=lambda bits: 8),
    mistake("rows of zero points are not padded", "row_padding", zero_points=_from_unpadded_rows),
    mistake(
        "the high zero point of a byte comes first",
        "zero_point_packing",
        zero_points=lambda packed, bits, blocks: _high_bits_first(packed, bits)[:, :blocks],
    ),
    mistake(
        "zero points are one high, as in GPTQ",
        "wrong_zero_point",
        zero_points=lambda *stored: _from_padded_rows(*stored) + 1,
    ),
    mistake(
        "zero points are not read",
        "zero_points_ignored",
        zero_points=lambda packed, bits, blocks: np.full((len(packed), blocks), 2 ** (bits - 1), np.float32),
    ),
]
_OF_FUSED = [
    _HIGH_FIRST,
    _SIGNED,
    _LOW_ZERO,
    mistake("the normalised rows are not scaled", "norm_scale_ignored", gain=np.ones_like),
    mistake("the last two projections change places", "projections_swapped", order=lambda y: [*y[:-2], y[-1], y[-2]]),
]

FAULTS = [
    *plant(
        "com.microsoft.MatMulNBits",
        F16,
        _KERNEL,
        _HIGH_FIRST,
        mistake("a block's low nibbles come first, as in GGUF", "wrong_nibble_order", levels=_in_planes),
        _SIGNED,
        _NEXT_SCALE,
        *_OF_ZERO_POINTS,
        LAST_TERM,
        LAST_TILE,
        TILE_TAIL,
        COLUMN_TILES,
    ),
    *plant("com.microsoft.GatherBlockQuantized", F16, _KERNEL, _HIGH_FIRST, _SIGNED, _NEXT_SCALE, *_OF_ZERO_POINTS),
    *plant(
        "com.microsoft.MatMulBnb4",
        F16,
        _KERNEL,
        mistake("the low nibble comes first", "wrong_nibble_order", codes=_low_bits_first),
        _NEXT_SCALE,
        LAST_TERM,
    ),
    *plant("com.microsoft.MatMulNBitsMlp", F16, _KERNEL, *_OF_FUSED),
    *plant("com.microsoft.MatMulNBitsQkv", F16, _KERNEL, *_OF_FUSED),
]
