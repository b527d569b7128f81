"""Matrix products and convolutions."""

import numpy as np

from opverify.types.dtypes import is_float
from tests.known import PeerFault
from tests.known.conditions import where_attributes
from tests.support import example, f32, i64


def sums_large_integers_alone(op):
    has_own_sum = any(len(step.taken) == 1 and step.groups()[3] for step in op.steps)
    largest = max(np.abs(each.numpy().astype(float)).max(initial=0) for each in op.factors)
    return has_own_sum and not is_float(op.outputs[0].dtype) and largest > 2**24


PEER_FAULTS = [
    PeerFault(
        "onnxruntime",
        "Einsum's integer sum within one operand goes through float64, and saturates",
        where_attributes(["Einsum"], lambda op, a: sums_large_integers_alone(op)),
        example(2**53 + 1, "Einsum", i64([2**53, 1]), equation="i->"),
    ),
    PeerFault(
        "onnxruntime",
        "FusedMatMul reads A untransposed if B is a vector",
        where_attributes(
            ["com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul"],
            lambda op, a: a["transA"] and len(op.factors[0].shape) > 1 and len(op.factors[1].shape) == 1,
        ),
        example([31, 42], "com.microsoft.FusedMatMul", f32([[1, 2], [3, 4]]), f32([1, 10]), opset=1, transA=1),
    ),
    PeerFault(
        "reference",
        "integer Gemm goes through float64",
        where_attributes(["Gemm"], lambda op, a: not is_float(op.outputs[0].dtype)),
        example([[2**53 + 1]], "Gemm", i64([[2**53 + 1]]), i64([[1]])),
    ),
    PeerFault(
        "reference",
        "ConvTranspose mixes up the weights and the biases of its groups",
        where_attributes(
            ["ConvTranspose"], lambda op, a: op.groups > 1 and (op.addend or op.w.shape[:2] != (op.groups, 1))
        ),
        example([[[11], [22]]], "ConvTranspose", f32([[[1], [2]]]), f32([[[1]], [[1]]]), f32([10, 20]), group=2),
    ),
]
