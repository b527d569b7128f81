"""Mixtures of experts, a token at a time. Unlike the oracle, this ranks probabilities and gives ties to the first."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.plain.call import Call, Implementation
from opverify.spec.schemas import find_schema
from opverify.types.dtypes import Array

_E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
Named = Callable[[str], Any]


def _softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max())
    return np.asarray(powers / powers.sum())


def _gelu(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))))


def _fields(packed: Array, bits: int, count: int) -> Array:
    """The numbers in a stream of bits, lowest first."""
    starts = np.arange(count) * bits
    padded = np.pad(packed.astype(np.int32), [(0, 0)] * (packed.ndim - 1) + [(0, 1)])
    windows = padded[..., starts // 8] + 256 * padded[..., starts // 8 + 1]
    return np.asarray((windows >> starts % 8) % 2**bits)


def _matrix(call: Call, given: Named, layer: str, expert: int) -> Array:
    stored, attributes = given(f"{layer}_experts_weights")[expert], call.attributes
    if call.op.endswith(".MoE"):
        return np.asarray(stored)
    kind, block = attributes.get("quant_type", "int"), attributes.get("block_size")
    scales, zeros, factor = (given(f"{layer}_{name}") for name in ("scales", "zero_points", "global_scale"))
    if kind == "fp8":
        squares = scales[expert].repeat(block, 0).repeat(block, 1) if block else np.full(stored.shape, factor[expert])
        return np.asarray(stored * squares[: len(stored), : stored.shape[1]])
    if kind != "int":
        numbers = _E2M1[_fields(stored, 4, 2 * stored.shape[1])]
        is_row_major = kind == "nvfp4" and attributes.get("weights_prepacked") == 1
        numbers = numbers.reshape(-1, len(stored)) if is_row_major else numbers.T
        return np.asarray(numbers * scales[expert].repeat(32 if kind == "fp4" else 16, 1) * factor[expert])
    bits = attributes.get(f"{layer}_expert_weight_bits") or attributes.get("expert_weight_bits", 4)
    levels, scale = _fields(stored, bits, stored.shape[1] * 8 // bits), scales[expert]
    zero = np.full(scale.shape, 2 ** (bits - 1)) if zeros is None else _fields(zeros[expert], bits, scale.shape[-1])
    scale, zero = (each.reshape(len(levels), -1).repeat(block or 1, 1) for each in (scale, zero))
    return np.asarray((levels - zero).astype(np.float32) * scale)


def _routes(call: Call, logits: Array, values: Array | None) -> list[tuple[int, Any]]:
    k, normalises = call.attributes.get("k", 1), call.attributes.get("normalize_routing_weights")
    if call.attributes.get("use_sparse_mixer"):
        routes, rest = [], logits.copy()
        for expert in np.argsort(-logits, kind="stable")[:2]:
            is_far = logits[expert] - logits > 0.02 * np.maximum(np.abs(logits), logits[expert])
            routes.append((expert, _softmax(np.where(is_far, -np.inf, rest))[expert]))
            rest[expert] = -np.inf
        return routes
    if values is None:
        logits = values = _softmax(logits)
        normalises = normalises or call.op.endswith("QMoE")
    chosen = np.argsort(-logits, kind="stable")[:k]
    return list(zip(chosen, values[chosen] / (values[chosen].sum() if normalises else 1), strict=True))


def _activated(attributes: dict[str, Any], gate: Array, linear: Array | None) -> Array:
    function = attributes.get("activation_type", "relu")
    if function in ("swiglu", "geglu") and linear is None:
        gate, linear = (gate[::2], gate[1::2]) if attributes["swiglu_fusion"] == 1 else np.split(gate, 2)
    if function == "swiglu":
        limit, is_after = attributes.get("swiglu_limit") or np.inf, attributes.get("swiglu_limit_after_activation")
        gate = gate if is_after else np.minimum(gate, limit)
        gate = np.minimum(gate / (1 + np.exp(-attributes.get("activation_alpha", 1) * gate)), limit)
        return np.asarray(gate * (np.clip(np.asarray(linear), -limit, limit) + attributes.get("activation_beta", 0)))
    functions: dict[str, Callable[[Array], Array]] = {
        "relu": lambda x: np.maximum(x, 0),
        "relu2": lambda x: np.maximum(x, 0) ** 2,
        "silu": lambda x: x / (1 + np.exp(-x)),
        "identity": lambda x: x,
    }
    return np.asarray(functions.get(function, _gelu)(gate) * (1 if linear is None else linear))


def _mixture(call: Call) -> Array:
    names = [formal.name for formal in find_schema(call.op, call.opset).inputs]
    given: Named = {name: call.optional(position) for position, name in enumerate(names)}.get
    matrix = cache(partial(_matrix, call, given))

    def project(layer: str, expert: int, x: Array) -> Array:
        y, bias = call.order.matmul(x[None], matrix(layer, expert).T)[0], given(f"{layer}_experts_bias")
        return np.asarray(y if bias is None else y + bias[expert])

    tokens, values = call.x.reshape(-1, call.x.shape[-1]), given("router_weights")
    y = np.zeros_like(tokens)
    for token, x in enumerate(tokens):
        for expert, weight in _routes(call, given("router_probs")[token], None if values is None else values[token]):
            linear = None if given("fc3_experts_weights") is None else project("fc3", expert, x)
            y[token] += weight * project("fc2", expert, _activated(call.attributes, project("fc1", expert, x), linear))
    return y.reshape(call.x.shape)


IMPLEMENTATIONS: dict[str, Implementation] = {"com.microsoft.MoE": _mixture, "com.microsoft.QMoE": _mixture}
