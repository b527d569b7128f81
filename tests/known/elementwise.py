"""The elementwise operators."""

import ml_dtypes
import numpy as np

from opverify.oracle.core.operator import resolve
from opverify.oracle.core.type_codes import TYPE_CODES
from opverify.types.dtypes import NUMPY_DTYPES
from tests.known import Excepted, PeerFault
from tests.known.conditions import magnitude, where_input
from tests.support import example, f32, i64


def shrinks_integers_from(limit):
    return lambda case, verdict: (
        case.op == "Shrink" and "int" in case.inputs[0].dtype and magnitude(case.inputs[0]).max() >= limit
    )


def has_long_integer_power(case, verdict):
    if case.op != "Pow" or case.inputs[0].dtype != "int64" or "int" not in case.inputs[1].dtype:
        return False
    powers = np.abs(resolve(case).answers()[0].rounded().astype(float))
    return ((powers > 2**53) & (powers < 2**63)).any()


def cast_example(expected, dtype, x, **attributes):
    return example((np.array(expected, NUMPY_DTYPES[dtype]),), "Cast", x, opset=25, to=TYPE_CODES[dtype], **attributes)


def casts_to(dtype, condition):
    """`condition` receives the resolved operator, and its input in float64."""
    return where_input(["Cast", "CastLike"], lambda op, x: op.dtype == dtype and condition(op, x).any())


def overflows_within(low, high):
    return lambda op, x: (np.abs(x) >= low) & (np.abs(x) < high) & (not op.narrowing.saturates)


PEER_FAULTS = [
    PeerFault(
        "onnxruntime",
        "Cast takes a float8's negative zero for true",
        casts_to("bool", lambda op, x: (x == 0) & np.signbit(x) & ("float8" in op.operands[0].dtype)),
        cast_example([False], "bool", np.array([-0.0], ml_dtypes.float8_e5m2)),
    ),
    PeerFault(
        "onnxruntime",
        "Cast saturates from 480 to 496 in float8_e4m3fn even when it is told not to",
        casts_to("float8_e4m3fn", overflows_within(480, 496)),
        cast_example([np.nan], "float8_e4m3fn", f32([480]), saturate=0),
    ),
    PeerFault(
        "onnxruntime",
        "Cast makes NaN of a number that rounds up to infinity in float8_e5m2",
        casts_to("float8_e5m2", overflows_within(61440, 65536)),
        cast_example([np.inf], "float8_e5m2", f32([61440]), saturate=0),
    ),
    PeerFault(
        "onnxruntime",
        "Cast copies a float8_e5m2 infinity instead of saturating it",
        casts_to("float8_e5m2", lambda op, x: np.isinf(x) & (op.operands[0].dtype == op.dtype)),
        cast_example([57344], "float8_e5m2", np.array([np.inf], ml_dtypes.float8_e5m2)),
    ),
    PeerFault(
        "onnxruntime",
        "CastLike ignores round_mode",
        lambda case, verdict: case.op == "CastLike" and case.attributes.get("round_mode") in ("down", "nearest"),
        example(
            (np.array([2], ml_dtypes.float8_e8m0fnu),),
            "CastLike",
            f32([3]),
            np.ones(1, ml_dtypes.float8_e8m0fnu),
            opset=25,
            round_mode="down",
        ),
    ),
    PeerFault(
        "reference",
        "Cast does not saturate an infinity in float8_e8m0fnu",
        casts_to("float8_e8m0fnu", lambda op, x: np.isinf(x) & op.narrowing.saturates),
        cast_example([2.0**127], "float8_e8m0fnu", f32([np.inf])),
    ),
    PeerFault(
        "reference",
        "Cast saturates in float8_e8m0fnu even when it is told not to, unless the number rounds up past the range",
        casts_to("float8_e8m0fnu", lambda op, x: ((x < 2.0**-127) | (x > 2.0**127)) & (not op.narrowing.saturates)),
        cast_example([np.nan], "float8_e8m0fnu", f32([0]), saturate=0, round_mode="nearest"),
    ),
    PeerFault(
        "onnxruntime",
        "Shrink passes integers through float32",
        shrinks_integers_from(2**23),
        example([2**24 + 1], "Shrink", np.array([2**24 + 1], np.int32)),
    ),
    PeerFault(
        "reference",
        "Shrink passes 64-bit integers through float64",
        shrinks_integers_from(2**52),
        example([2**53 + 1], "Shrink", i64([2**53 + 1])),
    ),
    PeerFault(
        "onnxruntime",
        "Pow passes int64 through float64, although the exponent is an integer",
        has_long_integer_power,
        example([3**39, 3**38], "Pow", i64([3, 3]), i64([39, 38])),
    ),
    PeerFault(
        "reference",
        "Pow takes a square root for a lone exponent of 0.5, which makes NaN of -inf",
        where_input(["Pow"], lambda op, x: np.isneginf(x).any() and (op.operands[1].numpy() == 0.5).any()),
        example([np.inf, 2], "Pow", f32([-np.inf, 4]), f32(0.5)),
    ),
    PeerFault(
        "reference",
        "PRelu multiplies a zero by the slope",
        lambda case, verdict: (
            case.op == "PRelu"
            and (case.inputs[0].numpy() == 0).any()
            and not np.isfinite(magnitude(case.inputs[1])).all()
        ),
        example([0], "PRelu", f32([0]), f32([np.inf])),
    ),
]
EXCEPTIONS = [
    Excepted(r"test_(mod|expm1|log1p)_\w*float64\w*", "unsupported", "WGSL has no float64 arithmetic"),
    Excepted(
        r"QuickGelu test: \[(2x4|3x5)\]",
        "error",
        "it expects x * (sigmoid(alpha * x) - 1) for its one negative x, a positive number that no Gelu has there",
    ),
]
