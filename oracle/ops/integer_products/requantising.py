"""Turns exact sums into levels: round(sum * first scale * second scale / y_scale) + y_zero_point, saturated."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from opverify.oracle.bounds.estimate import DIVISION_ULPS, finite_or_zero
from opverify.oracle.bounds.precision import FLOAT32_ROUNDOFF, Precision
from opverify.oracle.compute.chunks import Chunk, spread_over
from opverify.oracle.core.answer import Block
from opverify.oracle.core.node import Node
from opverify.oracle.ops.elementwise.base import UNDEFINED_RESULT
from opverify.types.dtypes import Array, saturate

ToLevels = Callable[[Array, Array], Array]
"""Takes results in steps of y_scale, and the zero point."""
_FLOAT32_ULP = 2 * FLOAT32_ROUNDOFF
_SCALING_ULPS = 2 + DIVISION_ULPS
"""Two multiplications and a division, in any order."""


def _nearest_levels(steps: Array, zero: Array) -> Array:
    return saturate(np.asarray(np.rint(steps) + zero), zero.dtype.name)


def _fits_float32(values: Array) -> Array:
    return np.asarray(values.astype(np.float32) == values)


@dataclass(frozen=True)
class Requantising:
    """The arrays have their inputs' dtypes and the output's rank, and broadcast to it."""

    node: Node
    first_scale: Array
    second_scale: Array
    y_scale: Array
    zero_point: Array
    to_levels: ToLevels = _nearest_levels

    def within(self, chunk: Chunk) -> "Requantising":
        first, second = (spread_over(each, chunk) for each in (self.first_scale, self.second_scale))
        return replace(self, first_scale=first, second_scale=second)

    @property
    def multiplier(self) -> Array:
        return np.asarray(
            self.first_scale.astype(np.float64) * self.second_scale.astype(np.float64) / self.y_scale.astype(np.float64)
        )

    def block(self, sums: Array, bounded: bool) -> Block:
        steps = np.asarray(sums * self.multiplier)
        block = Block(self.to_levels(steps, self.zero_point))
        if bounded:
            error = self._error(sums, finite_or_zero(steps))
            block.span = self.to_levels(steps - error, self.zero_point), self.to_levels(steps + error, self.zero_point)
        if (is_undefined := np.isnan(steps)).any() and self.node.reads(UNDEFINED_RESULT):
            block.also_right = lambda actual: is_undefined
        return block

    def _error(self, sums: Array, steps: Array) -> Array:
        """How far from `steps` the number that is rounded may be."""
        scales = (self.first_scale, self.second_scale, self.y_scale)
        ulp = Precision.of(self.node, self.y_scale.dtype.name).ulp
        # Powers of two scale exactly on every device, so with those a tie must go to the even side.
        is_exact = np.ones((), bool)
        for scale in scales:
            is_exact = is_exact & (np.abs(np.frexp(scale.astype(np.float64))[0]) == 0.5)
        error = np.abs(steps) * np.where(is_exact, 0, _SCALING_ULPS * ulp)
        is_converted_exactly = _fits_float32(sums)
        if not is_converted_exactly.all():
            error = error + np.abs(steps) * _FLOAT32_ULP * ~is_converted_exactly
        # The zero point may be added in float32, before the rounding.
        shifted = steps + self.zero_point
        return np.asarray(error + np.abs(shifted) * _FLOAT32_ULP * ((error > 0) | ~_fits_float32(shifted)))
