"""The products and the embeddings of language models with quantised weights. Those unnamed are of an 8B model."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.rows import case, noise
from opverify.types.case import Case

_HIDDEN, _KEYS, _FEED_FORWARD, _VOCABULARY = 4096, 1024, 14336, 128256
_LARGEST_WEIGHT = 0.08


def _weights(terms: int, columns: int, bits: int = 4, block: int = 32, seed: int = 2) -> list[dict[str, Any]]:
    """Levels and scales."""
    shape, high = [columns, terms // block], _LARGEST_WEIGHT / 2 ** (bits - 1)
    levels = noise([*shape, block * bits // 8], "uint8", seed)
    return [levels, noise(shape, "float16", seed + 1, low=high / 4, high=high)]


def product(
    name: str,
    tokens: int,
    terms: int,
    columns: int,
    bits: int = 4,
    block: int = 32,
    zeros: bool = False,
    level: int = 0,
) -> Case:
    inputs = [noise([1, tokens, terms], "float16"), *_weights(terms, columns, bits, block)]
    if zeros:
        inputs.append(noise([columns, math.ceil(terms // block * bits / 8)], "uint8", 4))
    lengths = {"K": terms, "N": columns, "block_size": block}
    return case(name, "com.microsoft.MatMulNBits", inputs, 1, bits=bits, accuracy_level=level, **lengths)


def _fused(name: str, kind: str, columns: list[int], **attributes: Any) -> Case:
    """For one token, with a skip."""
    inputs: list[Any] = [
        noise([1, _HIDDEN], "float16"),
        noise([1, _HIDDEN], "float16", 9),
        noise([_HIDDEN], "float16", 8),
    ]
    for number, count in enumerate(columns):
        inputs += [*_weights(_HIDDEN, count, seed=2 + 2 * number), None]
    return case(name, f"com.microsoft.MatMulNBits{kind}", inputs, 1, K=_HIDDEN, block_size=32, **attributes)


def language_rows() -> Iterator[Case]:
    yield product("q4_decode_head", 1, _HIDDEN, _VOCABULARY)
    yield product("q4_decode_ffn", 1, _HIDDEN, _FEED_FORWARD)
    yield product("q4_8_tokens", 8, _HIDDEN, _FEED_FORWARD)
    yield product("q4_prefill", 512, _HIDDEN, _FEED_FORWARD)


def rows() -> Iterator[Case]:
    yield product("smollm2_135m_decode", 1, 576, 1536, level=4)
    yield product("qwen2_500m_head", 1, 896, 151936, level=4)
    yield product("qwen2_500m_down_32_tokens", 32, 4864, 896)
    yield product("gemma3_1b_4_tokens", 4, 1152, 6912, zeros=True)
    yield product("llama3_1b_down_16_tokens", 16, 8192, 2048)
    yield product("llama3_1b_128_tokens", 128, 2048, 8192)
    yield product("llama3_1b_128_tokens_int8", 128, 2048, 8192, level=4)
    yield product("phi3_qkv_decode", 1, 3072, 9216, block=128, zeros=True)
    yield product("whisper_encoder", 1500, 1280, 1280)
    yield product("q2_decode", 1, _HIDDEN, _FEED_FORWARD, bits=2, block=64)
    yield product("q8_decode", 1, _HIDDEN, _FEED_FORWARD, bits=8, block=128)
    table = [noise([32000, _HIDDEN // 2], "uint8"), np.random.default_rng(1).integers(0, 32000, (4, 2048))]
    inputs = [*table, noise([32000, _HIDDEN // 32], "float16", 2)]
    yield case("q4_embeddings", "com.microsoft.GatherBlockQuantized", inputs, 1, block_size=32)
    weights = _HIDDEN * _FEED_FORWARD
    inputs = [noise([1, _HIDDEN], "float16"), noise([weights // 2], "uint8"), noise([weights // 64], "float16", 2)]
    yield case(
        "nf4_decode", "com.microsoft.MatMulBnb4", inputs, 1, K=_HIDDEN, N=_FEED_FORWARD, block_size=64, quant_type=1
    )
    yield _fused("q4_mlp", "Mlp", [_FEED_FORWARD] * 2, N=_FEED_FORWARD, activation="silu")
    yield _fused("q4_qkv", "Qkv", [_HIDDEN, _KEYS, _KEYS], Nq=_HIDDEN, Nkv=_KEYS)
