"""The elementwise operators."""

import numpy as np

from opverify.oracle.core.operator import resolve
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


PEER_FAULTS = [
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
EXCEPTIONS = [Excepted(r"test_mod_\w*float64\w*", "unsupported", "WGSL has no float64 arithmetic")]
