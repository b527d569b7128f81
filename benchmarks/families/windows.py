"""Pools, Upsample and GridSample."""

from collections.abc import Iterator

import numpy as np

from benchmarks.rows import case, noise
from opverify.types.case import Case
from opverify.types.dtypes import Array


def _warp(images: int, side: int) -> Array:
    """A slight rotation and zoom, as a spatial transformer or an optical flow gives."""
    y, x = np.meshgrid(*[np.linspace(-1, 1, side)] * 2, indexing="ij")
    return np.tile(np.stack([0.95 * x + 0.1 * y, 0.95 * y - 0.1 * x], -1).astype(np.float32), (images, 1, 1, 1))


def rows() -> Iterator[Case]:
    three, two = [3, 3], [2, 2]
    yield case("pool_max_3x3", "MaxPool", [noise([64, 64, 112, 112])], kernel_shape=three, strides=two, pads=[1] * 4)
    yield case("pool_max_5x5", "MaxPool", [noise([128, 512, 20, 20])], kernel_shape=[5, 5], pads=[2] * 4)
    yield case("pool_average_2x2", "AveragePool", [noise([128, 128, 56, 56])], kernel_shape=two, strides=two)
    yield case("pool_average_3x3", "AveragePool", [noise([64, 288, 35, 35])], kernel_shape=three, pads=[1] * 4)
    yield case("upsample_nearest", "Upsample", [noise([8, 256, 80, 80])], 7, scales=[1.0, 1.0, 2.0, 2.0])
    yield case("grid_sample", "GridSample", [noise([4, 64, 256, 256]), _warp(4, 256)])
