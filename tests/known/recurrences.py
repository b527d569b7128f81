"""RNN, GRU, LSTM, the linear attentions and the causal convolutions."""

import math

import numpy as np

from tests.known import PeerFault
from tests.known.conditions import has_non_finite, where_attributes, worst
from tests.support import example, f32

CELLS = ("RNN", "GRU", "LSTM", "com.microsoft.DynamicQuantizeLSTM")


def activations(op):
    return [each for of_direction in op.activations for each in of_direction]


def takes_default_alpha(op, attributes):
    names = {each.name for each in activations(op)}
    return not attributes["activation_alpha"] and not names.isdisjoint(["Affine", "ThresholdedRelu"])


def clips_to_threshold(op, attributes):
    return any(each.name == "ThresholdedRelu" and each.clip == each.parameters["alpha"] for each in activations(op))


def loses_nan_beside_bias(case, verdict):
    if case.op not in ("GRU", "LSTM") or len(case.inputs) < 4 or case.inputs[3] is None:
        return False
    return has_non_finite(case.inputs[0]) and all(math.isnan(each.oracle) for each in worst(verdict))


def is_plain_for_reference(op, attributes):
    names = [each.name for each in op.activations[-1]]
    has_other_functions = names != list(op.default_activations) or op.activations[0] != op.activations[-1]
    return not has_other_functions and attributes["clip"] is None and not attributes.get("input_forget")


def one_unit(expected, x, *others, **attributes):
    """An RNN whose only unit adds its input to its state."""
    one = f32([[[1]]])
    y = f32(expected).reshape(-1, 1, 1, 1)
    return example((y,), "RNN", f32(x).reshape(-1, 1, 1), one, one, *others, hidden_size=1, **attributes)


PEER_FAULTS = [
    PeerFault(
        "onnxruntime",
        "the alpha of Affine and ThresholdedRelu in a cell defaults to 0, not to 1",
        where_attributes(CELLS, takes_default_alpha),
        one_unit([2], [2], activations=["Affine"]),
    ),
    PeerFault(
        "onnxruntime",
        "ThresholdedRelu in a cell drops a value that equals its threshold",
        where_attributes(CELLS, clips_to_threshold),
        one_unit([0.5], [2], activations=["ThresholdedRelu"], activation_alpha=[0.5], clip=0.5),
    ),
    PeerFault(
        "onnxruntime",
        "GRU and LSTM with a bias turn NaN into a number",
        loses_nan_beside_bias,
        example([[[[np.nan]]]], "GRU", f32([[[np.nan]]]), *np.ones((2, 1, 3, 1), "f"), f32([[0] * 6]), hidden_size=1),
    ),
    PeerFault(
        "reference",
        "RNN, GRU and LSTM ignore clip and input_forget, and most choices of activations",
        where_attributes(CELLS, lambda op, attributes: not is_plain_for_reference(op, attributes)),
        one_unit([math.tanh(0.5)], [2], clip=0.5),
    ),
    PeerFault(
        "reference",
        "RNN, GRU and LSTM ignore sequence_lens",
        where_attributes(CELLS, lambda op, attributes: (op.lengths < op.steps).any()),
        one_unit([math.tanh(2), 0], [2, 2], None, np.int32([1])),
    ),
]
