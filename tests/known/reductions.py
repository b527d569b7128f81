"""Reductions, normalisations and indexing."""

import math

import ml_dtypes
import numpy as np

from opverify.oracle.core.operator import resolve
from tests.known import Excepted, PeerFault
from tests.support import example, f32, i64

NAN, INF, ODD = np.nan, np.inf, 2**53 + 1
SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
ONE, ZERO = f32([1]), f32([0])


def where(ops, condition):
    """`condition` receives the resolved operator, and its first input in float64."""
    return lambda case, verdict: case.op in ops and condition(resolve(case), case.inputs[0].numpy().astype(float))


def worst(verdict):
    return [each for output in verdict.outputs if output.diff for each in output.diff.worst if each.used > 1]


def should_be_nan(ops):
    return lambda case, verdict: (
        case.op in ops and worst(verdict) and all(math.isnan(float(each.oracle)) for each in worst(verdict))
    )


def passes_2_to_the_53(op, x):
    totals = {"Prod": np.maximum(np.abs(x), 1).prod, "SumSquare": np.square(x).sum}.get(op.kind, np.abs(x).sum)
    return op.x.dtype in ("int64", "uint64") and totals(tuple(op.axes)).max() >= 2**53


def stalls(op, x):
    """More terms than a 16-bit total can take in and still be within a sixteenth."""
    count = math.prod(x.shape[axis] for axis in (op.axes if hasattr(op, "axes") else [op.axis]))
    return count > {"bfloat16": 32, "float16": 256}.get(op.x.dtype, INF)


def has_fraction(x):
    return (x != np.trunc(x)).any()


def has_mixed_dtypes(op, x):
    return op.is_training and op.node.input(3).dtype != op.x.dtype


SUMS = [f"Reduce{kind}" for kind in ("Sum", "Mean", "L1", "SumSquare", "LogSum", "LogSumExp")]
INTEGER_TOTALS = [f"Reduce{kind}" for kind in ("Sum", "Mean", "Prod", "L1", "SumSquare")]
PEER_FAULTS = [
    PeerFault(
        "onnxruntime",
        "64-bit integers are reduced in float64",
        where(INTEGER_TOTALS, passes_2_to_the_53),
        example([ODD], "ReduceSum", i64([ODD - 1, 1])),
    ),
    PeerFault(
        "onnxruntime",
        "a NaN makes it lose other elements, the extreme among them",
        should_be_nan(["ReduceMax", "ReduceMin"]),
        example([NAN], "ReduceMax", f32([1, NAN, 1, 9])),
    ),
    PeerFault(
        "onnxruntime",
        "ReduceLogSumExp at opset 28 does not subtract the maximum, so exp overflows or underflows",
        where(["ReduceLogSumExp"], lambda op, x: op.node.version >= 28 and (np.abs(x) > 80).any()),
        example([1000], "ReduceLogSumExp", f32([1000, 0]), opset=28),
    ),
    PeerFault(
        "onnxruntime",
        "a NaN leaves numbers before it in a LogSoftmax of float64",
        where(["LogSoftmax"], lambda op, x: op.x.dtype == "float64" and np.isnan(x).any()),
        example([NAN, NAN], "LogSoftmax", np.array([1, NAN])),
    ),
    PeerFault(
        "onnxruntime",
        "Hardmax marks nothing in some rows with a NaN",
        where(["Hardmax"], lambda op, x: np.isnan(x).any()),
        example([1, 0], "Hardmax", f32([NAN, NAN])),
    ),
    PeerFault(
        "onnxruntime",
        "the Mean of a row with an infinity is NaN",
        lambda case, verdict: (
            case.op == "LayerNormalization"
            and not verdict.outputs[0].diff.mismatches
            and all(math.isinf(float(each.oracle)) for each in worst(verdict))
        ),
        example((f32([[NAN] * 3]), f32([[INF]])), "LayerNormalization", f32([[INF, 1, 2]]), f32([1, 1, 1])),
    ),
    PeerFault(
        "onnxruntime",
        "MeanVarianceNormalization leaves out its epsilon",
        where(["MeanVarianceNormalization"], lambda op, x: (x.std(tuple(op.axes)) < 1e-3).any()),
        example([-0.5, 0.5], "MeanVarianceNormalization", f32([-1e-9, 1e-9]), opset=13, axes=[0]),
    ),
    PeerFault(
        "onnxruntime",
        "LRN subtracts squares from a running sum, so a large one spoils the channels after its window",
        where(["LRN"], lambda op, x: not (np.square(x) * op.gain * x.shape[1] < 8 * op.bias).all()),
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
        "onnxruntime",
        "ReduceLogSumExp of integers truncates the logarithm before it adds the maximum, and loses uint32 above 2**31",
        where(["ReduceLogSumExp"], lambda op, x: "int" in op.x.dtype and ((x < 0) | (x >= 2**31)).any()),
        example([-8], "ReduceLogSumExp", i64([-9, -10]), opset=18),
    ),
    PeerFault(
        "reference",
        "OneHot does not cast its indices to int64",
        where(["OneHot"], lambda op, x: has_fraction(x)),
        example([[0, 1]], "OneHot", f32([1.5]), f32(2), f32([0, 1])),
    ),
    PeerFault(
        "reference",
        "the mean of 64-bit integers is divided in float64",
        where(["ReduceMean"], passes_2_to_the_53),
        example([ODD], "ReduceMean", i64([ODD])),
    ),
    PeerFault(
        "reference",
        "ReduceSumSquare widens 32-bit integers",
        where(["ReduceSumSquare"], lambda op, x: op.x.dtype in ("int32", "uint32")),
        example([5], "ReduceSumSquare", np.array([1, 2], np.int32)),
    ),
    PeerFault(
        "reference",
        "a running total in 16 bits stalls",
        where(
            [*SUMS, "CumSum", "GlobalAveragePool", "Softmax", "BatchNormalization", "MeanVarianceNormalization"], stalls
        ),
        example([512], "ReduceSum", np.ones(512, ml_dtypes.bfloat16)),
    ),
    PeerFault(
        "reference",
        "the input is not flattened before opset 13",
        where(SOFTMAXES, lambda op, x: len(op.axes) > 1),
        example([[0.25] * 2] * 2, "Softmax", f32([[0, 0], [0, 0]]), opset=11, axis=0),
    ),
    PeerFault(
        "reference",
        "BatchNormalization at opset 9 mixes the batch's statistics in at inference",
        where(["BatchNormalization"], lambda op, x: op.node.version == 9),
        example([[2], [4]], "BatchNormalization", f32([[2], [4]]), ONE, ZERO, ZERO, ONE, opset=9, epsilon=0.0),
    ),
    PeerFault(
        "reference",
        "the running statistics get the dtype of X",
        where(["BatchNormalization"], has_mixed_dtypes),
        example(
            (np.array([[-1], [1]], np.float16), ZERO, ONE),
            "BatchNormalization",
            *(np.array([[-1], [1]], np.float16), ONE, ZERO, ZERO, ONE),
            training_mode=1,
            epsilon=0.0,
        ),
    ),
]
_NO_FLOAT64 = "WGSL has no float64, and the kernels only add, compare and move it"
EXCEPTIONS = [
    Excepted(r"test_reduce_log_sum_exp_\w*keepdims_(example|random)", "unsupported", _NO_FLOAT64),
    Excepted(r"test_logsoftmax_(\w*float64.*|tied_maxima)", "unsupported", _NO_FLOAT64),
    Excepted("test_mvn_epsilon", "unsupported", _NO_FLOAT64),
]
