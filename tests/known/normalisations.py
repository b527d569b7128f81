"""Softmaxes and normalisations."""

import math

import numpy as np

from tests.known import Excepted, PeerFault
from tests.known.conditions import (
    NO_FLOAT64,
    where_input,
    worst,
)
from tests.support import example, f32

NAN, INF = np.nan, np.inf
SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
ONE, ZERO = f32([1]), f32([0])


def has_mixed_dtypes(op, x):
    return op.is_training and op.node.input(3).dtype != op.x.dtype


PEER_FAULTS = [
    PeerFault(
        "onnxruntime",
        "a NaN leaves numbers before it in a LogSoftmax of float64",
        where_input(["LogSoftmax"], lambda op, x: op.x.dtype == "float64" and np.isnan(x).any()),
        example([NAN, NAN], "LogSoftmax", np.array([1, NAN])),
    ),
    PeerFault(
        "onnxruntime",
        "Hardmax marks nothing in some rows with a NaN",
        where_input(["Hardmax"], lambda op, x: np.isnan(x).any()),
        example([1, 0], "Hardmax", f32([NAN, NAN])),
    ),
    PeerFault(
        "onnxruntime",
        "the Mean of a row with an infinity is NaN",
        lambda case, verdict: (
            case.op in ("LayerNormalization", "com.microsoft.SkipLayerNormalization")
            and not verdict.outputs[0].diff.mismatches
            and all(math.isinf(float(each.oracle)) for each in worst(verdict))
        ),
        example((f32([[NAN] * 3]), f32([[INF]])), "LayerNormalization", f32([[INF, 1, 2]]), f32([1, 1, 1])),
    ),
    PeerFault(
        "onnxruntime",
        "MeanVarianceNormalization leaves out its epsilon",
        where_input(["MeanVarianceNormalization"], lambda op, x: (x.std(tuple(op.axes)) < 1e-3).any()),
        example([-0.5, 0.5], "MeanVarianceNormalization", f32([-1e-9, 1e-9]), opset=13, axes=[0]),
    ),
    PeerFault(
        "onnxruntime",
        "LRN subtracts squares from a running sum, so a large one spoils the channels after its window",
        where_input(["LRN"], lambda op, x: not (np.square(x) * op.gain * x.shape[1] < 8 * op.bias).all()),
        example(
            f32([0, 0.5, 0.5]).reshape(1, 3, 1, 1) + f32([2**-20, 0, 0]).reshape(1, 3, 1, 1),
            "LRN",
            f32([2**20, 1, 1]).reshape(1, 3, 1, 1),
            size=1,
            alpha=1.0,
            beta=1.0,
        ),
    ),
    PeerFault(
        "reference",
        "the input is not flattened before opset 13",
        where_input(SOFTMAXES, lambda op, x: len(op.axes) > 1),
        example([[0.25] * 2] * 2, "Softmax", f32([[0, 0], [0, 0]]), opset=11, axis=0),
    ),
    PeerFault(
        "reference",
        "BatchNormalization at opset 9 mixes the batch's statistics in at inference",
        where_input(["BatchNormalization"], lambda op, x: op.node.version == 9),
        example([[2], [4]], "BatchNormalization", f32([[2], [4]]), ONE, ZERO, ZERO, ONE, opset=9, epsilon=0.0),
    ),
    PeerFault(
        "reference",
        "the running statistics get the dtype of X",
        where_input(["BatchNormalization"], has_mixed_dtypes),
        example(
            (np.array([[-1], [1]], np.float16), ZERO, ONE),
            "BatchNormalization",
            *(np.array([[-1], [1]], np.float16), ONE, ZERO, ZERO, ONE),
            training_mode=1,
            epsilon=0.0,
        ),
    ),
]
EXCEPTIONS = [
    Excepted(r"test_logsoftmax_(\w*float64.*|tied_maxima)", "unsupported", NO_FLOAT64),
    Excepted("test_mvn_epsilon", "unsupported", NO_FLOAT64),
]
