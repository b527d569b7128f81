"""Attention from Llama 3, Whisper, BERT, GPT-2, Phi-3, Qwen 2, SmolLM2, T5 and Gemma."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.rows import case, noise
from opverify.types.case import Case
from opverify.types.dtypes import Array

_WEIGHT = 0.06
"""Uniform weights up to this size keep a projection of 768 channels about as large as its input."""


def _halves(*shapes: Sequence[int], first_seed: int = 1) -> list[Any]:
    return [noise(shape, "float16", seed) for seed, shape in enumerate(shapes, first_seed)]


def _int32s(numbers: Any) -> Array:
    return np.array(numbers, np.int32)


def _grouped(
    name: str, heads: int, kv_heads: int, width: int, tokens: int, past: int = 0, batch: int = 1, **attributes: Any
) -> Case:
    new = _halves(*([batch, tokens, each * width] for each in (heads, kv_heads, kv_heads)))
    caches = _halves(*[[batch, kv_heads, past, width]] * 2, first_seed=4) if past else [None, None]
    total = past + tokens
    inputs = [*new, *caches, _int32s([total - 1] * batch), _int32s(total)]
    if attributes.get("do_rotary"):
        inputs += _halves(*[[total, width // 2]] * 2, first_seed=6)
    return case(
        name, "com.microsoft.GroupQueryAttention", inputs, 1, num_heads=heads, kv_num_heads=kv_heads, **attributes
    )


def language_rows() -> Iterator[Case]:
    yield _grouped("gqa_prefill", 32, 8, 128, tokens=2048)
    yield _grouped("gqa_decode", 32, 8, 128, tokens=1, past=8191)
    yield case("mha_encoder", "com.microsoft.MultiHeadAttention", _halves(*[[4, 1500, 1280]] * 3), 1, num_heads=20)


def rows() -> Iterator[Case]:
    yield _grouped("gqa_short_prompt", 14, 2, 64, tokens=128, do_rotary=1)
    yield _grouped("gqa_heads_of_96", 32, 32, 96, tokens=1024, do_rotary=1)
    yield _grouped("gqa_heads_of_256", 8, 4, 256, tokens=2048, local_window_size=1024)
    yield _grouped("gqa_8_tokens", 32, 8, 128, tokens=8, past=4088)
    yield _grouped("gqa_batch_decode", 28, 4, 128, tokens=1, past=2047, batch=16, do_rotary=1)
    yield _grouped("gqa_short_cache", 9, 3, 64, tokens=1, past=255, do_rotary=1)
    yield _grouped("gqa_long_cache", 28, 4, 128, tokens=1, past=32767)
    yield _grouped("gqa_decode_96", 32, 32, 96, tokens=1, past=4095, do_rotary=1)
    yield _grouped("gqa_decode_256", 8, 4, 256, tokens=1, past=2047)
    op = "com.microsoft.MultiHeadAttention"
    yield case("mha_cross_decode", op, _halves([4, 1, 1280], *[[4, 20, 1500, 64]] * 2), 1, num_heads=20)
    biased = [*_halves(*[[8, 512, 768]] * 3), None, None, *_halves([1, 12, 512, 512], first_seed=4)]
    yield case("mha_position_bias", op, biased, 1, num_heads=12)
    yield case("attention_heads_of_80", "Attention", _halves(*[[2, 16, 1024, 80]] * 3), 23)
    beams = [
        *_halves(*[[16, 1, 1280]] * 3),
        None,
        None,
        *_halves(*[[16, 20, 448, 64]] * 2, first_seed=4),
        _int32s([400]),
    ]
    op = "com.microsoft.DecoderMaskedMultiHeadAttention"
    yield case("attention_decoder_masked", op, beams, 1, num_heads=20, past_present_share_buffer=1)
    yield from _projected_rows()
    yield _paged_row()
    yield _sparse_row()


def _projected_rows() -> Iterator[Case]:
    """BERT on 8 sequences of 384 tokens, or on as many of 272 to 384 without their padding."""
    lengths, bias = _int32s(range(272, 385, 16)), noise([2304], seed=3)
    weights = noise([768, 2304], seed=2, low=-_WEIGHT, high=_WEIGHT)
    yield case(
        "attention_bert", "com.microsoft.Attention", [noise([8, 384, 768]), weights, bias, lengths], 1, num_heads=12
    )
    levels = [noise([8, 384, 768], "uint8"), noise([768, 2304], "int8", seed=2)]
    scales = [np.float32(1 / 128), np.float32(_WEIGHT / 128)]
    inputs = [*levels, bias, *scales, lengths, np.uint8(128)]
    yield case("attention_quantised", "com.microsoft.QAttention", inputs, 1, num_heads=12)

    tokens, is_padding = int(lengths.sum()), np.arange(384) >= lengths[:, None]
    places = np.argsort(is_padding.ravel(), kind="stable").reshape(is_padding.shape)
    packing = [_int32s(places), _int32s([0, *lengths.cumsum()])]
    inputs = [noise([tokens, 768]), weights, bias, *packing]
    yield case("attention_packed", "com.microsoft.PackedAttention", inputs, 1, num_heads=12)
    inputs = [noise([tokens, 12, 3, 64]), None, None, None, *packing]
    yield case("attention_packed_heads", "com.microsoft.PackedMultiHeadAttention", inputs, 1, num_heads=12)


def _paged_row() -> Case:
    """16 sequences decode a token each, after 1,000."""
    table = _int32s(np.random.default_rng(1).permutation(64).reshape(16, 4))
    tensors = _halves([16, 4096], [16, 1024], [16, 1024], *[[64, 256, 8, 128]] * 2)
    inputs = [*tensors, _int32s(range(17)), _int32s([1000] * 16), table]
    return case("attention_paged", "com.microsoft.PagedAttention", inputs, 1, num_heads=32, kv_num_heads=8)


def _sparse_row() -> Case:
    """Each block of queries keeps the last four blocks of keys, and every fourth before them."""
    query, key = np.indices((16, 16))
    kept = (key <= query) & ((query - key < 4) | (key % 4 == 0))
    layout = [_int32s([[0, *kept.sum(1).cumsum()]]), _int32s([key[kept]])]
    tensors = _halves([1, 1024, 4096], *[[1, 1024, 1024]] * 2, *[[1, 8, 1024, 128]] * 2)
    inputs = [*tensors, *layout, _int32s([1024]), _int32s([1024])]
    return case(
        "attention_sparse",
        "com.microsoft.SparseAttention",
        inputs,
        1,
        num_heads=32,
        kv_num_heads=8,
        sparse_block_size=64,
    )
