"""QuantizeLinear and DequantizeLinear."""

import ml_dtypes
import numpy as np

from opverify.oracle.core.operator import resolve
from tests.known import PeerFault
from tests.known.conditions import magnitude, worst
from tests.support import example, f32


def has_quotient_past_int32(case, verdict):
    if case.op != "QuantizeLinear":
        return False
    x, scale = case.inputs[:2]
    limit = 65504 if x.dtype == "float16" else 2**31 - 2**17
    return (magnitude(x) >= limit * magnitude(scale).min()).any()


def quantized(expected, *inputs):
    case = example([0], "QuantizeLinear", *inputs)
    return case.model_validate(case.model_dump() | {"expected": [np.array(expected, np.uint8)]})


def just_overflows(case, verdict):
    if case.op != "QuantizeLinear" or case.attributes.get("saturate") != 0:
        return False
    wrong = {"float8_e4m3fn": lambda each: abs(each.actual) == 448, "float8_e5m2": lambda each: np.isinf(each.oracle)}
    is_wrong = wrong.get(resolve(case).dtype)
    return is_wrong is not None and all(
        is_wrong(each) and np.isnan(each.actual + each.oracle) for each in worst(verdict)
    )


INFINITY, ZERO = np.array([np.inf], ml_dtypes.float8_e5m2), np.zeros((), ml_dtypes.float8_e5m2)
PEER_FAULTS = [
    PeerFault(
        "onnxruntime",
        "QuantizeLinear without saturation has Cast's faults just past the range of float8_e4m3fn and float8_e5m2",
        just_overflows,
        example((INFINITY,), "QuantizeLinear", f32([61440]), f32(1), ZERO, saturate=0),
    ),
    PeerFault(
        "reference",
        "QuantizeLinear converts to int32 before it saturates",
        has_quotient_past_int32,
        quantized([255], f32([1e10]), f32(1), np.uint8(0)),
    ),
]
