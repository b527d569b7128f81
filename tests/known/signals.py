"""Fourier transforms and cosine windows."""

import numpy as np

from tests.known import Excepted, PeerFault
from tests.known.conditions import where_attributes
from tests.support import example, f32


def has_other_bins_than_half(op, attributes):
    return op.has_real_output and op.x.shape[op.axis] != op.length // 2 + 1


PEER_FAULTS = [
    PeerFault(
        "onnxruntime",
        "an inverse onesided DFT mirrors the bins that it is given, not the first half of dft_length",
        where_attributes(["DFT"], has_other_bins_than_half),
        example([[[1], [0], [-1], [0]]], "DFT", f32([[[0, 0], [2, 0]]]), np.int64(4), inverse=1, onesided=1),
    ),
]

EXCEPTIONS = [
    Excepted(
        "test_dft_inverse(_opset19)?",
        "error",
        "the expected values come from a float32 transform, and hold 1.9e-7 where the exact result is 0",
    )
]
