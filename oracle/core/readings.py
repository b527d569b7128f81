"""Readings: the other ways to read what the ONNX and WGSL specifications leave open.

The oracle takes one side of each open question by default. An output that is right only under some readings is
`ambiguous`, and its verdict names them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum

from opverify.errors import InvalidCase, unknown

READINGS: dict[str, "Reading"] = {}
"""Every reading by name, in the order of definition."""


class Concern(IntEnum):
    """What a reading is about, which decides how much it may excuse."""

    MEANING = 0
    """What the operator computes. Such a reading excuses any output that it explains."""
    RANGE = 1
    """Very large and very small numbers. It excuses any output, except in float16: ordinary data leave that type's
    range, so there the result must also be usable."""
    PRECISION = 2
    """Digits that an implementation may lose. It excuses only usable results."""


@dataclass(frozen=True, order=True)
class Reading:
    """One answer to an open question. Creating it registers it, so an operator's module may define its own."""

    name: str
    meaning: str
    """Completes "right only if ..."."""
    concern: Concern = field(default=Concern.MEANING, compare=False)
    """A reading that is not about meaning only ever accepts more; the search for readings relies on that."""

    def __post_init__(self) -> None:
        READINGS[self.name] = self


EXACT_FLOAT_SCALE = Reading(
    "exact_float_scale", "a scale or roi is the float's exact value, not the simplest fraction that rounds to it"
)
ROUND_INTEGERS = Reading("round_integers", "an integer result is rounded to nearest, not truncated")
ROI_SCALES_LENGTH = Reading("roi_scales_length", "the output length is also multiplied by the roi's extent")
FRACTIONAL_LENGTH = Reading("fractional_length", "align_corners uses length times scale, not the integer output length")
UNIT_SCALE_SKIPS_AXIS = Reading(
    "unit_scale_skips_axis", "an axis whose scale is 1 is copied, whatever its roi or the coordinate mode"
)
OPSET10_FLOOR = Reading("opset10_floor", "nearest at opset 10 also rounds down when it shrinks an axis")
FILTERS_UNCHANGED_AXES = Reading(
    "filters_unchanged_axes", "axes of scale 1 go through the filter too, where rounding lets their neighbours leak in"
)
NON_FINITE_SPREADS = Reading(
    "non_finite_spreads",
    "a NaN, an infinity or an overflow reaches outputs in which its weight is zero, or turns into NaN",
)
NAN_IGNORED = Reading("nan_ignored", "a maximum or minimum may skip NaN")
ANY_DUPLICATE = Reading("any_duplicate", "of several writes to one index any may win, not only the last")

# These only widen what is accepted. Where several would explain an output, the verdict names the one defined first.
FLUSH_SUBNORMALS = Reading("flush_subnormals", "subnormal numbers are flushed to zero", Concern.RANGE)
FLOAT32_ARITHMETIC = Reading("float32_arithmetic", "float64 tensors are computed in float32", Concern.RANGE)
LOST_INTERMEDIATE = Reading(
    "lost_intermediate",
    "a partial result may overflow, underflow or cancel to nothing, or a divisor lie beyond the range that WGSL covers",
    Concern.RANGE,
)
DIRECTED_ROUNDING = Reading(
    "directed_rounding", "16-bit floats are rounded to either neighbour, not to the nearest", Concern.PRECISION
)
FLOAT16_ARITHMETIC = Reading(
    "float16_arithmetic", "16-bit tensors are computed in 16 bits, not in float32", Concern.PRECISION
)
ONE_PASS_VARIANCE = Reading(
    "one_pass_variance",
    "the variance is the mean square less the squared mean, which cancels far from zero",
    Concern.PRECISION,
)
SINGLE_ACCUMULATOR = Reading(
    "single_accumulator", "a very long sum is added up in one running total", Concern.PRECISION
)
FORMULA_BREAKS_DOWN = Reading(
    "formula_breaks_down", "a step of the function's defining formula may overflow or cancel", Concern.PRECISION
)


def parse_readings(names: Iterable[str], field: str) -> frozenset[Reading]:
    """The readings with these names. An unknown name raises InvalidCase for the case's `field`."""
    for name in names:
        if name not in READINGS:
            raise InvalidCase(field, unknown("reading", name, READINGS))
    return frozenset(READINGS[name] for name in names)
