"""Mixtures of experts."""

import numpy as np

from tests.known import PeerFault
from tests.known.conditions import where_attributes
from tests.support import example, f32

ONES = np.ones((2, 1, 1), np.float32)

PEER_FAULTS = [
    PeerFault(
        "onnxruntime",
        "MoE and QMoE ignore use_sparse_mixer",
        where_attributes(["com.microsoft.MoE", "com.microsoft.QMoE"], lambda op, attributes: op.is_sparse),
        # Neither logit is near the other, so each expert has the weight 1.
        example(
            [[2]], "com.microsoft.MoE", f32([[1]]), f32([[1, 2]]), ONES, None, ONES, opset=1, k=2, use_sparse_mixer=1
        ),
    ),
]
