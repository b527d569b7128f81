"""Rotary embeddings, as products of complex numbers."""

import numpy as np

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array


def _turned(call: Call, cos: Array, sin: Array) -> Array:
    """`cos` and `sin` are (batch, sequence, pairs)."""
    x, pairs = call.x, cos.shape[-1]
    if x.ndim == 4:
        heads, cos, sin = x.copy(), cos[:, None], sin[:, None]
    else:
        count = call.attributes.get("num_heads") or x.shape[2] // (2 * pairs)
        heads, cos, sin = x.reshape(*x.shape[:2], count, x.shape[2] // count).copy(), cos[:, :, None], sin[:, :, None]
    real_at = 2 * np.arange(pairs) if call.attributes.get("interleaved") else np.arange(pairs)
    imaginary_at = real_at + (1 if call.attributes.get("interleaved") else pairs)
    real, imaginary = heads[..., real_at], heads[..., imaginary_at]
    heads[..., real_at] = real * cos - imaginary * sin
    heads[..., imaginary_at] = imaginary * cos + real * sin
    return heads.reshape(x.shape)


def _onnx(call: Call) -> Array:
    _, cos, sin, *positions = call.inputs
    return _turned(call, cos[*positions], sin[*positions])


def _contrib(call: Call) -> Array:
    x, positions, cos, sin = call.inputs
    if positions.ndim < 2:
        positions = positions + np.arange(x.shape[-2])[None]
    return _turned(call, cos[positions], sin[positions])


def _multimodal(call: Call) -> Array:
    _, positions, *caches = call.inputs
    time, height, width = call.attributes["mrope_section"]
    if call.attributes.get("mrope_layout"):
        overwritten = slice(1, 3 * height, 3), slice(2, 3 * width, 3)
    else:
        overwritten = slice(time, time + height), slice(time + height, None)
    merged = []
    for cache in caches:
        angles = cache[positions[0]]
        for stream, columns in enumerate(overwritten, 1):
            angles[..., columns] = cache[:, columns][positions[stream]]
        merged.append(angles * np.float32(call.attributes.get("scale", 1)))
    return _turned(call, *merged)


def _gemma(call: Call) -> list[Array]:
    """In float16, as the graph that defines it."""
    q, q_rot, k, k_rot = (each.astype(np.float16) for each in call.inputs[1:])
    cos, sin = (function(call.x).astype(np.float16)[:, None] for function in (np.cos, np.sin))
    return [q * cos + q_rot * sin, k * cos + k_rot * sin]


IMPLEMENTATIONS: dict[str, Implementation] = {
    "RotaryEmbedding": _onnx,
    "com.microsoft.RotaryEmbedding": _contrib,
    "com.microsoft.MRotaryEmbedding": _multimodal,
    "com.microsoft.GemmaRotaryEmbedding": _gemma,
}
