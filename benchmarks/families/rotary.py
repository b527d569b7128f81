"""Rotary embeddings of language and vision models."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.rows import case, noise
from opverify.types.case import Case


def _caches(positions: int, pairs: int, dtype: str) -> list[dict[str, Any]]:
    return [noise([positions, pairs], dtype, seed, low=-1, high=1) for seed in (2, 3)]


def _positions(batch: int, sequence: int) -> Any:
    return np.tile(np.arange(sequence), (batch, 1))


def language_rows() -> Iterator[Case]:
    inputs = [noise([4, 2048, 4096], "float16"), _positions(4, 2048), *_caches(4096, 64, "float16")]
    yield case("rotary", "com.microsoft.RotaryEmbedding", inputs, 1)


def rows() -> Iterator[Case]:
    inputs = [noise([4, 32, 2048, 80]), *_caches(2048, 16, "float32"), _positions(4, 2048)]
    yield case("rotary_partial", "RotaryEmbedding", inputs, 23, rotary_embedding_dim=32)
    inputs = [noise([2, 4096, 4096], "float16"), np.array([512]), *_caches(8192, 64, "float16")]
    yield case("rotary_interleaved", "com.microsoft.RotaryEmbedding", inputs, 1, interleaved=1)
    frames = np.indices((8, 32, 32)).reshape(3, 1, -1)
    inputs = [noise([1, 8192, 3584], "float16"), frames, *_caches(8192, 64, "float16")]
    yield case("rotary_video", "com.microsoft.MRotaryEmbedding", inputs, 1, num_heads=28, mrope_section=[16, 24, 24])
    states = [noise([2, 8, 2048, 256], "float16", seed) for seed in range(2, 6)]
    yield case("rotary_gemma", "com.microsoft.GemmaRotaryEmbedding", [noise([2, 2048, 256]), *states], 1)
