"""Chooses how weighted_sum.wgsl adds up: in float32, or for integers in a way that truncates exactly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Scalar, Storage
from opverify.oracle.ops.resampling.filters.integer_outputs import FIXED_POINT_SLACK
from opverify.oracle.ops.resampling.filters.taps import Filter
from opverify.types.dtypes import NUMPY_DTYPES, Array, integer_range, is_float

_WEIGHT_POINT = 62
_BYTE_POINT = 53
"""The fraction bits that three pieces of a weight hold, and so those of a sum of bytes."""
_STEPS = 1 << 20
_LARGEST_OF_BYTES = 1000
"""With sums up to this, neither the pieces nor the steps overflow."""


@dataclass(frozen=True)
class Arithmetic:
    name: str
    sum_dtype: str
    """Of partial sums between passes."""
    largest: float = math.inf
    """No sum is larger."""
    overshoots: bool = True
    """Some weight is negative, so a result may lie beyond the dtype's range."""
    shift: int = 0
    uniforms: dict[str, Scalar] = field(default_factory=dict)

    @classmethod
    def choose(cls, dtype: str, filters: Sequence[Filter], in_one_pass: bool) -> "Arithmetic":
        if NUMPY_DTYPES[dtype].itemsize == 8:
            raise Unsupported(f"WGSL has no arithmetic on {dtype}; the kernels only move such elements")
        if is_float(dtype):
            return cls("float", "float32")
        low, high = integer_range(dtype)
        magnitudes = [np.abs(each.taps(0, each.axis.resized).weights) for each in filters]
        largest = max(high, -low) * math.prod(float(each.sum(1).max()) for each in magnitudes)
        overshoots = any(each.cubic_a is not None for each in filters)
        denominator = math.prod(each.weight_denominator or 2**32 for each in filters)
        if largest < 2**19 and denominator < 2**31 and (largest + 2) * denominator < 2**31:
            return cls._whole(largest, overshoots, denominator)
        is_moderate = max(each.max() for each in magnitudes) < 2
        if in_one_pass and is_moderate and largest < _LARGEST_OF_BYTES:
            return cls("split", "int64", largest, overshoots)
        taps = sum(each.width for each in filters)
        # Each product drops under one unit, and each float64 weight was good to about 50 bits.
        point, nudge = _WEIGHT_POINT - math.ceil(math.log2(largest + 1)), 2 * taps + 2**13
        if largest < _LARGEST_OF_BYTES:
            # The weights are cut to fewer bits too.
            point, nudge = _BYTE_POINT, 2 * nudge + taps * _LARGEST_OF_BYTES
        if not is_moderate or nudge * 2.0**-point > FIXED_POINT_SLACK:
            raise Unsupported(f"these weights need more than the kernels' 64-bit sums to give exact {dtype}")
        return cls(
            "fixed", "int64", largest, uniforms={"point": point, "nudge": nudge, "highest": high, "deepest": -low}
        )

    @classmethod
    def _whole(cls, largest: float, overshoots: bool, denominator: int) -> "Arithmetic":
        """Divides by a multiplication and a shift of whole bytes, if that is exact and cannot overflow."""
        numerator = math.ceil(largest * denominator)
        for shift in (24, 16, 8, 0):
            multiplier = -(-(1 << shift) // denominator)
            excess = numerator * (multiplier * denominator - (1 << shift))
            if excess < 1 << shift and numerator * multiplier < 1 << (31 if overshoots else 32):
                return cls("scaled", "int32", largest, overshoots, shift, {"multiplier": np.int32(multiplier)})
        uniforms: dict[str, Scalar] = {"denominator": np.int32(denominator), "reciprocal": 1 / denominator}
        return cls("whole", "int32", largest, overshoots, uniforms=uniforms)

    def constants(self, source: Storage, target: Storage) -> dict[str, Any]:
        """What weighted_sum.wgsl needs to know."""
        return {
            "arithmetic": self.name,
            "weight_words": self._weight_words(source),
            "overshoots": self.overshoots,
            "shift": self.shift,
            "from_tensor": source.dtype != self.sum_dtype,
            "to_tensor": target.dtype != self.sum_dtype,
        }

    def uniforms_for(self, widths: Sequence[int]) -> dict[str, Scalar]:
        """Of a kernel that applies filters of these widths, one after the other."""
        if self.name != "split":
            return self.uniforms
        # Each tap leaves up to half a step of its weight to the floats, which may round either way.
        rests = np.cumsum(widths) * self.largest / 2
        return {"nudge": float(np.dot(rests, 2 * np.array(widths) + 4)) * 2.0**-23}

    def weights(self, each: Filter) -> Array:
        """A filter's weights in this arithmetic. Those that become floats stay float64 until tables are merged."""
        weights = each.taps(0, each.axis.resized).weights
        if self.name in ("float", "split"):
            return weights
        scale, unused_bits = each.weight_denominator or 0, 0
        if self.name == "fixed":
            point = _BYTE_POINT if self.largest < _LARGEST_OF_BYTES else _WEIGHT_POINT
            scale, unused_bits = 1 << point, _WEIGHT_POINT - point
        scaled = np.rint(weights * float(scale)).astype(np.int64)
        # The largest weight takes up the rounding of the others, so that a constant stays constant.
        scaled[np.arange(len(scaled)), scaled.argmax(1)] += scale - scaled.sum(1)
        return scaled << unused_bits

    @property
    def one(self) -> float:
        return {"float": 1.0, "fixed": 1 << _WEIGHT_POINT}.get(self.name, 1)

    def encode(self, weights: Array, source: Storage) -> Array:
        """The words of the shader's Weight, as a new last axis."""
        words: list[Array]
        if self._weight_words(source) == 1:
            # Adding 0 turns -0.0 into the zero that the shader tests for.
            return np.asarray(weights.astype(self.sum_dtype) + 0).view(np.uint32)[..., None]
        if self.name == "split":
            steps = np.rint(weights * _STEPS)
            words = [steps, (weights * _STEPS - steps).astype(np.float32).view(np.int32)]
        elif self._weight_words(source) == 3:
            short = weights >> (_WEIGHT_POINT - _BYTE_POINT)
            upper = (short - short.astype(np.int16)) >> 16
            words = [short.astype(np.int16), upper.astype(np.int16), (upper - upper.astype(np.int16)) >> 16]
        else:
            words = [weights, weights >> 32]
        return np.stack([word.astype(np.int32) for word in words], -1).view(np.uint32)

    def _weight_words(self, source: Storage) -> int:
        if self.name == "fixed" and source.itemsize == 1 and self.largest < _LARGEST_OF_BYTES:
            return 3
        return 2 if self.sum_dtype == "int64" else 1
