"""Gathers, scatters, OneHot and NonZero."""

import numpy as np

from tests.known import PeerFault
from tests.known.conditions import where_input
from tests.support import example, f32


def has_fraction(x):
    return (x != np.trunc(x)).any()


PEER_FAULTS = [
    PeerFault(
        "onnxruntime",
        "NonZero gives a scalar an axis",
        lambda case, verdict: case.op == "NonZero" and case.inputs[0].shape == (),
        example((np.empty((0, 1), np.int64),), "NonZero", f32(2)),
    ),
    PeerFault(
        "reference",
        "OneHot does not cast its indices to int64",
        where_input(["OneHot"], lambda op, x: has_fraction(x)),
        example([[0, 1]], "OneHot", f32([1.5]), f32(2), f32([0, 1])),
    ),
    PeerFault(
        "onnxruntime",
        "Unique takes NaN to equal any number that it meets",
        where_input(["Unique"], lambda op, x: np.isnan(x).any()),
        example([1, 2, np.nan], "Unique", f32([1, np.nan, 2])),
    ),
]
