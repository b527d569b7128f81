"""Recipes for a tensor's elements, so that a large case stays a small file."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from statistics import NormalDist
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, FiniteFloat

from opverify.types.base import Strict
from opverify.types.dtypes import NUMPY_DTYPES, Array, from_numbers, integer_range, is_float, round_floats, saturate

_CHUNK = 1 << 18
_QUANTILE_BITS = 16
_FLOAT64_DIGITS = 53


def _chunked(count: int, dtype: str, part: Callable[[Array], Array]) -> Array:
    """Fills an array from `part(flat indices)` piece by piece, which bounds the temporaries."""
    result = np.empty(count, NUMPY_DTYPES[dtype])
    for start in range(0, count, _CHUNK):
        # A recipe with huge numbers gives infinities and NaN, which are values like any other.
        with np.errstate(over="ignore", invalid="ignore"):
            values = part(np.arange(start, min(start + _CHUNK, count)))
        if values.dtype != result.dtype:
            values = round_floats(values, dtype) if is_float(dtype) else saturate(values, dtype)
        result[start : start + _CHUNK] = values
    return result


class _Generator(Strict):
    def check(self, count: int, dtype: str) -> None:
        """Raises ValueError if the recipe does not suit the tensor."""


class Cycle(_Generator):
    """Element i is `values[i mod n]`."""

    kind: Literal["cycle"]
    values: list[Any] = Field(min_length=1)

    def check(self, count: int, dtype: str) -> None:
        from_numbers(self.values, dtype)

    def fill(self, count: int, dtype: str) -> Array:
        return np.tile(from_numbers(self.values, dtype), math.ceil(count / len(self.values)))[:count]


class Values(_Generator):
    """Every element, listed."""

    kind: Literal["values"]
    values: list[Any]

    def check(self, count: int, dtype: str) -> None:
        self.fill(count, dtype)

    def fill(self, count: int, dtype: str) -> Array:
        if len(self.values) != count:
            raise ValueError(f"{len(self.values)} values for a shape of {count} elements")
        return from_numbers(self.values, dtype)


class Constant(_Generator):
    """One value everywhere."""

    kind: Literal["constant"]
    value: Any

    def check(self, count: int, dtype: str) -> None:
        self.fill(1, dtype)

    def fill(self, count: int, dtype: str) -> Array:
        return np.repeat(from_numbers([self.value], dtype), count)


class NegativeInfinity(_Generator):
    """Minus infinity everywhere."""

    kind: Literal["negativeInfinity"]

    def check(self, count: int, dtype: str) -> None:
        self.fill(1, dtype)

    def fill(self, count: int, dtype: str) -> Array:
        return np.repeat(from_numbers([-np.inf], dtype), count)


class Linspace(_Generator):
    """Even steps from `start` to `end`, both included. Integers are the exact steps, truncated."""

    kind: Literal["linspace"]
    start: int | FiniteFloat
    end: int | FiniteFloat

    def check(self, count: int, dtype: str) -> None:
        from_numbers([self.start, self.end], dtype)

    def fill(self, count: int, dtype: str) -> Array:
        steps = max(count - 1, 1)
        if is_float(dtype):
            first, last = float(self.start), float(self.end)
            return _chunked(count, dtype, lambda i: np.where(i == steps, last, first + (last - first) * i / steps))
        start, end = int(self.start), int(self.end)
        step = Fraction(end - start, steps)
        fits_int64 = 2 * max(abs(start), abs(end)) * step.denominator < 2**62

        def part(index: Array) -> Array:
            scaled = start * step.denominator + (index if fits_int64 else index.astype(object)) * step.numerator
            return np.asarray(np.sign(scaled) * (abs(scaled) // step.denominator), dtype)

        return _chunked(count, dtype, part)


class FillFloat32(_Generator):
    """`offset + scale * (sin((i+1)*sinStep) + 0.67*cos((i+3)*cosStep))`, rounded to float32 first."""

    kind: Literal["fillFloat32"]
    sinStep: FiniteFloat
    cosStep: FiniteFloat
    scale: FiniteFloat = 1.0
    offset: FiniteFloat = 0.0
    nanStart: int | None = Field(default=None, ge=0, lt=2**62, description="The first of `nanCount` NaNs in a row.")
    nanCount: int | None = Field(default=None, ge=0, lt=2**62)

    def check(self, count: int, dtype: str) -> None:
        if (self.nanStart is None) != (self.nanCount is None):
            raise ValueError("give both nanStart and nanCount, or neither")

    def fill(self, count: int, dtype: str) -> Array:
        def part(index: Array) -> Array:
            wave = np.sin((index + 1) * self.sinStep) + 0.67 * np.cos((index + 3) * self.cosStep)
            if self.nanStart is not None and self.nanCount is not None:
                wave[(self.nanStart <= index) & (index < self.nanStart + self.nanCount)] = np.nan
            return round_floats(self.offset + self.scale * wave, "float32")

        return _chunked(count, dtype, part)


class Random(_Generator):
    """Seeded and uniform from `low` to `high`: by default -1 to 1, or an integer dtype's whole range."""

    kind: Literal["random"]
    seed: int = Field(default=0, ge=0, lt=2**64)
    low: int | FiniteFloat | None = None
    high: int | FiniteFloat | None = None

    def _ends(self, dtype: str) -> tuple[float, float]:
        low, high = (-1, 1) if is_float(dtype) else integer_range(dtype)
        return low if self.low is None else self.low, high if self.high is None else self.high

    def check(self, count: int, dtype: str) -> None:
        low, high = self._ends(dtype)
        from_numbers([low, high], dtype)
        if low > high:
            raise ValueError(f"low ({low}) is above high ({high})")

    def fill(self, count: int, dtype: str) -> Array:
        # numpy keeps a bit generator's raw stream stable across versions, but not its distributions.
        stream = np.random.PCG64(self.seed)
        low, high = self._ends(dtype)

        def part(index: Array) -> Array:
            bits = stream.random_raw(index.size)
            if is_float(dtype):
                share = (bits >> (64 - _FLOAT64_DIGITS)) * 2.0**-_FLOAT64_DIGITS
                return np.asarray(float(low) * (1 - share) + float(high) * share)
            if (choices := int(high) - int(low) + 1) < 2**64:
                bits %= np.uint64(choices)
            return np.asarray(bits + np.uint64(int(low) % 2**64)).astype(dtype)

        return _chunked(count, dtype, part)


