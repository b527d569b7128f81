"""The operators that move data."""

import numpy as np

from tests.known import Excepted, PeerFault
from tests.support import example, f32, i64


def steps_back(condition):
    """Whether `condition(start, end, length)` holds on an axis with a negative step."""

    def applies(case, verdict):
        if case.op != "Slice" or len(case.inputs) < 5:
            return False
        data, starts, ends, axes, steps = (each and each.numpy() for each in case.inputs)
        cuts = zip(starts, ends, range(len(starts)) if axes is None else axes, steps, strict=True)
        return any(step < 0 and condition(start, end, data.shape[axis]) for start, end, axis, step in cuts)

    return applies


def unsqueezes_out_of_order(case, verdict):
    axes = case.attributes.get("axes", []) if case.op == "Unsqueeze" else []
    return len(axes) > 1 and (axes != sorted(axes) or min(axes) < 0)


PEER_FAULTS = [
    PeerFault(
        "onnxruntime",
        "Slice takes the largest integer for the front of the axis when it steps back",
        steps_back(lambda start, end, length: end in (2**31 - 1, 2**63 - 1)),
        # The end is clamped to 2, and from 1 back to 2 there is nothing.
        example([], "Slice", f32([1, 2, 3]), i64([1]), i64([2**63 - 1]), None, i64([-1])),
    ),
    PeerFault(
        "reference",
        "Slice does not clamp the start to 0 when it steps back",
        steps_back(lambda start, end, length: max(start, end) < -length),
        example([1], "Slice", f32([1, 2, 3]), i64([-9]), i64([-9]), i64([0]), i64([-1])),
    ),
    PeerFault(
        "reference",
        "before opset 13, Unsqueeze counts each axis in the shape so far, not in the output",
        unsqueezes_out_of_order,
        example(np.ones((1, 1, 2)), "Unsqueeze", f32([1, 1]), opset=11, axes=[1, 0]),
    ),
]
EXCEPTIONS = [
    Excepted(r"test_training_dropout(_default)?(_mask)?", "unsupported", "random dropout has no one right answer"),
    Excepted(r"Shape op test: T\[0\]", "error", "it expects int32, and the schema of Shape allows only int64"),
]
