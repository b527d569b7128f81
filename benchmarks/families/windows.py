"""Pools and MaxUnpool."""

from collections.abc import Iterator

import numpy as np

from benchmarks.rows import case, noise
from opverify.types.case import Case
from opverify.types.dtypes import Array


def _pooled_indices(shape: list[int], stride: int) -> Array:
    """As MaxPool gives them: each points into its own window."""
    random = np.random.default_rng(1)
    batch, channel, *spatial = np.indices(shape, sparse=True)
    indices = batch * shape[1] + channel
    for length, position in zip(shape[2:], spatial, strict=True):
        indices = (indices * length + position) * stride + random.integers(0, stride, shape)
    return np.asarray(indices, np.int64)


def unpool(name: str, shape: list[int], stride: int, dtype: str = "float32") -> Case:
    window = [stride] * (len(shape) - 2)
    inputs = [noise(shape, dtype), _pooled_indices(shape, stride)]
    return case(name, "MaxUnpool", inputs, kernel_shape=window, strides=window)


def fixed_rows(for_cpu: bool) -> Iterator[Case]:
    yield unpool("unpool", [8, 64, 128, 128], 2)


def rows() -> Iterator[Case]:
    three, two = [3, 3], [2, 2]
    yield case("pool_max_3x3", "MaxPool", [noise([64, 64, 112, 112])], kernel_shape=three, strides=two, pads=[1] * 4)
    yield case("pool_max_5x5", "MaxPool", [noise([128, 512, 20, 20])], kernel_shape=[5, 5], pads=[2] * 4)
    yield case("pool_average_2x2", "AveragePool", [noise([128, 128, 56, 56])], kernel_shape=two, strides=two)
    yield case("pool_average_3x3", "AveragePool", [noise([64, 288, 35, 35])], kernel_shape=three, pads=[1] * 4)
    patches = [noise([4, 32 * 9, 128 * 128]), np.array([128, 128]), np.array([3, 3])]
    yield case("fold_3x3_patches", "Col2Im", patches, pads=[1] * 4)