class Outliers(Strict):
    """The elements i for which `(i // stride) % length` is among `positions`: some places along one axis."""

    stride: int = Field(default=1, ge=1, lt=2**63)
    length: int = Field(ge=1, lt=2**63)
    positions: list[Annotated[int, Field(ge=0, lt=2**63)]] = Field(max_length=64)
    mean: FiniteFloat = 0.0
    deviation: FiniteFloat = Field(default=1.0, ge=0)


class Normal(_Generator):
    """Seeded normal noise. `outliers` have a mean and a deviation of their own."""

    kind: Literal["normal"]
    seed: int = Field(default=0, ge=0, lt=2**64)
    mean: FiniteFloat = 0.0
    deviation: FiniteFloat = Field(default=1.0, ge=0)
    outliers: list[Outliers] | None = Field(default=None, max_length=8)

    def fill(self, count: int, dtype: str) -> Array:
        stream = np.random.PCG64(self.seed)

        def part(index: Array) -> Array:
            noise = _standard_normal(stream.random_raw(index.size))
            values = self.mean + self.deviation * noise
            for each in self.outliers or []:
                chosen = np.isin(index // each.stride % each.length, each.positions)
                values[chosen] = each.mean + each.deviation * noise[chosen]
            return values

        with np.errstate(over="ignore"):
            return _chunked(count, dtype, part)


def _standard_normal(bits: Array) -> Array:
    """Interpolates between quantiles, because numpy's logarithms and cosines differ from one machine to another."""
    quantiles, gaps = _quantiles()
    interval = (bits >> (64 - _QUANTILE_BITS)).astype(np.intp)
    share = bits.astype(np.uint32) * 2.0**-32
    return np.asarray(quantiles[interval] + gaps[interval] * share)


@cache
def _quantiles() -> tuple[Array, Array]:
    """Evenly spaced quantiles and the gaps between them. Rounding to float32 hides the last bits of libm."""
    count, normal = 2**_QUANTILE_BITS + 1, NormalDist()
    rounded = np.array([normal.inv_cdf((n + 0.5) / count) for n in range(count)], np.float32)
    quantiles = rounded.astype(np.float64)
    return quantiles, np.diff(quantiles)


Generator = Annotated[
    Values | Cycle | Constant | NegativeInfinity | Linspace | FillFloat32 | Random | Normal,
    Field(discriminator="kind"),
]
