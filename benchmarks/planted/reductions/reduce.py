"""Reductions and CumSum, and their faults."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np

from benchmarks.planted import common
from benchmarks.planted.common import add_in_float16, add_pairwise, rounded_up
from benchmarks.planted.numpy_kernel import F16, F32, Kernel, Step, mistake, plant, require, unchanged
from opverify.types.dtypes import Array

_BLOCK = 1024


@dataclass(frozen=True, kw_only=True)
class Sums(Kernel):
    """Works on rows, which are the last axis."""

    add: Step = add_pairwise
    load_rows: Step = unchanged
    divisor: Callable[[int], float] = float

    def total(self, terms: Array) -> Array:
        return self.add(self.partials(common.counted(terms, self.counts(terms.shape[-1]))))


def _sum_of_earlier(totals: Array) -> Array:
    return np.concatenate([np.zeros_like(totals[..., :1]), np.cumsum(totals[..., :-1], -1)], -1)


@dataclass(frozen=True, kw_only=True)
class Reductions(Sums):
    root: Step = np.sqrt
    lowest: float = -np.inf
    carries: Step = _sum_of_earlier
    """From the totals of a scan's blocks to what each block starts from."""

    def _reduced(self, kind: str, x: Array, axes: Array | list[int] | None = None, **given: Any) -> Array:
        require(x.ndim and not given.get("noop_with_empty_axes"), "reductions over some axis")
        if axes is None or not len(axes):
            axes = list(range(x.ndim))
        chosen = sorted(int(axis) % x.ndim for axis in axes)
        moved = np.moveaxis(x, chosen, range(-len(chosen), 0))
        kept = moved.shape[: x.ndim - len(chosen)]
        rows = moved.reshape(*kept, -1)
        y = self._of_rows(kind, self.load_rows(rows), rows.shape[-1]).reshape(kept)
        return np.expand_dims(y, chosen) if given.get("keepdims", 1) else y

    def _of_rows(self, kind: str, rows: Array, length: int) -> Array:
        match kind:
            case "mean":
                return self.total(rows) / np.float32(self.divisor(length))
            case "l2_norm":
                return self.root(self.total(rows * rows))
            case "maximum":
                return np.asarray(rows.max(-1, where=self.counts(rows.shape[-1]) > 0, initial=self.lowest))
            case "log_sum_exp":
                peak = np.nan_to_num(rows.max(-1, keepdims=True), posinf=0, neginf=0)
                return np.asarray(np.log(self.total(np.exp(rows - peak))) + peak)
        return self.total(rows)

    ReduceSum = partialmethod(_reduced, "sum")
    ReduceMean = partialmethod(_reduced, "mean")
    ReduceL2 = partialmethod(_reduced, "l2_norm")
    ReduceMax = partialmethod(_reduced, "maximum")
    ReduceLogSumExp = partialmethod(_reduced, "log_sum_exp")

    def GlobalAveragePool(self, x: Array, opset: int) -> Array:
        return self._reduced("mean", x, list(range(2, x.ndim)))

    def CumSum(self, x: Array, axis: Array, exclusive: int, reverse: int, opset: int) -> Array:
        direction = -1 if reverse else 1
        rows = np.moveaxis(x, int(axis), -1)[..., ::direction]
        length, leading = rows.shape[-1], [(0, 0)] * (x.ndim - 1)
        terms = np.pad(common.counted(rows, self.counts(length)), [*leading, (exclusive, 0)])[..., :length]
        width = min(_BLOCK, length)
        padded = np.pad(terms, [*leading, (0, -length % width)])
        blocks = np.cumsum(padded.reshape(*rows.shape[:-1], -1, width), -1)
        sums = (blocks + self.carries(blocks[..., -1])[..., None]).reshape(*rows.shape[:-1], -1)
        return np.asarray(np.moveaxis(sums[..., :length][..., ::direction], -1, int(axis)))


def padded_with_zeros(width: int, from_length: int = 1) -> Step:
    def load_rows(rows: Array) -> Array:
        extra = -rows.shape[-1] % width if rows.shape[-1] >= from_length else 0
        return np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, extra)])

    return load_rows


def _one_too_many(rows: Array) -> Array:
    following = np.append(rows[..., 0].reshape(-1)[1:], np.float32(0)).reshape(*rows.shape[:-1], 1)
    return np.concatenate([rows, following], -1)


