"""Quantised matrix products and convolutions."""

import numpy as np
import onnxruntime

from opverify.formats.onnx_model import to_model
from opverify.oracle.core.operator import resolve
from tests.known import PeerFault
from tests.known.conditions import magnitude, where_attributes, worst
from tests.support import example, f32

MATMULS = ["MatMulInteger", "QLinearMatMul"]
CONVS = ["ConvInteger", "QLinearConv", "com.microsoft.QLinearConv"]
ONE, HALF, ZERO = np.float32(1), np.float32(0.5), np.uint8(0)


def u8(values):
    return np.array(values, np.uint8)


def sums(expected, op, *inputs):
    return example((np.array(expected, np.int32),), op, *inputs)


def parameters(op, factor):
    given = [op.zero_points[factor], *op.scales[factor : factor + 1]]
    return [op.node.input(each.position) for each in given if each]


def misses_only_ties(case, verdict):
    """With powers of two for scales and an odd zero point."""
    if case.op != "QLinearConv":
        return False
    requantising, misses = resolve(case).requantising(), worst(verdict)
    has_ties = (np.frexp(requantising.multiplier)[0] == 0.5).any() and requantising.zero_point.item() % 2
    return has_ties and bool(misses) and all(abs(each.actual - each.oracle) == 1 for each in misses)


def pairs_can_saturate(op, attributes):
    """A signed first factor is shifted into uint8 first."""
    a, b = op.factors
    largest = 255 if a.dtype == "int8" else magnitude(a).max(initial=0)
    return b.dtype == "int8" and 2 * largest * magnitude(b).max(initial=0) > 32767


SATURATING_PAIRS = PeerFault(
    "onnxruntime",
    "without VNNI, two products of uint8 and int8 are added in int16, and saturate",
    where_attributes([*MATMULS, *CONVS], pairs_can_saturate),
    sums([[64770]] * 2, "MatMulInteger", u8([[255, 255]] * 2), np.full((2, 1), 127, np.int8)),
)


def saturates_on_this_processor():
    case = SATURATING_PAIRS.example
    operator = resolve(case)
    model = to_model(case, operator.node.attributes, operator.outputs).SerializeToString()
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    (output,) = session.run(None, {f"input{n}": tensor.numpy() for n, tensor in enumerate(case.inputs)})
    return not np.array_equal(output, case.expected[0].numpy())


PEER_FAULTS = [
    PeerFault(
        "reference",
        "a parameter of shape [1] gives an axis to the product of two vectors",
        lambda case, verdict: (
            case.op == "QLinearMatMul" and "[1], should be" in verdict.message and not resolve(case).outputs[0].shape
        ),
        example(np.array(6), "QLinearMatMul", u8([2]), ONE, ZERO, u8([3]), ONE, ZERO, f32([1]), u8([0])),
    ),
    PeerFault(
        "onnxruntime",
        "a quantised product of no terms leaves its output unwritten",
        where_attributes(MATMULS, lambda op, a: op.terms == 0),
        example(np.full((8, 8), 77), "QLinearMatMul", u8([[]] * 8), ONE, ZERO, u8([[]] * 8).T, ONE, ZERO, ONE, u8(77)),
    ),
    PeerFault(
        "reference",
        "a list of parameters for the rows is spread along the sum",
        where_attributes(MATMULS, lambda op, a: any(len(each.shape) == 1 < each.size for each in parameters(op, 0))),
        sums([[0], [1]], "MatMulInteger", u8([[1, 1], [3, 3]]), u8([[1], [0]]), u8([1, 2])),
    ),
    PeerFault(
        "reference",
        "beside a vector, the scales of a stack add an axis to the output",
        where_attributes(
            ["QLinearMatMul"],
            lambda op, a: any(len(op.factors[1 - n].shape) == 1 < len(parameters(op, n)[1].shape) for n in (0, 1)),
        ),
        example([2, 3], "QLinearMatMul", u8([1]), ONE, ZERO, u8([[2, 3]]), f32([[1, 1]]), u8([[0, 0]]), ONE, ZERO),
    ),
    PeerFault(
        "reference",
        "parameters for each filter are shaped for two spatial axes only",
        where_attributes(CONVS, lambda op, a: len(op.kernel) != 2 and any(each.size > 1 for each in parameters(op, 1))),
        sums(
            np.reshape([4, 2], (1, 2, 1, 1, 1)),
            "ConvInteger",
            u8([1, 1]).reshape(1, 2, 1, 1, 1),
            np.full((2, 2, 1, 1, 1), 3, np.uint8),
            ZERO,
            u8([1, 2]),
        ),
    ),
    PeerFault(
        "reference",
        "QLinearConv adds y_zero_point before rounding, so an odd one sends ties the other way",
        misses_only_ties,
        example([[[[1]]]], "QLinearConv", u8([[[[1]]]]), HALF, ZERO, u8([[[[1]]]]), ONE, ZERO, ONE, u8(1)),
    ),
    *([SATURATING_PAIRS] if saturates_on_this_processor() else []),
]
