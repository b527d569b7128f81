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
