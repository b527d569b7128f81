"""MatMul, Gemm and Einsum, and their faults."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.planted import common
from benchmarks.planted.common import through_float16
from benchmarks.planted.numpy_kernel import F16, F32, Kernel, Step, mistake, plant, require, unchanged
from opverify.types.dtypes import Array

_TILE = 256
_FEW_OUTPUTS = 256
_WITHOUT_LOW_13_BITS = 0xFFFFE000


@dataclass(frozen=True, kw_only=True)
class Products(Kernel):
    load_right: Step = unchanged
    multiply: Callable[[Array, Array], Array] = np.matmul
    combine: Callable[[Array, Array, float, float, int], Array] = lambda sums, c, alpha, beta, terms: (
        alpha * sums + beta * c
    )
    spread: Callable[[Array, tuple[int, ...]], Array] = np.broadcast_to

    def _product(self, a: Array, b: Array) -> Array:
        counts = self.counts(a.shape[-1])
        a = (a * counts)[..., counts > 0]
        b = self.load_right(b)[..., counts > 0, :]
        if self.partials is unchanged:
            return self.multiply(a, b)
        tiles = (slice(start, start + _TILE) for start in range(0, a.shape[-1], _TILE))
        return np.asarray(sum(self.partials(self.multiply(a[..., tile], b[..., tile, :])) for tile in tiles))

    def MatMul(self, a: Array, b: Array, opset: int) -> Array:
        require(min(a.ndim, b.ndim) > 1, "matrices")
        return self._product(a, b)

    def Gemm(self, a: Array, b: Array, c: Array | None = None, **given: Any) -> Array:
        if given["transA"]:
            a = a.mT
        if given["transB"]:
            b = b.mT
        sums = self._product(a, b)
        bias = np.zeros((), np.float32) if c is None or not given["beta"] else self.spread(c, sums.shape)
        return self.combine(sums, bias, given["alpha"], given["beta"], a.shape[-1])

    def Einsum(self, *operands: Array, equation: str, opset: int) -> Array:
        require(equation in ("ik,kj->ij", "bik,bjk->bij", "bhik,bhkj->bhij"), "the products of attention")
        a, b = operands
        return self._product(a, b.mT if equation == "bik,bjk->bij" else b)


def _float16_total(a: Array, b: Array) -> Array:
    """A few outputs add term by term. Many add the products of a tile of 16 at a time."""
    if a.size // a.shape[-1] * b.shape[-1] <= _FEW_OUTPUTS:
        return common.add_in_float16(1)(a[..., None, :] * b.mT[..., None, :, :])[..., 0]
    total = np.zeros((), np.float32)
    for start in range(0, a.shape[-1], 16):
        total = through_float16(total + a[..., start : start + 16] @ b[..., start : start + 16, :])
    return total


def _column_major(b: Array) -> Array:
    return b.reshape(b.mT.shape).mT


def _first_matrix(b: Array) -> Array:
    return np.broadcast_to(b[(0,) * (b.ndim - 2)], b.shape)


def _stale_rows(a: Array) -> Array:
    """The partial tile of rows keeps what the tile before it loaded."""
    if a.ndim > 1 and a.shape[-2] > 16:
        rows = a.shape[-2]
        start = rows - rows % 16
        a[..., start:, :] = a[..., start - 16 : rows - 16, :]
    return a


def _large_path_skips_a_step(a: Array, b: Array) -> Array:
    is_large = min(*a.shape[-2:], b.shape[-1]) >= 64
    return np.asarray(a[..., :-8] @ b[..., :-8, :] if is_large else a @ b)


def _offsets_in_16_bits(b: Array) -> Array:
    return np.resize(b.reshape(-1)[:65536], b.shape)


def _lanes_swapped(b: Array) -> Array:
    rows = np.arange(b.shape[-2])
    return b[..., np.minimum(rows ^ 1, rows[-1]), :] if len(rows) >= common.LONG else b


def _ten_bit_mantissa(x: Array) -> Array:
    return (np.ascontiguousarray(x).view(np.uint32) & _WITHOUT_LOW_13_BITS).view(np.float32)


def _bias_by_row(c: Array, shape: tuple[int, ...]) -> Array:
    return c.take(np.arange(shape[-2]), mode="clip")[:, None] if c.ndim == 1 else c


def _bias_flat(c: Array, shape: tuple[int, ...]) -> Array:
    return c.take(np.arange(math.prod(shape)), mode="clip").reshape(shape)


_KERNEL, _IN_FLOAT16 = Products(), Products(partials=through_float16)
_COLUMN_MAJOR = mistake("B is read as column-major", "operand_transposed", load_right=_column_major)
_STALE_ROWS = mistake("the partial tile of rows keeps the data of the one before", "partial_tile", load=_stale_rows)
_LARGE_PATH = mistake("the path for large matrices skips a step", "terms_dropped", multiply=_large_path_skips_a_step)
_SPLIT_BIAS = mistake(
    "each part of 4,096 terms adds the bias",
    "bias_scaled",
    combine=lambda sums, c, alpha, beta, terms: alpha * sums + beta * c * math.ceil(terms / 4096),
)
_LONG_WITHOUT_BIAS = mistake(
    "the path for 16,384 terms and more forgets the bias",
    "C_ignored",
    combine=lambda sums, c, alpha, beta, terms: alpha * sums + beta * c * (1 if terms < 16384 else 0),
)

FAULTS = [
    *plant(
        "MatMul",
        F32,
        _KERNEL,
        common.VEC4_TAIL,
        common.LAST_TERM,
        common.STOPS_AT_8192,
        common.STOPS_AT_65536,
        common.SPLIT_REMAINDER,
        common.PARTS_OVERLAP,
        common.TILE_STEPS_BACK,
        common.ROW_TILES,
        common.STORED_IN_FLOAT16,
        _COLUMN_MAJOR,
        _LARGE_PATH,
        mistake("the accumulator is float16", "float16_accumulator", multiply=_float16_total),
        mistake("tiles are staged in float16", "precision_lost", load=through_float16, load_right=through_float16),
        mistake("B lacks its batch offset", "first_batch_reused", load_right=_first_matrix),
        mistake("operands are cut to 10 bits", None, load=_ten_bit_mantissa, load_right=_ten_bit_mantissa),
        mistake("offsets into B have 16 bits", None, load_right=_offsets_in_16_bits),
    ),
    *plant(
        "MatMul",
        F16,
        _KERNEL,
        common.LAST_TERM,
        common.TILE_TAIL,
        common.LAST_LANE,
        common.SECOND_PART,
        common.CLAMPED_TAIL,
        common.COLUMN_TILES,
        _STALE_ROWS,
        _LARGE_PATH,
        mistake("one float16 running total", "float16_arithmetic", multiply=_float16_total),
        mistake("the packed path swaps the halves of a word", None, load_right=_lanes_swapped),
    ),
    *plant("MatMul", F16, _IN_FLOAT16, common.LAST_TILE, common.STOPS_AT_8192, _COLUMN_MAJOR, common.ROW_TILES),
    *plant(
        "Gemm",
        F32,
        _KERNEL,
        common.LAST_SUBGROUP,
        common.LAST_TILE,
        common.FIRST_TWICE,
        _STALE_ROWS,
        _SPLIT_BIAS,
        _LONG_WITHOUT_BIAS,
        mistake("beta is ignored", "beta_ignored", combine=lambda sums, c, alpha, beta, terms: alpha * sums + c),
        mistake(
            "alpha scales the bias too",
            "bias_scaled",
            combine=lambda sums, c, alpha, beta, terms: alpha * (sums + beta * c),
        ),
        mistake("a vector of biases is read by row", "wrong_broadcast", spread=_bias_by_row),
    ),
    *plant(
        "Gemm",
        F16,
        _KERNEL,
        common.SPLIT_REMAINDER,
        common.PARTS_OVERLAP,
        _SPLIT_BIAS,
        _LONG_WITHOUT_BIAS,
        mistake("alpha is ignored", "alpha_ignored", combine=lambda sums, c, alpha, beta, terms: sums + beta * c),
        mistake("C is not broadcast", "wrong_broadcast", spread=_bias_flat),
    ),
    *plant("Einsum", F32, _KERNEL, common.TILE_TAIL, common.CLAMPED_TAIL, common.COLUMN_TILES),
    *plant("Einsum", F16, _KERNEL, common.VEC4_TAIL, common.LAST_SUBGROUP),
]
