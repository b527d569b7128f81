"""Draws the levels, zero points and scales of a quantised product."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.dtypes import Array, Shape, integer_range, round_floats
from opverify.types.tensor import Tensor

_LEVELS = ("uint8", "int8")
_SAMPLED_LEVELS = 1 << 12
_SPREADS = (32, 32, 8, 128)
"""In levels, the typical size of the results. At the last, many of them saturate."""
_TIE_MULTIPLIER = 2.0**-2


@dataclass(frozen=True)
class Factor:
    dtype: str
    shape: Shape
    parameter_shape: Shape
    """Of its zero point, and of its scale."""


def draw_dtypes(generator: CaseGenerator) -> tuple[str, str]:
    return generator.pick(_LEVELS, "dtype"), generator.pick(_LEVELS[::-1], "weights")


def draw_inputs(generator: CaseGenerator, factors: Sequence[Factor], terms: int) -> list[Tensor | Array | None]:
    """All inputs but a bias, in the operator's order."""
    has_scales = generator.has("y_scale")
    zeros = [_draw_zero_point(generator, each.dtype, each.parameter_shape) for each in factors]
    has_ties = has_scales and generator.size == "small" and generator.flag("ties", one_in=5)
    if has_ties:
        # Only small sums, scaled by a large power of two, often lie halfway between two levels.
        zeros = [np.full_like(zero, np.clip(zero.flat[:1], 2, 125).sum()) for zero in zeros]
        levels = [_near(generator, each, zero) for each, zero in zip(factors, zeros, strict=True)]
    else:
        levels = [generator.tensor(each.dtype, each.shape) for each in factors]
    if not has_scales:
        return [*levels, *(None if generator.flag("no_zero_point", one_in=4) else zero for zero in zeros)]

    dtype = generator.dtype(1, name="scales")
    is_exact = has_ties or generator.flag("exact_scale", one_in=4)
    powers = [generator.random().uniform(-6, -4, each.parameter_shape) for each in factors]
    multiplier = _TIE_MULTIPLIER if has_ties else generator.pick(_SPREADS) / _typical_sum(levels, zeros, terms)
    # float16 must hold y_scale.
    powers.append(np.asarray(min(-10 - math.log2(multiplier), 15)))
    scales = [round_floats(np.asarray(2 ** (np.rint(each) if is_exact else each)), dtype) for each in powers]
    y_dtype = generator.pick([factors[0].dtype] * 4 + list(_LEVELS), "to")
    y_zero = _draw_zero_point(generator, y_dtype, ())
    return [levels[0], scales[0], zeros[0], levels[1], scales[1], zeros[1], scales[2], y_zero]


def _draw_zero_point(generator: CaseGenerator, dtype: str, shape: Shape) -> Array:
    low, high = integer_range(dtype)
    middle = (low + high + 1) // 2
    reach = generator.pick([8, 8, 0, 128])
    return np.asarray(generator.random().integers(middle - reach, min(middle + reach, high) + 1, shape), dtype)


def _near(generator: CaseGenerator, factor: Factor, zero: Array) -> Tensor:
    steps = generator.random().integers(-2, 3, factor.shape)
    return Tensor.from_numpy((steps + zero.flat[:1].sum()).astype(factor.dtype))


def _typical_sum(levels: Sequence[Tensor], zeros: Sequence[Array], terms: int) -> float:
    """Roughly the size of the sums, so that the results neither vanish nor all saturate."""
    mean, mean_square = 1.0, 1.0
    for tensor, zero in zip(levels, zeros, strict=True):
        if not tensor.size:
            return 1.0
        sample = tensor.numpy().ravel()[:: tensor.size // _SAMPLED_LEVELS + 1] - zero.mean()
        mean, mean_square = mean * sample.mean(), mean_square * np.square(sample).mean()
    return max(math.hypot(terms * mean, math.sqrt(terms * mean_square)), 1)
