"""MatMulInteger, QLinearMatMul and QLinearConv, and their faults."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.planted.numpy_kernel import Kernel, Step, mistake, plant, require, unchanged
from opverify.types.dtypes import Array

_U8 = "uint8"
_MOST_PAIRED_PRODUCTS = 1 << 24


def _less_zero(levels: Array, zero: Array) -> Array:
    return np.asarray(levels.astype(np.float64) - zero)


@dataclass(frozen=True, kw_only=True)
class QuantisedProduct(Kernel):
    """uint8 activations with one zero point, and int8 weights that may have parameters for each column or filter."""

    centre_x: Callable[[Array, Array], Array] = _less_zero
    centre_w: Callable[[Array, Array], Array] = _less_zero
    weight_zero: Step = unchanged
    weight_scale: Step = unchanged
    lost: Callable[[Array, Array], Array | int] = lambda a, b: 0
    """What the product of the raw levels falls short by."""
    padding: Callable[[Array], int] = int
    """The level that the padding holds, given the zero point."""
    levels: Callable[[Array, Array], Array] = lambda steps, zero: np.rint(steps) + zero
    saturate: Callable[[Array, int, int], Array] = np.clip

    def _sums(self, a: Array, a_zero: Array, b: Array, b_zero: Array) -> Array:
        require(a.ndim >= 2 and b.ndim == 2 and b.dtype == np.int8, "a matrix of int8 weights")
        require(a_zero.size == 1, "one zero point for the activations")
        weights = self.centre_w(b, self.weight_zero(b_zero.ravel())) * self.counts(len(b))[:, None]
        return np.asarray(self.centre_x(a, a_zero.reshape(())) @ weights - self.lost(a, b))

    def _requantised(self, sums: Array, x_scale: Array, w_scale: Array, y_scale: Array, zero: Array) -> Array:
        multiplier = x_scale.reshape(()) * self.weight_scale(w_scale.ravel()) / y_scale
        limits = np.iinfo(zero.dtype)
        levels = self.saturate(self.levels(sums.astype(np.float32) * multiplier, zero), limits.min, limits.max)
        return np.asarray(levels).astype(np.int64).astype(zero.dtype)

    def MatMulInteger(self, a: Array, b: Array, *zeros: Array | None, opset: int) -> Array:
        a_zero, b_zero = (np.zeros((), np.int8) if each is None else each for each in [*zeros, None, None][:2])
        return self._sums(a, a_zero, b, b_zero).astype(np.int64).astype(np.int32)

    def QLinearMatMul(self, *inputs: Array, opset: int) -> Array:
        a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
        require(y_scale.dtype == np.float32, "scales that float32 holds")
        return self._requantised(self._sums(a, a_zero, b, b_zero), a_scale, b_scale, y_scale, y_zero)

    def QLinearConv(self, *inputs: Array, **given: Any) -> Array:
        x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs
        is_plain = given["group"] == 1 and given["auto_pad"] == "NOTSET" and "dilations" not in given
        require(is_plain, "one group, explicit pads and no dilations")
        rank = x.ndim - 2
        pads = np.reshape(given.get("pads", [0, 0] * rank), (2, -1)).T
        padded = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=self.padding(x_zero.reshape(())))
        windows = sliding_window_view(padded, w.shape[2:], tuple(range(2, x.ndim)))
        windows = windows[:, :, *(slice(None, None, stride) for stride in given.get("strides", [1] * rank))]
        windows = np.moveaxis(windows, 1, rank + 1)
        rows = windows.reshape(*windows.shape[: rank + 1], -1)
        sums = self._sums(rows, x_zero, w.reshape(len(w), -1).T, w_zero) + sum(bias)
        return np.moveaxis(self._requantised(sums, x_scale, w_scale, y_scale, y_zero), -1, 1)


def _lost_in_saturated_pairs(a: Array, b: Array) -> Array:
    require(a.size * b.shape[1] <= _MOST_PAIRED_PRODUCTS, "products that can be listed")
    pairs = np.add.reduceat(a.astype(np.int32)[..., None] * b, np.arange(0, len(b), 2), axis=-2)
    return np.asarray((pairs - np.clip(pairs, -32768, 32767)).sum(-2))


def _whole_words(length: int) -> Array:
    return np.arange(length) < max(length - length % 4, min(length, 4))


_KERNEL = QuantisedProduct()
_FIRST_SCALE = mistake("every column has the first scale", "wrong_broadcast", weight_scale=lambda scale: scale[:1])
_FIRST_ZERO = mistake("every column has the first zero point", "wrong_broadcast", weight_zero=lambda zero: zero[:1])
_WRAPS = mistake("levels wrap", "saturation_missing", saturate=lambda levels, low, high: levels)
_LAST_WORD = mistake("the terms after the last whole word are dropped", "terms_dropped", counts=_whole_words)

FAULTS = [
    *plant(
        "MatMulInteger",
        _U8,
        _KERNEL,
        _FIRST_ZERO,
        _LAST_WORD,
        mistake("the weights' zero point is forgotten", "b_zero_point_ignored", weight_zero=np.zeros_like),
        mistake("the zero point is added", "zero_point_misapplied", centre_x=lambda x, zero: x + zero.astype(float)),
        mistake("the zero point is subtracted in uint8", "unsigned_wrap", centre_x=lambda x, z: _less_zero(x, z) % 256),
        mistake(
            "weights lack their sign extension",
            "wrong_signedness",
            centre_w=lambda w, zero: _less_zero(w.view(np.uint8), zero.view(np.uint8)),
        ),
        mistake("pairs of products saturate in int16", "pairs_saturate", lost=_lost_in_saturated_pairs),
    ),
    *plant(
        "QLinearMatMul",
        _U8,
        _KERNEL,
        _FIRST_SCALE,
        _WRAPS,
        _LAST_WORD,
        mistake("ties go up", "wrong_rounding", levels=lambda steps, zero: np.floor(steps + 0.5) + zero),
        mistake("the output's zero point is forgotten", "y_zero_point_ignored", levels=lambda steps, z: np.rint(steps)),
        mistake(
            "levels stop one short of the top",
            "wrong_saturation",
            saturate=lambda levels, low, high: np.clip(levels, low, high - 1),
        ),
    ),
    *plant(
        "QLinearConv",
        _U8,
        _KERNEL,
        _FIRST_SCALE,
        _FIRST_ZERO,
        _WRAPS,
        mistake("the padding holds the level 0", "padding_leaks", padding=lambda zero: 0),
        mistake("the results are truncated", "wrong_rounding", levels=lambda steps, zero: np.trunc(steps) + zero),
    ),
]
