"""The language rows as a kernel computes them that keeps its partial results in float16, as ONNX Runtime's do.

A float32 product stands for each short run of terms, since numpy has no quick arithmetic in 16 bits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.plain.attention import joined_heads, split_heads
from opverify.oracle.core.operator import Operator
from opverify.oracle.ops.block_quantised.mat_mul_n_bits import MatMulNBits
from opverify.types.dtypes import Array

_TERMS_PER_STEP = 128
_AT_A_TIME = 512
"""Columns of a product, or queries."""


def _rounded(x: Array) -> Array:
    return x.astype(np.float16).astype(np.float32)


def _product(left: Array, right: Array) -> Array:
    total = np.zeros((len(left), right.shape[1]), np.float32)
    for start in range(0, len(right), _TERMS_PER_STEP):
        step = slice(start, start + _TERMS_PER_STEP)
        total = _rounded(total + left[:, step] @ right[step])
    return total


def _quantised_product(op: MatMulNBits) -> Array:
    a = op.node.input("A").numpy().astype(np.float32).reshape(-1, op.terms)
    columns = (slice(start, start + _AT_A_TIME) for start in range(0, op.columns, _AT_A_TIME))
    return np.hstack([_product(a, _rounded(op.weight_rows(each)).T) for each in columns])


def _attention(op: Operator) -> Array:
    node = op.node
    heads, is_causal = node.attributes["num_heads"], "kv_num_heads" in node.attributes
    key_heads = node.attributes.get("kv_num_heads", heads)
    q = split_heads(node.input("query").numpy(), heads)
    k, v = (split_heads(node.input(name).numpy(), key_heads) for name in ("key", "value"))
    if node.optional("past_key") is not None:
        k, v = (
            np.concatenate([node.input(f"past_{name}").numpy(), new], 2) for name, new in (("key", k), ("value", v))
        )
    y, (tokens, width) = np.empty(q.shape, np.float16), q.shape[2:]
    for sequence, head in np.ndindex(q.shape[:2]):
        keys, values = (each[sequence, head * key_heads // heads].astype(np.float32) for each in (k, v))
        for start in range(0, tokens, _AT_A_TIME):
            rows = np.arange(start, min(start + _AT_A_TIME, tokens))
            last_seen = rows + len(keys) - tokens if is_causal else np.full(len(rows), len(keys) - 1)
            seen = np.arange(last_seen.max() + 1)
            scores = _rounded(q[sequence, head, rows].astype(np.float32) @ keys[seen].T * np.float32(width**-0.5))
            scores[seen > last_seen[:, None]] = -np.inf
            weights = np.exp(scores - scores.max(1, keepdims=True))
            y[sequence, head, rows] = _product(weights, values[seen]) / _rounded(weights.sum(1, keepdims=True))
    return joined_heads(y)


def _skip_norm(op: Operator) -> Array:
    x, skip, gamma = (op.node.input(position).numpy() for position in range(3))
    total = x + skip
    mean_square = np.square(total).mean(-1, np.float32, keepdims=True).astype(np.float16)
    return np.asarray(total * (1 / np.sqrt(mean_square + np.float16(op.node.attributes["epsilon"]))) * gamma)


def _rotary(op: Operator) -> Array:
    x, positions, *caches = (op.node.input(position).numpy() for position in range(4))
    cos, sin = (each[positions][:, :, None] for each in caches)
    first, second = np.split(x.reshape(*x.shape[:2], -1, 2 * cos.shape[-1]), 2, -1)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


_KERNELS: dict[str, Callable[[Any], Array]] = {
    "com.microsoft.MatMulNBits": _quantised_product,
    "com.microsoft.GroupQueryAttention": _attention,
    "com.microsoft.MultiHeadAttention": _attention,
    "com.microsoft.SkipSimplifiedLayerNormalization": _skip_norm,
    "com.microsoft.RotaryEmbedding": _rotary,
}


def outputs_in_float16(op: Operator) -> list[Array]:
    """The outputs after the first are copies of inputs."""
    first = _KERNELS[op.node.op](op).astype(np.float16).reshape(op.outputs[0].shape)
    return [first, *(answer.rounded() for answer in op.answers()[1:])]
