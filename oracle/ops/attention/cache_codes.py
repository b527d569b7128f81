"""The codes that a quantised cache holds."""

from dataclasses import dataclass

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.types.dtypes import NUMPY_DTYPES, Array, float_info, integer_range, is_float, round_floats

_NIBBLE_BIAS = 8


@dataclass(frozen=True)
class Codes:
    """The numbers that stand for `x / scale`, in float64, and the least and the greatest that its error allows."""

    value: Array
    lowest: Array
    highest: Array
    is_open: Array
    """Where any code will do."""


@dataclass(frozen=True)
class CodeFormat:
    dtype: str
    """Of the cache's tensor."""
    is_packed: bool

    def nearest(self, x: Estimate) -> Codes:
        """NaN has no nearest code, so it may get any."""
        is_open = np.isnan(x.value) | np.isinf(x.error) | x.overflows
        error = np.where(np.isfinite(x.value), x.error, 0)
        lowest, highest = np.where(is_open, -np.inf, x.value - error), np.where(is_open, np.inf, x.value + error)
        value = np.where(np.isnan(x.value), 0, x.value)
        return Codes(self._rounded(value), self._rounded(lowest), self._rounded(highest), is_open)

    def _rounded(self, x: Array) -> Array:
        if is_float(self.dtype):
            largest = float(float_info(self.dtype).max)
            return round_floats(np.clip(x, -largest, largest), self.dtype).astype(np.float64)
        ends = (-_NIBBLE_BIAS, _NIBBLE_BIAS - 1) if self.is_packed else integer_range(self.dtype)
        return np.asarray(np.rint(np.clip(x, *ends)))

    def read(self, stored: Array) -> Array:
        """The numbers in float64. Packed ones double the last axis."""
        if not self.is_packed:
            return stored.astype(np.float64)
        halves = np.stack([stored & 0xF, stored >> 4], -1).reshape(*stored.shape[:-1], 2 * stored.shape[-1])
        return np.asarray(halves.astype(np.float64) - _NIBBLE_BIAS)

    def written(self, numbers: Array) -> Array:
        if not self.is_packed:
            return numbers.astype(NUMPY_DTYPES[self.dtype])
        halves = (numbers + _NIBBLE_BIAS).astype(np.uint8)
        return np.asarray(halves[..., ::2] | halves[..., 1::2] << 4)

    def allows(self, stored: Array, lowest: Array, highest: Array) -> Array:
        """For each stored element, whether all that it holds is in range."""
        numbers = self.read(stored)
        fits = (lowest <= numbers) & (numbers <= highest)
        return np.asarray(fits[..., ::2] & fits[..., 1::2] if self.is_packed else fits)
