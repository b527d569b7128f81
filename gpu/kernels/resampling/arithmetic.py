"""Chooses how weighted_sum.wgsl adds up. Integer results must truncate exactly, and take the first way that can.

float   float32, for floats
scaled  32-bit numerators, which are then divided by a multiplication and a shift
whole   32-bit numerators, which are then divided by a corrected estimate
split   whole steps and a float for the rest, for small sums in one pass
fixed   64-bit fixed point
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Scalar, Storage
from opverify.oracle.ops.resampling.filters.integer_outputs import FIXED_POINT_SLACK
from opverify.oracle.ops.resampling.filters.taps import Filter
from opverify.types.dtypes import NUMPY_DTYPES, Array, integer_range, is_float

_WEIGHT_POINT = 62
"""The fraction bits of a weight in fixed point."""
_BYTE_POINT = 53
"""The fraction bits that three pieces of a weight hold, and so those of a sum of bytes."""
_STEPS = 1 << 20
"""In `split`, the steps that make up 1."""
_LARGEST_OF_BYTES = 1000
"""With sums up to this, neither the pieces nor the steps overflow."""
_LARGEST_WHOLE = 2**19
"""Below this, the estimate of a quotient in `whole` is off by at most 1."""
_LARGEST_WEIGHT = 2
"""Both `split` and `fixed` hold only weights below this."""
_WEIGHT_ERROR = 2**13
"""What float64 weights, each good to about 50 bits, may cost a fixed-point sum, in units of its last place."""
_INT32_END = 2**31
_UINT32_END = 2**32
_FLOAT32_EPSILON = 2.0**-23


@dataclass(frozen=True)
class Arithmetic:
    name: Literal["float", "scaled", "whole", "split", "fixed"]
    sum_dtype: str
    """The dtype of partial sums between passes."""
    largest: float = math.inf
    """No sum is larger."""
    overshoots: bool = True
    """Some weight is negative, so a result may lie beyond the dtype's range."""
    shift: int = 0
    """For `scaled`."""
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
        # A filter whose weights have no common denominator counts as having one that is too large.
        denominator = math.prod(each.weight_denominator or _UINT32_END for each in filters)
        if largest < _LARGEST_WHOLE and denominator < _INT32_END and (largest + 2) * denominator < _INT32_END:
            return cls._whole(largest, overshoots, denominator)
        weights_fit = max(each.max() for each in magnitudes) < _LARGEST_WEIGHT
        if in_one_pass and weights_fit and largest < _LARGEST_OF_BYTES:
            return cls("split", "int64", largest, overshoots)
        point, nudge = _fixed_point(largest, taps=sum(each.width for each in filters))
        if not weights_fit or nudge * 2.0**-point > FIXED_POINT_SLACK:
            raise Unsupported(f"these weights need more than the kernels' 64-bit sums to give exact {dtype}")
        uniforms: dict[str, Scalar] = {"point": point, "nudge": nudge, "highest": high, "deepest": -low}
        return cls("fixed", "int64", largest, uniforms=uniforms)

    @classmethod
    def _whole(cls, largest: float, overshoots: bool, denominator: int) -> "Arithmetic":
        """Divides by a multiplication and a shift of whole bytes, if that is exact and cannot overflow."""
        numerator = math.ceil(largest * denominator)
        product_end = _INT32_END if overshoots else _UINT32_END
        for shift in (24, 16, 8, 0):
            multiplier = math.ceil((1 << shift) / denominator)
            # Rounding the multiplier up makes the product too large, which must not reach the next quotient.
            excess = numerator * (multiplier * denominator - (1 << shift))
            if excess < 1 << shift and numerator * multiplier < product_end:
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
        """The uniforms of a kernel that applies filters of these widths, one after the other."""
        if self.name != "split":
            return self.uniforms
        # Each tap leaves up to half a step of its weight to the floats, which may round either way.
        rests = np.cumsum(widths) * self.largest / 2
        roundings = 2 * np.array(widths) + 4  # Two for each tap, and four to settle the sum.
        return {"nudge": float(np.dot(rests, roundings)) * _FLOAT32_EPSILON}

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
        """The weight that leaves a partial sum as it is."""
        if self.name == "float":
            return 1.0
        return 1 << _WEIGHT_POINT if self.name == "fixed" else 1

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
            # Signed pieces, of which the lower two have 16 bits.
            rest = weights >> (_WEIGHT_POINT - _BYTE_POINT)
            words = []
            for _ in range(2):
                words.append(rest.astype(np.int16))
                rest = (rest - words[-1]) >> 16
            words.append(rest)
        else:
            words = [weights, weights >> 32]
        return np.stack([word.astype(np.int32) for word in words], -1).view(np.uint32)

    def _weight_words(self, source: Storage) -> int:
        if self.name == "fixed" and source.itemsize == 1 and self.largest < _LARGEST_OF_BYTES:
            return 3
        return 2 if self.sum_dtype == "int64" else 1


def _fixed_point(largest: float, taps: int) -> tuple[int, int]:
    """The fraction bits of a sum, and how many units of its last place it may fall short by."""
    # Each product drops less than one unit.
    nudge = 2 * taps + _WEIGHT_ERROR
    if largest < _LARGEST_OF_BYTES:
        # The weights are cut to fewer bits too.
        return _BYTE_POINT, 2 * nudge + taps * _LARGEST_OF_BYTES
    return _WEIGHT_POINT - math.ceil(math.log2(largest + 1)), nudge
