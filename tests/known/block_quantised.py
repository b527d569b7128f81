"""Products and look-ups with weights that are quantised in blocks."""

import numpy as np

from tests.known import PeerFault
from tests.known.conditions import where_attributes
from tests.support import example, f32

N_BITS, BNB4 = "com.microsoft.MatMulNBits", "com.microsoft.MatMulBnb4"
ONES, ONE_GROUP = np.ones((1, 16), np.float32), np.zeros(16, np.int32)
ONE_BLOCK = {"opset": 1, "K": 16, "N": 1, "block_size": 16}


def full(shape, byte):
    return np.full(shape, byte, np.uint8)


PEER_FAULTS = [
    PeerFault(
        "onnxruntime",
        "MatMulNBits with g_idx ignores packed zero points",
        where_attributes([N_BITS], lambda op, a: op.groups and op.bits == 4 and op.zeros and op.zeros.dtype == "uint8"),
        example(
            [[16 * (9 - 3)]], N_BITS, ONES, full((1, 1, 8), 0x99), f32([[1]]), full((1, 1), 3), ONE_GROUP, **ONE_BLOCK
        ),
    ),
    PeerFault(
        "onnxruntime",
        "MatMulNBits with g_idx misreads 2-bit weights",
        where_attributes([N_BITS], lambda op, a: op.groups and op.bits == 2),
        example(
            [[16 * (3 - 2)]], N_BITS, ONES, full((1, 1, 4), 0xFF), f32([[1]]), None, ONE_GROUP, bits=2, **ONE_BLOCK
        ),
    ),
    PeerFault(
        "onnxruntime",
        "MatMulBnb4 with transB = 0 reads its weights as if they were transposed",
        where_attributes([BNB4], lambda op, a: not a["transB"] and min(a["K"], a["N"]) > 1),
        # In FP4, 3 is 1. The weights are [[0, 1], [0, 0]].
        example(
            [[0, 5]],
            BNB4,
            f32([[5, 7]]),
            np.uint8([3, 0]),
            f32([1]),
            opset=1,
            K=2,
            N=2,
            block_size=16,
            quant_type=0,
            transB=0,
        ),
    ),
]
