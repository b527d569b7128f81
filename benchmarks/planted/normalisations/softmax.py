"""Softmax and LogSoftmax, and their faults."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod

import numpy as np

from benchmarks.planted import common
from benchmarks.planted.numpy_kernel import F16, F32, Step, mistake, plant
from benchmarks.planted.reductions.reduce import FLOAT16_LANES, FLOAT16_TOTAL, STALLS, Sums, padded_with_zeros
from opverify.types.dtypes import Array

_TILE = 1024


def _maximum(rows: Array) -> Array:
    return np.asarray(rows.max(-1, keepdims=True))


@dataclass(frozen=True, kw_only=True)
class Softmaxes(Sums):
    peak: Step = _maximum
    exp: Step = np.exp
    summed_peak: Callable[[Array, Array], Array] = lambda rows, peak: peak
    """What is subtracted from the elements that go into the denominator."""
    axis: Callable[[int], int] = int

    def _normalised(self, is_log: bool, x: Array, axis: int, opset: int) -> Array:
        axis = self.axis(axis) % x.ndim
        is_one_axis = opset >= 13
        moved = np.moveaxis(x, axis, -1) if is_one_axis else x.reshape(*x.shape[:axis], -1)
        rows = self.load_rows(moved)
        peak = self.peak(rows)
        total = self.total(self.exp(rows - self.summed_peak(rows, peak)))
        y = moved - peak - np.log(total) if is_log else self.exp(moved - peak) / total
        return np.moveaxis(y, -1, axis) if is_one_axis else np.reshape(y, x.shape)

    Softmax = partialmethod(_normalised, False)
    LogSoftmax = partialmethod(_normalised, True)


def _running_peak(rows: Array, peak: Array) -> Array:
    """Each tile uses the maximum so far, and the total is not rescaled when that grows."""
    tile_ends = np.minimum((np.arange(rows.shape[-1]) // _TILE + 1) * _TILE, rows.shape[-1]) - 1
    return np.asarray(np.maximum.accumulate(rows, -1)[..., tile_ends])


def _total_of_own_tile(terms: Array) -> Array:
    totals = np.add.reduceat(terms, np.arange(0, terms.shape[-1], 4 * _TILE), -1)
    return totals[..., np.arange(terms.shape[-1]) // (4 * _TILE)]


def _previous_rows_total(terms: Array) -> Array:
    totals = common.add_pairwise(terms)
    return np.roll(totals, 1) if terms.shape[-1] >= common.LONG else totals


_KERNEL, _IN_FLOAT16 = Softmaxes(), Softmaxes(partials=common.through_float16)
_NO_RESCALE = mistake("the online total is not rescaled", "factor_per_row", summed_peak=_running_peak)
_IDLE_ZEROS = mistake("idle lanes hold 0", "padding_leaks", load_rows=padded_with_zeros(256, common.LONG))
_UNSHIFTED = mistake("the maximum is not subtracted", "formula_breaks_down", peak=lambda rows: rows[..., :1] * 0)

FAULTS = [
    *plant(
        "Softmax",
        F32,
        _KERNEL,
        common.VEC4_TAIL,
        common.LAST_TERM,
        common.STOPS_AT_65536,
        common.LAST_SUBGROUP,
        common.PARTS_OVERLAP,
        common.COLUMN_TILES,
        FLOAT16_TOTAL,
        _NO_RESCALE,
        _IDLE_ZEROS,
        _UNSHIFTED,
        mistake("exp2 lacks its factor", "wrong_base", exp=np.exp2),
        mistake("1e-4 guards the division", "wrong_epsilon", add=lambda terms: common.add_pairwise(terms) + 1e-4),
        mistake("the axis is always the last", "wrong_axis", axis=lambda axis: -1),
        mistake("each tile of 4,096 sums to 1", None, add=_total_of_own_tile),
    ),
    *plant(
        "Softmax",
        F16,
        _KERNEL,
        common.TILE_TAIL,
        common.STOPS_AT_8192,
        common.CLAMPED_TAIL,
        STALLS,
        _NO_RESCALE,
        _IDLE_ZEROS,
        mistake("a missing barrier gives the total of the row before", "factor_per_row", add=_previous_rows_total),
    ),
    *plant("Softmax", F16, _IN_FLOAT16, common.SECOND_PART, common.LAST_SUBGROUP),
    *plant("LogSoftmax", F32, _KERNEL, common.SPLIT_REMAINDER, common.TILE_STEPS_BACK, FLOAT16_LANES, _NO_RESCALE),
    *plant("LogSoftmax", F16, _KERNEL, common.STOPS_AT_8192, common.FIRST_TWICE, _IDLE_ZEROS),
]
