"""Reductions, global pools and CumSum. The stalling of a 16-bit total, shown here, affects some normalisations too."""

import math

import ml_dtypes
import numpy as np

from tests.known import Excepted, PeerFault
from tests.known.conditions import (
    NO_FLOAT64,
    diagnosed,
    has_non_finite,
    stalls,
    where_input,
    worst,
)
from tests.support import example, f32, i64

NAN, ODD = np.nan, 2**53 + 1


def should_be_nan(ops):
    return lambda case, verdict: (
        case.op in ops and worst(verdict) and all(math.isnan(float(each.oracle)) for each in worst(verdict))
    )


def passes_2_to_the_53(op, x):
    totals = {"Prod": np.maximum(np.abs(x), 1).prod, "SumSquare": np.square(x).sum}.get(op.kind, np.abs(x).sum)
    return op.x.dtype in ("int64", "uint64") and totals(tuple(op.axes)).max() >= 2**53


SUMS = [f"Reduce{kind}" for kind in ("Sum", "Mean", "L1", "SumSquare", "LogSum", "LogSumExp")]
INTEGER_TOTALS = [f"Reduce{kind}" for kind in ("Sum", "Mean", "Prod", "L1", "SumSquare")]
PEER_FAULTS = [
    PeerFault(
        "onnxruntime",
        "64-bit integers are reduced in float64",
        where_input(INTEGER_TOTALS, passes_2_to_the_53),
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
        where_input(["ReduceLogSumExp"], lambda op, x: op.node.version >= 28 and (np.abs(x) > 80).any()),
        example([1000], "ReduceLogSumExp", f32([1000, 0]), opset=28),
    ),
    PeerFault(
        "onnxruntime",
        "ReduceLogSumExp of integers truncates the logarithm before it adds the maximum, and loses uint32 above 2**31",
        where_input(["ReduceLogSumExp"], lambda op, x: "int" in op.x.dtype and ((x < 0) | (x >= 2**31)).any()),
        example([-8], "ReduceLogSumExp", i64([-9, -10]), opset=18),
    ),
    PeerFault(
        "reference",
        "the mean of 64-bit integers is divided in float64",
        where_input(["ReduceMean"], passes_2_to_the_53),
        example([ODD], "ReduceMean", i64([ODD])),
    ),
    PeerFault(
        "reference",
        "ReduceSumSquare widens 32-bit integers",
        where_input(["ReduceSumSquare"], lambda op, x: op.x.dtype in ("int32", "uint32")),
        example([5], "ReduceSumSquare", np.array([1, 2], np.int32)),
    ),
    PeerFault(
        "reference",
        "a running total in 16 bits stalls",
        where_input(
            [*SUMS, "CumSum", "GlobalAveragePool", "Softmax", "BatchNormalization", "MeanVarianceNormalization"], stalls
        ),
        example([512], "ReduceSum", np.ones(512, ml_dtypes.bfloat16)),
    ),
    PeerFault(
        "onnxruntime",
        "a maximum starts from the lowest finite float",
        diagnosed("finite_start_value"),
        example([[[-np.inf]]], "GlobalMaxPool", f32([[[-np.inf] * 8]])),
    ),
    PeerFault(
        "onnxruntime",
        "a NaN erases the maximum so far",
        lambda case, verdict: case.op == "GlobalMaxPool" and has_non_finite(case.inputs[0]),
        example([[[np.nan]]], "GlobalMaxPool", f32([[[9] * 4 + [np.nan] * 4 + [1] * 4]])),
    ),
]
EXCEPTIONS = [
    Excepted(r"test_reduce_log_sum_exp_\w*keepdims_(example|random)", "unsupported", NO_FLOAT64),
]
