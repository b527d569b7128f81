"""Reductions along rows, along columns and over everything."""

from collections.abc import Iterator

import numpy as np

from benchmarks.rows import case, noise
from opverify.oracle.generation.generator import int64s
from opverify.types.case import Case


def fixed_rows(for_cpu: bool) -> Iterator[Case]:
    yield case("gmp_7x7", "GlobalMaxPool", [noise([256, 2048, 7, 7])])
    yield case("gmp_256", "GlobalMaxPool", [noise([8, 64, 256, 256])])
    yield case("gmp_few", "GlobalMaxPool", [noise([1, 3, 4096, 4096])])


def rows() -> Iterator[Case]:
    yield case("mean_of_tokens", "ReduceMean", [noise([64, 512, 1024]), int64s([-1])])
    yield case("sum_over_sequence", "ReduceSum", [noise([64, 512, 1024]), int64s([1])])
    yield case("average_pool_7x7", "GlobalAveragePool", [noise([320, 2048, 7, 7])])
    yield case("argmax_of_vocabulary", "ArgMax", [noise([640, 50257])], axis=-1)
    yield case("cumsum_of_rows", "CumSum", [noise([4096, 4096]), np.array(-1)])
    yield case("cumprod_of_rows", "CumProd", [noise([4096, 4096], low=0.99, high=1.01), np.array(-1)], 26)
