"""QuantizeLinear and DequantizeLinear."""

import numpy as np

from tests.known import PeerFault
from tests.known.conditions import magnitude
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


PEER_FAULTS = [
    PeerFault(
        "reference",
        "QuantizeLinear converts to int32 before it saturates",
        has_quotient_past_int32,
        quantized([255], f32([1e10]), f32(1), np.uint8(0)),
    ),
]
