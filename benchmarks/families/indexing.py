"""Gathers and scatters. Each reads all of its data, so that bytes per second do not flatter it."""

from collections.abc import Iterator

import numpy as np

from benchmarks.rows import case, noise
from opverify.types.case import Case


def rows() -> Iterator[Case]:
    random = np.random.default_rng(1)
    yield case("gather_embeddings", "Gather", [noise([32768, 768]), random.permutation(32768).reshape(64, 512)])
    shuffled = random.permuted(np.broadcast_to(np.arange(1024), (8192, 1024)), axis=1)
    yield case("gather_elements", "GatherElements", [noise([8192, 1024]), shuffled], axis=1)
    tokens = np.stack([np.arange(32), random.integers(0, 1024, 32)], 1)
    yield case("scatter_into_cache", "ScatterND", [noise([32, 1024, 768]), tokens, noise([32, 768], seed=2)])
    yield case(
        "scatter_elements", "ScatterElements", [noise([8192, 1024]), shuffled, noise([8192, 1024], seed=2)], axis=1
    )
    kept = random.random(8192) < 0.9
    yield case("compress_tokens", "Compress", [noise([8192, 1024]), kept], axis=0)
    yield case("unique_token_ids", "Unique", [random.integers(0, 50257, 1 << 21)])
    centres_and_sides = random.uniform([0, 0, 20, 20], [640, 640, 200, 200], (1, 8400, 4)).astype(np.float32)
    limits = [np.int64(100), np.float32(0.45), np.float32(0.25)]
    detections = [centres_and_sides, noise([1, 80, 8400], low=0, high=0.3), *limits]
    yield case("suppress_detections", "NonMaxSuppression", detections, center_point_box=1)
    cache = [noise([8, 8, 2048, 128]), noise([8, 8, 1, 128], seed=2), random.integers(0, 2048, 8)]
    yield case("append_to_cache", "TensorScatter", cache, 24)
    yield case("reverse_sequences", "ReverseSequence", [noise([512, 32, 1024]), random.integers(1, 513, 32)])
