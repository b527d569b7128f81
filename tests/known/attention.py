"""Attention."""

import numpy as np

from opverify.oracle.ops.attention.description import Stage
from tests.known import Excepted, PeerFault
from tests.known.conditions import diagnosed, where_attributes, worst
from tests.support import example, f32

NAN, INF = np.nan, np.inf
GROUPED, MULTI_HEAD = "com.microsoft.GroupQueryAttention", "com.microsoft.MultiHeadAttention"
DECODER, QUANTISED = "com.microsoft.DecoderMaskedMultiHeadAttention", "com.microsoft.QAttention"


def i32(values):
    return np.array(values, np.int32)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def column(*values):
    """One head of one channel, [1, 1, token, 1]."""
    return f32(values).reshape(1, 1, -1, 1)


def scores_at(stage):
    return where_attributes(["Attention"], lambda op, _: op.attention.scores and op.attention.scores.stage is stage)


def only_scores_are_wrong(verdict):
    return not any(output.diff.mismatches for output in verdict.outputs[:-1])


def has_one_row_mask(op, attributes):
    mask = op.node.optional("attn_mask")
    return attributes["is_causal"] and mask is not None and mask.shape[-2:-1] == (1,) and op.attention.output.tokens > 1


def has_more_new_keys_than_queries(op, attributes):
    return attributes["unidirectional"] and op.attention.key.new.tokens > op.attention.query.new.tokens > 1


def has_beams_and_one_bias_for_all_heads(op, _):
    bias = op.node.optional("attention_bias")
    return op.attention.beams and bias is not None and bias.shape[0] > 1 == bias.shape[1] != op.attention.output.heads


def with_scores(case):
    case.output_count, case.output_names = None, ["Y", "qk_matmul_output"]
    return case


PEER_FAULTS = [
    PeerFault(
        "reference",
        "Attention's causal mask is as high as attn_mask, so one row of that gives every query the first one's keys",
        where_attributes(["Attention"], has_one_row_mask),
        example(
            column(1, 2), "Attention", column(0, 0), column(0, 0), column(1, 3), zeros(1, 2), opset=23, is_causal=1
        ),
    ),
    PeerFault(
        "reference",
        "Attention applies softcap to the scores of qk_matmul_output_mode 0",
        lambda case, verdict: (
            scores_at(Stage.SCALED)(case, verdict) and case.attributes.get("softcap") and only_scores_are_wrong(verdict)
        ),
        with_scores(
            example((column(1), column(6)), "Attention", column(2), column(3), column(1), opset=23, softcap=1.0)
        ),
    ),
    PeerFault(
        "onnxruntime",
        "Attention puts out the lowest finite number, not minus infinity, as the score of a hidden key",
        lambda case, verdict: (
            scores_at(Stage.MASKED)(case, verdict)
            and only_scores_are_wrong(verdict)
            and all(float(each.oracle) == -INF for each in worst(verdict))
        ),
        with_scores(
            example(
                (column(1, 2), f32([[[[0, -INF], [0, 0]]]])),
                "Attention",
                column(0, 0),
                column(0, 0),
                column(1, 3),
                opset=23,
                is_causal=1,
                qk_matmul_output_mode=2,
            )
        ),
    ),
    PeerFault(
        "onnxruntime",
        "GroupQueryAttention gives zeros for a query whose scores are NaN",
        lambda case, verdict: (
            case.op == GROUPED
            and any(float(each.actual) == 0 and np.isnan(float(each.oracle)) for each in worst(verdict))
        ),
        example(
            (zeros(1, 2, 8) + NAN, zeros(1, 1, 2, 8), zeros(1, 1, 2, 8) + 1),
            GROUPED,
            zeros(1, 2, 8) + NAN,
            zeros(1, 2, 8),
            zeros(1, 2, 8) + 1,
            None,
            None,
            i32([1]),
            i32([2]),
            opset=1,
            num_heads=1,
            kv_num_heads=1,
        ),
    ),
    PeerFault(
        "onnxruntime",
        "with more keys than queries, a causal MultiHeadAttention shows its last query all of them",
        where_attributes([MULTI_HEAD], has_more_new_keys_than_queries),
        example(
            [[[1], [2]]],
            MULTI_HEAD,
            zeros(1, 2, 1),
            zeros(1, 4, 1),
            f32([[[1], [3], [5], [7]]]),
            opset=1,
            num_heads=1,
            unidirectional=1,
        ),
    ),
    PeerFault(
        "onnxruntime",
        "MultiHeadAttention ignores cache_indirection",
        lambda case, verdict: case.op == MULTI_HEAD and diagnosed("cache_indirection_ignored")(case, verdict),
        example(
            (f32([[[2]], [[2]]]), zeros(2, 1, 2, 1), f32([2, 0, 4, 0]).reshape(2, 1, 2, 1)),
            MULTI_HEAD,
            *[zeros(2, 1, 1)] * 3,
            None,
            i32([2, 2]),
            None,
            zeros(2, 1, 2, 1),
            f32([2, 0, 4, 0]).reshape(2, 1, 2, 1),
            i32([1]),
            i32([[[1, 0], [1, 0]]]),
            opset=1,
            num_heads=1,
        ),
    ),
    PeerFault(
        "onnxruntime",
        "with beams, an attention_bias that all heads share is read at the wrong place for later sequences",
        where_attributes([DECODER, MULTI_HEAD], has_beams_and_one_bias_for_all_heads),
        example(
            (f32([[[2, 2]], [[0, 0]], [[2, 2]]]), zeros(3, 2, 2, 1), np.tile(column(2, 0), (3, 2, 1, 1))),
            DECODER,
            *[zeros(3, 1, 2)] * 3,
            None,
            f32([[0, -1000], [-1000, 0], [0, -1000]]).reshape(3, 1, 1, 2),
            zeros(3, 2, 2, 1),
            np.tile(column(2, 0), (3, 2, 1, 1)),
            i32([1]),
            i32([3]),
            np.zeros((1, 3, 2), np.int32),
            opset=1,
            num_heads=2,
            past_present_share_buffer=1,
        ),
    ),
    PeerFault(
        "onnxruntime",
        "QAttention ignores do_rotary",
        lambda case, verdict: case.op == QUANTISED and case.attributes.get("do_rotary"),
        example(
            (f32([[[0, 0], [0, 0]]]), f32([[[[[1, 0], [np.cos(1), np.sin(1)]]]], [[[[0, 0], [0, 0]]]]])),
            QUANTISED,
            np.ones((1, 2, 1), np.uint8),
            np.uint8([[0, 0, 1, 0, 0, 0]]),
            zeros(6),
            f32(1),
            f32(1),
            opset=1,
            num_heads=1,
            do_rotary=1,
        ),
    ),
]

EXCEPTIONS = [
    Excepted(
        r"test_attention_\w*(causal|padded_kv)_bf16",
        "error",
        "onnx.reference rounds each step to bfloat16, which leaves them up to 2 ulps off where the test allows none",
    ),
    Excepted(
        r"MultiHeadAttention Basic, one head and head-size=[14] with pastKey and pastValue: T\[0\]",
        "error",
        "it expects the new value alone, as if there were no past, because the node has no present outputs",
    ),
]