def _mean_of_means(terms: Array) -> Array:
    """The short last block weighs as much as the others."""
    means = [terms[..., start : start + _BLOCK].mean(-1, keepdims=True) for start in range(0, terms.shape[-1], _BLOCK)]
    return np.asarray(np.mean(means, 0) * terms.shape[-1])


def _fixed_point(terms: Array) -> Array:
    """WGSL has atomics only for integers, so long sums are merged in 16.16 fixed point."""
    return add_pairwise(np.rint(terms * 65536) / 65536 if terms.shape[-1] > 4096 else terms)


def _previous_block_only(totals: Array) -> Array:
    return np.concatenate([np.zeros_like(totals[..., :1]), totals[..., :-1]], -1)


_KERNEL = Reductions()
PADDED_DIVISOR = mistake(
    "long rows divide by their padded length",
    "wrong_divisor",
    divisor=lambda n: rounded_up(n, 256) if n >= common.LONG else n,
)
FLOAT16_TOTAL = mistake("the accumulator is float16", "float16_accumulator", add=add_in_float16(1))
FLOAT16_LANES = mistake(
    "the path for long rows keeps its 64 lanes in float16",
    "float16_accumulator",
    add=lambda terms: add_in_float16(64)(terms) if terms.shape[-1] >= common.LONG else add_pairwise(terms),
)
STALLS = mistake("one float16 running total", "float16_arithmetic", add=add_in_float16(1))

FAULTS = [
    *plant(
        "ReduceSum",
        F32,
        _KERNEL,
        common.LAST_TERM,
        common.STOPS_AT_65536,
        common.LAST_LANE,
        common.TILE_STEPS_BACK,
        FLOAT16_TOTAL,
        FLOAT16_LANES,
        mistake("the loop reads one element too many", "reads_next_row", load_rows=_one_too_many),
        mistake("long sums are merged in fixed point", None, add=_fixed_point),
    ),
    *plant("ReduceSum", F16, _KERNEL, common.VEC4_TAIL, common.SECOND_PART, common.PARTS_OVERLAP, STALLS),
    *plant(
        "ReduceMean",
        F32,
        _KERNEL,
        common.SPLIT_REMAINDER,
        common.CLAMPED_TAIL,
        PADDED_DIVISOR,
        mistake("the divisor is n - 1", "wrong_divisor", divisor=lambda n: max(n - 1, 1)),
        mistake(
            "the count passes through float16", "wrong_divisor", divisor=lambda n: float(np.float16(min(n, 65504)))
        ),
        mistake("the means of blocks are averaged", None, add=_mean_of_means),
    ),
    *plant("ReduceMean", F16, _KERNEL, common.STOPS_AT_8192, common.LAST_SUBGROUP, PADDED_DIVISOR),
    *plant("GlobalAveragePool", F32, _KERNEL, common.TILE_TAIL, FLOAT16_LANES),
    *plant("GlobalAveragePool", F16, _KERNEL, common.LAST_TILE, STALLS),
    *plant("ReduceL2", F32, _KERNEL, common.FIRST_TWICE, mistake("no root", "wrong_operator", root=unchanged)),
    *plant("ReduceL2", F16, _KERNEL, common.TILE_TAIL),
    *plant(
        "ReduceLogSumExp",
        F32,
        _KERNEL,
        common.LAST_SUBGROUP,
        mistake("idle lanes hold 0", "padding_leaks", load_rows=padded_with_zeros(64, common.LONG)),
    ),
    *plant(
        "ReduceMax",
        F32,
        _KERNEL,
        mistake(common.STOPS_AT_8192.name, "elements_left_out", **common.STOPS_AT_8192.changes),
        mistake("the maximum starts from 0", "finite_start_value", lowest=0.0),
    ),
    *plant("ReduceMax", F16, _KERNEL, mistake(common.TILE_TAIL.name, "elements_left_out", **common.TILE_TAIL.changes)),
    *plant(
        "CumSum",
        F32,
        _KERNEL,
        common.PARTS_OVERLAP,
        mistake("blocks get no carry", "carry_lost", carries=np.zeros_like),
        mistake(
            "the carry includes the block itself",
            None,
            carries=lambda totals: np.cumsum(totals, -1) if totals.shape[-1] > 1 else totals * 0,
        ),
    ),
    *plant(
        "CumSum",
        F16,
        _KERNEL,
        common.STOPS_AT_8192,
        mistake("the totals of blocks are not scanned", "carry_lost", carries=_previous_block_only),
    ),
]
