"""The questions that the specs leave open. Each member names an answer other than the default."""

from collections.abc import Iterable
from enum import StrEnum

from opverify.errors import InvalidCase, unknown


class Reading(StrEnum):
    meaning: str

    def __new__(cls, name: str, meaning: str = "") -> "Reading":
        member = str.__new__(cls, name)
        member._value_ = name
        member.meaning = meaning
        return member

    EXACT_FLOAT_SCALE = (
        "exact_float_scale",
        "a scale or roi is the float's exact value, not the simplest fraction that rounds to it",
    )
    ROUND_INTEGERS = "round_integers", "an integer result is rounded to nearest, not truncated"
    ROI_SCALES_LENGTH = "roi_scales_length", "the output length is also multiplied by the roi's extent"
    FRACTIONAL_LENGTH = (
        "fractional_length",
        "align_corners uses length times scale, not the integer output length",
    )
    UNIT_SCALE_SKIPS_AXIS = (
        "unit_scale_skips_axis",
        "an axis whose scale is 1 is copied, whatever its roi or the coordinate mode",
    )
    OPSET10_FLOOR = "opset10_floor", "nearest at opset 10 also rounds down when it shrinks an axis"
    FILTERS_UNCHANGED_AXES = (
        "filters_unchanged_axes",
        "axes of scale 1 go through the filter too, where rounding lets their neighbours leak in",
    )
    NON_FINITE_SPREADS = (
        "non_finite_spreads",
        "a NaN, an infinity or an overflow reaches outputs in which its weight is zero, or turns into NaN",
    )
    NAN_IGNORED = "nan_ignored", "a maximum or minimum may skip NaN"
    ANY_DUPLICATE = "any_duplicate", "of several writes to one index any may win, not only the last"
    FLUSH_SUBNORMALS = "flush_subnormals", "subnormal numbers are flushed to zero"
    FLOAT16_ARITHMETIC = "float16_arithmetic", "16-bit tensors are computed in 16 bits, not in float32"
    FLOAT32_ARITHMETIC = "float32_arithmetic", "float64 tensors are computed in float32"
    DIRECTED_ROUNDING = (
        "directed_rounding",
        "the result is converted to either neighbouring 16-bit float, not to the nearest",
    )


def parse_readings(names: Iterable[str], field: str) -> frozenset[Reading]:
    known = {reading.value: reading for reading in Reading}
    for name in names:
        if name not in known:
            raise InvalidCase(field, unknown("reading", name, known))
    return frozenset(known[name] for name in names)
