"""ONNX's rules for converting numbers into the floats of a byte or less, which Cast and QuantizeLinear share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.dtypes import EXPONENT_ONLY, SMALL_FLOATS, Array, float_info, round_floats

INFINITY_SATURATES = Reading(
    "infinity_saturates", "an infinity saturates in a float8 of the fnuz kind, as from opset 24 on, and is not NaN"
)
ROUND_MODES = ("up", "down", "nearest")
_INFINITY_SATURATES_SINCE = 24
_WITHOUT_NAN = "float4_e2m1fn"


@dataclass(frozen=True)
class Narrowing:
    dtype: str
    saturates: bool
    infinity_is_nan: bool
    """Even though finite numbers saturate."""
    round_mode: str
    """Only for EXPONENT_ONLY."""

    @classmethod
    def of(cls, node: Node, dtype: str) -> "Narrowing":
        saturates = dtype == _WITHOUT_NAN or node.flag("saturate")
        is_old = saturates and dtype.endswith("fnuz") and node.version < _INFINITY_SATURATES_SINCE
        round_mode = node.choice("round_mode", ROUND_MODES) if dtype == EXPONENT_ONLY else "nearest"
        return cls(dtype, saturates, is_old and not node.reads(INFINITY_SATURATES), round_mode)

    def apply(self, x: Array) -> Array:
        """The converted numbers, in float64."""
        x, largest = np.asarray(x, np.float64), float(float_info(self.dtype).max)
        if self.dtype == EXPONENT_ONLY:
            return self._power_of_two(np.abs(x))
        if self.infinity_is_nan:
            x = np.where(np.isinf(x), np.nan, x)
        return round_floats(np.clip(x, -largest, largest) if self.saturates else x, self.dtype).astype(np.float64)

    def is_undefined(self, x: Array) -> Array:
        if self.dtype == EXPONENT_ONLY:
            return np.asarray(np.signbit(x) & ~np.isnan(x))
        return np.asarray(np.isnan(x) & (self.dtype == _WITHOUT_NAN))

    def _power_of_two(self, x: Array) -> Array:
        info = float_info(self.dtype)
        inside = np.clip(x, float(info.min), float(info.max))
        fraction, exponent = np.frexp(inside)
        goes_up = {"up": fraction > 0.5, "down": False, "nearest": fraction >= 0.75}[self.round_mode]
        is_number = ~np.isnan(x) if self.saturates else inside == x
        return np.where(is_number, np.ldexp(0.5, exponent + goes_up), np.nan)


def is_among(actual: Array, allowed: list[Array]) -> Array:
    """Marks the elements that lie between the `allowed` arrays, or are NaN where one of those is."""
    wide, ends = actual.astype(np.float64), np.array(np.broadcast_arrays(*allowed))
    is_between = (wide >= np.fmin.reduce(ends)) & (wide <= np.fmax.reduce(ends))
    return np.asarray(is_between | (np.isnan(wide) & np.isnan(ends).any(axis=0)))


def draw_narrowing(generator: CaseGenerator, dtype: str) -> dict[str, Any]:
    """The attributes that matter to an output of `dtype`."""
    attributes: dict[str, Any] = {}
    if dtype in SMALL_FLOATS:
        attributes["saturate"] = generator.pick([None, 0, 1], "saturate")
    if dtype == EXPONENT_ONLY:
        attributes["round_mode"] = generator.pick([None, *ROUND_MODES], "round_mode")
    return attributes
