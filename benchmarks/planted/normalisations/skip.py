"""The Skip layer normalisations, and their faults."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.planted import common
from benchmarks.planted.normalisations.normalization import Normalisations
from benchmarks.planted.numpy_kernel import F16, F32, mistake, plant
from opverify.types.dtypes import Array, Shape


@dataclass(frozen=True, kw_only=True)
class SkipNormalisations(Normalisations):
    spread_skip: Callable[[Array, Shape], Array] = np.broadcast_to
    saves_bias: bool = True
    normalises_bias: bool = True

    def _outputs(
        self, x: Array, skip: Array, gamma: Array, beta: Array | None, bias: Array | None, epsilon: float, is_rms: bool
    ) -> dict[str, Array]:
        unbiased = x + self.spread_skip(skip, x.shape)
        total = unbiased if bias is None else unbiased + bias
        y = self._standardised(total if self.normalises_bias else unbiased, epsilon, not is_rms)
        return {"output": self._scaled(y, gamma, beta), "input_skip_bias_sum": total if self.saves_bias else unbiased}

    def SkipLayerNormalization(
        self, x: Array, skip: Array, gamma: Array, beta: Array | None = None, bias: Array | None = None, **given: Any
    ) -> dict[str, Array]:
        return self._outputs(x, skip, gamma, beta, bias, given["epsilon"], is_rms=False)

    def SkipSimplifiedLayerNormalization(
        self, x: Array, skip: Array, gamma: Array, bias: Array | None = None, **given: Any
    ) -> dict[str, Array]:
        return self._outputs(x, skip, gamma, None, bias, given["epsilon"], is_rms=True)


def _zeros_past_the_end(skip: Array, shape: Shape) -> Array:
    return np.pad(skip.ravel(), (0, int(np.prod(shape)) - skip.size)).reshape(shape)


def _clamped(skip: Array, shape: Shape) -> Array:
    return skip.take(np.arange(np.prod(shape)), mode="clip").reshape(shape)


def _squares_in_float16(rows: Array, mean: Array) -> Array:
    return common.through_float16((rows - mean) ** 2)


_KERNEL = SkipNormalisations()
_SUM_UNBIASED = mistake("the saved sum lacks the bias", "sum_incomplete", saves_bias=False)
_HALF_SQUARES = mistake("the squares are taken in float16", "float16_arithmetic", squares=_squares_in_float16)

FAULTS = [
    *plant(
        "com.microsoft.SkipLayerNormalization",
        F32,
        _KERNEL,
        _SUM_UNBIASED,
        common.VEC4_TAIL,
        mistake("skip is not broadcast, and reads 0 past its end", "wrong_broadcast", spread_skip=_zeros_past_the_end),
        mistake("the bias is forgotten", "bias_ignored", saves_bias=False, normalises_bias=False),
    ),
    *plant("com.microsoft.SkipLayerNormalization", F16, _KERNEL, _HALF_SQUARES, common.LAST_TERM),
    *plant(
        "com.microsoft.SkipSimplifiedLayerNormalization",
        F16,
        _KERNEL,
        _SUM_UNBIASED,
        _HALF_SQUARES,
        common.TILE_TAIL,
        mistake("skip is not broadcast, and its index is clamped", "wrong_broadcast", spread_skip=_clamped),
    ),
]
