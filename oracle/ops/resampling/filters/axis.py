"""Where each output position of one axis lies in the input, in exact arithmetic."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.ops.resampling.remap import OUTSIDE
from opverify.types.dtypes import Array

NEAREST_MODES = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_SYMMETRIC_SINCE = 19
_INT64_SAFE = 2**62
"""Larger numerators are computed with Python integers."""


def coordinate_modes(version: int) -> list[str]:
    modes = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
    if version == 11:
        modes.append("tf_half_pixel_for_nn")
    if version >= _SYMMETRIC_SINCE:
        modes.append("half_pixel_symmetric")
    return modes


@dataclass(frozen=True)
class Axis:
    """Output position j samples the input at (step * j + offset) / denominator."""

    length: int
    resized: int
    step: int
    offset: int
    denominator: int
    crops: bool = False
    """Whether a coordinate outside the input takes the extrapolation value."""
    cancelled: float = 0.0
    """The size of terms in the spec's formula that cancel, and so add rounding error of their own."""

    @classmethod
    def of(cls, length: int, resized: int, step: Fraction, offset: Fraction, crops: bool, cancelled: float) -> "Axis":
        common = math.lcm(step.denominator, offset.denominator)
        return cls(length, resized, int(step * common), int(offset * common), common, crops, cancelled)

    @property
    def is_identity(self) -> bool:
        is_unit_step = self.step == self.denominator or self.resized <= 1
        return self.length == self.resized and is_unit_step and self.offset == 0

    @property
    def is_dyadic(self) -> bool:
        """Whether the step and the denominator are powers of two, so that no formula for a coordinate rounds."""
        return abs(self.step).bit_count() <= 1 and self.denominator.bit_count() == 1 and not self.crops

    @cached_property
    def is_on_grid(self) -> bool:
        """Whether every coordinate is a whole number."""
        return self.offset % self.denominator == 0 and (self.resized <= 1 or self.step % self.denominator == 0)

    @property
    def leaves_the_input(self) -> bool:
        ends = (self.offset, self.offset + self.step * (self.resized - 1))
        return self.crops and not all(0 <= end <= (self.length - 1) * self.denominator for end in ends)

    def locate(self, positions: Array) -> tuple[Array, Array, Array]:
        """Each coordinate's floor, the numerator of the rest, and whether it is extrapolated."""
        largest = abs(self.step) * self.resized + abs(self.offset) + self.denominator * (self.length + 2)
        if largest >= _INT64_SAFE:
            positions = positions.astype(object)
        numerators = positions * self.step + self.offset
        outside = np.zeros(positions.size, bool)
        if self.crops:
            last = (self.length - 1) * self.denominator
            outside = (numerators < 0) | (numerators > last)
            numerators = np.minimum(np.maximum(numerators, 0), last)
        floors = numerators // self.denominator
        return floors.astype(np.int64), numerators - floors * self.denominator, outside

    def nearest(self, mode: str, start: int, stop: int) -> Array:
        """The source of each position from start to stop, or OUTSIDE."""
        floors, rest, outside = self.locate(np.arange(start, stop))
        if mode == "round_prefer_floor":
            floors += 2 * rest > self.denominator
        elif mode == "round_prefer_ceil":
            floors += 2 * rest >= self.denominator
        elif mode == "ceil":
            floors += rest > 0
        return np.where(outside, OUTSIDE, np.minimum(np.maximum(floors, 0), self.length - 1))
