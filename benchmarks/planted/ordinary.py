"""The test that kernel authors usually write: one case of a model's size, on normal noise."""

from typing import Any

import numpy as np

from benchmarks.planted.block_quantised import ordinary as block_quantised
from opverify.types.case import Case
from opverify.types.dtypes import Array

_HIDDEN, _VOCABULARY, _TOKENS = 4096, 32000, 64
_IMAGE = (1, 128, 56, 56)
_EXPERTS = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1}


def ordinary_case(op: str, dtype: str) -> Case:
    if op in block_quantised.OPS:
        return block_quantised.block_quantised_case(op, dtype)
    random = np.random.default_rng(0)

    def noise(*shape: int, terms: int = 1) -> Array:
        return np.asarray(random.standard_normal(shape) / np.sqrt(terms), dtype)

    def case(*inputs: Array, **attributes: Any) -> Case:
        return Case.model_validate({"op": op, "inputs": list(inputs), "attributes": attributes})

    tokens, channels = noise(_TOKENS, _HIDDEN), _IMAGE[1]
    match op:
        case "MatMul" | "Gemm" | "Einsum":
            bias = [noise(1024)] if op == "Gemm" else []
            attributes = {"equation": "ik,kj->ij"} if op == "Einsum" else {}
            return case(tokens, noise(_HIDDEN, 1024, terms=_HIDDEN), *bias, **attributes)
        case "Conv" | "ConvTranspose":
            weights = noise(channels, channels, 3, 3, terms=9 * channels)
            return case(noise(*_IMAGE), weights, noise(channels), pads=[1] * 4)
        case "AveragePool":
            return case(noise(*_IMAGE), kernel_shape=[3, 3], pads=[1] * 4)
        case "GlobalAveragePool":
            return case(noise(*_IMAGE))
        case "GroupNormalization" | "InstanceNormalization":
            groups = {"num_groups": 32} if op == "GroupNormalization" else {}
            return case(noise(*_IMAGE), noise(channels), noise(channels), **groups)
        case "LayerNormalization" | "RMSNormalization":
            return case(tokens, noise(_HIDDEN), *([noise(_HIDDEN)] if op == "LayerNormalization" else []))
        case "Softmax" | "LogSoftmax":
            return case(noise(8, _VOCABULARY))
        case "QuantizeLinear" | "DequantizeLinear":
            scales = random.uniform(0.02, 0.04, _HIDDEN).astype(dtype)
            zeros = random.integers(-8, 8, _HIDDEN, np.int8)
            levels = random.integers(-128, 128, tokens.shape, np.int8)
            return case(tokens if op == "QuantizeLinear" else levels, scales, zeros)
        case "MatMulInteger" | "QLinearMatMul" | "QLinearConv":
            shapes = [_IMAGE, (channels, channels, 3, 3)] if op == "QLinearConv" else [tokens.shape, (_HIDDEN, 64)]
            x, w = random.integers(0, 256, shapes[0], np.uint8), random.integers(-127, 128, shapes[1], np.int8)
            middle, unit, lines = np.array(128, np.uint8), np.array(1, np.float32), len(w) if w.ndim > 2 else w.shape[1]
            if op == "MatMulInteger":
                return case(x, w, middle)
            scales = random.uniform(5e-5, 1e-4, lines).astype(np.float32)
            return case(x, unit, middle, w, scales, np.zeros(lines, np.int8), unit, middle)
        case "com.microsoft.GatedRelativePositionBias":
            projection = [noise(64, 8, terms=512), noise(8, terms=8), noise(1, 12, 1, 1)]
            return case(noise(1, _TOKENS, 768), noise(768), noise(1, 12, _TOKENS, _TOKENS), *projection, num_heads=12)
        case "com.microsoft.GroupQueryAttention":
            new = [noise(1, _TOKENS, heads * 64) for heads in (8, 2, 2)]
            lengths = [np.array([length], np.int32) for length in (1023, 1024)]
            caches = [noise(1, 2, 1024 - _TOKENS, 64) for _ in range(2)]
            return case(*new, *caches, *lengths, num_heads=8, kv_num_heads=2).model_copy(update={"output_count": 1})
        case "com.microsoft.SkipLayerNormalization" | "com.microsoft.SkipSimplifiedLayerNormalization":
            return case(tokens, noise(_TOKENS, _HIDDEN), noise(_HIDDEN), noise(_HIDDEN))
        case "RotaryEmbedding" | "com.microsoft.RotaryEmbedding":
            angles, positions = noise(_TOKENS, 64), np.arange(_TOKENS)[None]
            caches = [np.cos(angles), np.sin(angles)]
            others = [*caches, positions] if op == "RotaryEmbedding" else [positions, *caches]
            return case(tokens[None], *others, num_heads=32)
        case "com.microsoft.MoE":
            layers = noise(8, 512, 1024, terms=1024), noise(8, 512), noise(8, 1024, 256, terms=256), noise(8, 1024)
            return case(noise(_TOKENS, 1024), noise(_TOKENS, 8), *layers, **_EXPERTS)
        case "com.microsoft.QMoE":
            fc1, fc2 = (
                (
                    random.integers(0, 256, (8, rows, terms // 2), np.uint8),
                    noise(8, rows, terms // 32, terms=16 * terms),
                )
                for rows, terms in ((512, 1024), (1024, 256))
            )
            return case(noise(_TOKENS, 1024), noise(_TOKENS, 8), *fc1, noise(8, 512), *fc2, block_size=32, **_EXPERTS)
        case "com.microsoft.EngramGate":
            return case(*noise(2, 1, _TOKENS, 4, 1024), noise(1, _TOKENS, 1024), *noise(2, 4, 1024))
        case "CumSum":
            return case(tokens, np.array(1))
        case _:
            # A reduction over the hidden axis.
            return case(tokens, np.array([1]))
