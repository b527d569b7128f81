"""AveragePool, and its faults."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.planted import common
from benchmarks.planted.numpy_kernel import F16, F32, Kernel, mistake, plant
from benchmarks.planted.windows.sliding import ROWS_RUN_ON, Pad, Window, pad_with
from opverify.types.dtypes import Array


@dataclass(frozen=True, kw_only=True)
class Pools(Kernel):
    pad: Pad = pad_with
    counts_padding: Callable[[int], int] = int

    def AveragePool(self, x: Array, **given: Any) -> Array:
        window = Window.of(tuple(given["kernel_shape"]), given)
        counts = self.counts(math.prod(window.kernel)).reshape(window.kernel)
        sums = sum(common.counted(read, counts[tap]) for tap, read in window.taps(self.pad(x, window.widths, 0)))
        ones = pad_with(np.ones_like(x[:1, :1]), window.widths, self.counts_padding(given["count_include_pad"]))
        return np.asarray(sums / sum(read for _, read in window.taps(ones)))


_KERNEL = Pools()

FAULTS = [
    *plant(
        "AveragePool",
        F32,
        _KERNEL,
        common.VEC4_TAIL,
        ROWS_RUN_ON,
        mistake("padding always counts", "wrong_count_include_pad", counts_padding=lambda _: 1),
    ),
    *plant("AveragePool", F16, _KERNEL, common.FIRST_TWICE, common.COLUMN_TILES),
]
