"""Layer, RMS, group and instance normalisation, and their faults."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.planted import common
from benchmarks.planted.numpy_kernel import F16, F32, Step, mistake, plant, require, unchanged
from benchmarks.planted.reductions.reduce import FLOAT16_LANES, PADDED_DIVISOR, STALLS, Sums, padded_with_zeros
from opverify.types.dtypes import Array


@dataclass(frozen=True, kw_only=True)
class Normalisations(Sums):
    squares: Callable[[Array, Array], Array] = lambda rows, mean: (rows - mean) ** 2
    variance_divisor: Callable[[int], float] | None = None
    """By default that of the mean."""
    deviation: Callable[[Array, float], Array] = lambda variance, epsilon: np.sqrt(variance + epsilon)
    finish: Callable[[Array, Array, Array], Array] = lambda y, scale, bias: y * scale + bias
    load_parameter: Step = unchanged
    centres_rms: bool = False

    def _standardised(self, rows: Array, epsilon: float, is_centred: bool = True) -> Array:
        length, loaded = rows.shape[-1], self.load_rows(rows)
        mean = self.total(loaded) / np.float32(self.divisor(length)) if is_centred else np.zeros(1, np.float32)
        divisor = self.variance_divisor or self.divisor
        variance = self.total(self.squares(loaded, mean)) / np.float32(divisor(length))
        return np.asarray((rows - mean) / self.deviation(variance, epsilon))

    def _scaled(self, y: Array, scale: Array, bias: Array | None) -> Array:
        if bias is None:
            bias = scale * 0
        return self.finish(y, self.load_parameter(scale), self.load_parameter(bias))

    def LayerNormalization(self, x: Array, scale: Array, bias: Array | None = None, **given: Any) -> Array:
        rows = x.reshape(*x.shape[: given["axis"]], -1)
        return self._scaled(self._standardised(rows, given["epsilon"]).reshape(x.shape), scale, bias)

    def RMSNormalization(self, x: Array, scale: Array, **given: Any) -> Array:
        rows = x.reshape(*x.shape[: given["axis"]], -1)
        return self._scaled(self._standardised(rows, given["epsilon"], self.centres_rms).reshape(x.shape), scale, None)

    def GroupNormalization(self, x: Array, scale: Array, bias: Array, **given: Any) -> Array:
        require(len(scale) == x.shape[1], "a scale for each channel")
        groups: int = given.get("num_groups") or x.shape[1]
        y = self._standardised(x.reshape(len(x), groups, -1), given["epsilon"])
        by_channel = (-1, *[1] * (x.ndim - 2))
        return self._scaled(y.reshape(x.shape), scale.reshape(by_channel), bias.reshape(by_channel))

    InstanceNormalization = GroupNormalization


def _first_1024_parameters(parameter: Array) -> Array:
    return np.resize(parameter.reshape(-1)[:1024], parameter.shape)


def _first_rows_statistics(rows: Array) -> Array:
    return np.broadcast_to(rows[(0,) * (rows.ndim - 1)], rows.shape) if rows.shape[-1] >= common.LONG else rows


def _variance_within_tiles(rows: Array, mean: Array) -> Array:
    """Merging the tiles' variances forgets how far apart their means are."""
    tiles = np.split(rows, range(1024, rows.shape[-1], 1024), -1)
    return np.concatenate([(tile - tile.mean(-1, keepdims=True)) ** 2 for tile in tiles], -1)


_KERNEL, _IN_FLOAT16 = Normalisations(), Normalisations(partials=common.through_float16)
_UNBIASED = mistake("the variance divides by n - 1", "wrong_divisor", variance_divisor=lambda n: max(n - 1, 1))
_LONG_UNBIASED = mistake(
    "the path for 4,096 elements and more divides by n - 1",
    "wrong_divisor",
    variance_divisor=lambda n: n - 1 if n >= 4096 else n,
)
_EPSILON_OUTSIDE = mistake("epsilon is outside the root", "wrong_epsilon", deviation=lambda v, e: np.sqrt(v) + e)
_IDLE_ZEROS = mistake("idle lanes hold 0", "padding_leaks", load_rows=padded_with_zeros(256, common.LONG))
_ONE_PASS = mistake("the variance takes one pass", "one_pass_variance", squares=lambda rows, mean: rows**2 - mean**2)
_FIRST_ROW = mistake(
    "long rows lack their offset in the first pass", "wrong_statistics", load_rows=_first_rows_statistics
)
_BIAS_FIRST = mistake(
    "the bias comes before the scale", "bias_scaled", finish=lambda y, scale, bias: (y + bias) * scale
)

FAULTS = [
    *plant(
        "LayerNormalization",
        F32,
        _KERNEL,
        common.VEC4_TAIL,
        common.LAST_TERM,
        common.STOPS_AT_8192,
        common.PARTS_OVERLAP,
        FLOAT16_LANES,
        PADDED_DIVISOR,
        _LONG_UNBIASED,
        _EPSILON_OUTSIDE,
        _IDLE_ZEROS,
        _ONE_PASS,
        mistake("epsilon is fixed at 1e-5", "epsilon_ignored", deviation=lambda v, e: np.sqrt(v + 1e-5)),
        mistake(
            "the variances of tiles are merged without their means", "factor_per_row", squares=_variance_within_tiles
        ),
        mistake("only 1,024 parameters are staged", None, load_parameter=_first_1024_parameters),
    ),
    *plant(
        "LayerNormalization",
        F16,
        _KERNEL,
        common.TILE_TAIL,
        common.LAST_SUBGROUP,
        common.COLUMN_TILES,
        _UNBIASED,
        _BIAS_FIRST,
        _FIRST_ROW,
        mistake("the bias is forgotten", "B_ignored", finish=lambda y, scale, bias: y * scale),
    ),
    *plant("LayerNormalization", F16, _IN_FLOAT16, common.SECOND_PART, _EPSILON_OUTSIDE),
    *plant(
        "RMSNormalization",
        F32,
        _KERNEL,
        common.SPLIT_REMAINDER,
        common.CLAMPED_TAIL,
        mistake("epsilon is fixed at 1e-6", "wrong_epsilon", deviation=lambda v, e: np.sqrt(v + 1e-6)),
        mistake("the mean is subtracted", "wrong_centring", centres_rms=True),
        mistake("epsilon is a floor", None, deviation=lambda v, e: np.sqrt(np.maximum(v, e))),
    ),
    *plant(
        "RMSNormalization",
        F16,
        _KERNEL,
        common.LAST_TILE,
        common.STOPS_AT_65536,
        PADDED_DIVISOR,
        mistake("1 is added to the scale", "scale_plus_one", finish=lambda y, scale, bias: y * (1 + scale)),
    ),
    *plant(
        "InstanceNormalization",
        F32,
        _KERNEL,
        common.LAST_LANE,
        _UNBIASED,
        mistake("no root", "root_missing", deviation=lambda v, e: v + e),
    ),
    *plant("InstanceNormalization", F16, _KERNEL, common.STOPS_AT_8192, STALLS, _IDLE_ZEROS),
    *plant("GroupNormalization", F32, _KERNEL, common.TILE_STEPS_BACK, _FIRST_ROW),
    *plant("GroupNormalization", F16, _KERNEL, common.SECOND_PART, _BIAS_FIRST),
]
