"""The WGSL for ONNX's conversions into the floats of a byte or less."""

from opverify.oracle.ops.elementwise.small_floats import Narrowing
from opverify.types.dtypes import EXPONENT_ONLY

_CARRIES = {"up": "0x7fffffu", "down": "0u", "nearest": "0x400000u"}
"""Added to a float's bits, this carries into the exponent just when the mode rounds up."""


def narrowed(expression: str, narrowing: Narrowing) -> str:
    """Prepares an f32 for `encode_y`. It calls narrowing.wgsl."""
    if narrowing.dtype == EXPONENT_ONLY:
        return f"power_of_two({expression}, {_CARRIES[narrowing.round_mode]}, {str(narrowing.saturates).lower()})"
    return f"saturated({expression}, {str(narrowing.infinity_is_nan).lower()})" if narrowing.saturates else expression
