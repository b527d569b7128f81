"""Chooses how weighted_sum.wgsl adds up: in float32, or for integers in a way that truncates exactly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gpu.builder import Scalar
from opverify.dtypes import NUMPY_DTYPES, Array, integer_range, is_float
from opverify.errors import Unsupported
from oracle.resample.integers import FIXED_POINT_SLACK
from oracle.resample.taps import Filter

_WEIGHT_POINT = 62


@dataclass(frozen=True)
class Arithmetic:
    name: str
    sum_dtype: str
    """Of partial sums between passes."""
    uniforms: dict[str, Scalar] = field(default_factory=dict)

    @classmethod
    def choose(cls, dtype: str, filters: Sequence[Filter]) -> "Arithmetic":
        if NUMPY_DTYPES[dtype].itemsize == 8:
            raise Unsupported(f"WGSL has no arithmetic on {dtype}; the kernels only move such elements")
        if is_float(dtype):
            return cls("float", "float32")
        low, high = integer_range(dtype)
        magnitudes = [np.abs(each.taps(0, each.axis.resized).weights) for each in filters]
        largest = max(high, -low) * math.prod(float(each.sum(1).max()) for each in magnitudes)
        denominator = math.prod(each.weight_denominator or 2**32 for each in filters)
        if NUMPY_DTYPES[dtype].itemsize == 1 and denominator <= 256 and all(f.cubic_a is None for f in filters):
            return cls("small", "int32", {"multiplier": math.ceil(2**24 / denominator)})
        if largest < 2**20 and denominator < 2**31 and (largest + 2) * denominator < 2**31:
            ends = {"lowest": np.int32(low), "highest": np.int32(high)}
            return cls(
                "whole",
                "int32",
                {"denominator": np.int32(denominator), "reciprocal": 1 / denominator, **ends},
            )
        point = 62 - math.ceil(math.log2(largest + 1))
        # Each product drops under one unit, and each float64 weight was good to about 50 bits.
        nudge = 2 * sum(each.width for each in filters) + 2 ** (62 - 49)
        if max(each.max() for each in magnitudes) >= 2 or nudge * 2.0**-point > FIXED_POINT_SLACK:
            raise Unsupported(f"these weights need more than the kernels' 64-bit sums to give exact {dtype}")
        return cls("fixed", "int64", {"point": point, "nudge": nudge, "highest": high, "deepest": -low})

    def weights(self, each: Filter) -> Array:
        """A filter's weights in this arithmetic. Those of `float` stay float64 until tables are merged."""
        weights = each.taps(0, each.axis.resized).weights
        if self.name == "float":
            return weights
        scale = 1 << _WEIGHT_POINT if self.name == "fixed" else each.weight_denominator or 0
        scaled = np.rint(weights * float(scale)).astype(np.int64)
        # The largest weight takes up the rounding of the others, so that a constant stays constant.
        scaled[np.arange(len(scaled)), scaled.argmax(1)] += scale - scaled.sum(1)
        return scaled

    @property
    def one(self) -> float:
        return {"float": 1.0, "fixed": 1 << _WEIGHT_POINT}.get(self.name, 1)

    def encode(self, weights: Array) -> Array:
        """As the shader's Weight. Adding 0 turns -0.0 into the zero that it tests for."""
        if self.name == "fixed":
            return weights
        return np.asarray(weights.astype(self.sum_dtype) + 0).view(np.uint32)
