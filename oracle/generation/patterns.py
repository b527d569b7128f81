"""The kinds of data that generated cases hold."""

import math
from typing import Any

import numpy as np

from opverify.oracle.generation.compact_patterns import compact_values
from opverify.types.dtypes import (
    COMPACT_DTYPES,
    Array,
    Shape,
    float_info,
    integer_range,
    is_float,
    round_floats,
    saturate,
)
from opverify.types.tensor import Tensor

ORDINARY = ("ramp", "random", "negative", "offset", "ties")
"""The patterns whose values are finite and of moderate size."""

# The simplest pattern comes first, and repeating one makes it likelier.
_FLOAT_PATTERNS = ("ramp", *("random",) * 3, "negative", "offset", "ties", "wide", "subnormal", "non_finite")
_INTEGER_PATTERNS = ("ramp", "random", "random", "negative", "offset", "ties", "wide", "wide")
_MODEL_FLOAT_PATTERNS = (
    *("random",) * 4,
    *("positive", "spikes") * 2,
    *("scaled", "offset", "negative", "channels", "small_variance", "constant", "sorted", "ramp"),
)
_MODEL_INTEGER_PATTERNS = ("random", "random", "positive", "wide", "constant", "sorted", "ramp")

_PERIOD = 4093
"""The most values that a tensor lists. It is a prime, so that their repeats line up with no row or workgroup."""
_INTEGER_UNIT = 30
"""The size of typical integer data, where typical floats have the size 1."""
_OFFSET = 100
_RAMP_TOP = 101
_SPIKE = 16
"""High enough that a few spikes outweigh the longest axis, in a sum and in a softmax."""
_LONG_AXIS = 128
"""Axes of at least this length get outliers."""
_INNER_OUTLIERS = 3
_MAGNITUDES = {"offset": _OFFSET, "ramp": _RAMP_TOP, "spikes": _SPIKE}
"""Of the patterns whose values are far larger than 1."""
_FLOAT32_DECADES = 38
_NON_FINITE_MIXES = ([np.nan], [-np.inf], [np.inf], [np.nan, np.inf, -np.inf, -0.0])
_NON_FINITE_SHARES = (0.1, 0.3, 1.0)


def patterns_for(dtype: str, size: str = "small") -> tuple[str, ...]:
    """The patterns that are drawn unless the user asks for others."""
    if size != "model":
        return _FLOAT_PATTERNS if is_float(dtype) else _INTEGER_PATTERNS
    if dtype == "bool":
        return ("random", "ramp")
    return _MODEL_FLOAT_PATTERNS if is_float(dtype) else _MODEL_INTEGER_PATTERNS


def all_patterns(dtype: str) -> list[str]:
    return list(dict.fromkeys(patterns_for(dtype) + patterns_for(dtype, "model")))


def make_tensor(pattern: str, dtype: str, shape: Shape, seed: int, terms: int = 1) -> Tensor:
    """A small tensor lists its values. A large one holds a recipe, which keeps its case a small file.

    Weights that go into sums of `terms` products are scaled down as in a model, so that the sums fit float16.
    Plain noise fits as it is.
    """
    is_listed = math.prod(shape) <= _PERIOD
    if dtype in COMPACT_DTYPES and (is_listed or is_float(dtype) or pattern not in ("random", "wide")):
        return _listed_or_repeated(pattern, dtype, shape, seed)
    unit = 1.0
    if terms > 1 and is_float(dtype) and pattern != "random":
        unit = 1 / (_MAGNITUDES.get(pattern, 1) * math.sqrt(terms))
    elif is_listed and pattern in patterns_for(dtype):
        return _listed_or_repeated(pattern, dtype, shape, seed)
    recipe = _float_recipe(pattern, shape, seed, unit) if is_float(dtype) else _integer_recipe(pattern, dtype, seed)
    if recipe is None:
        return _listed_or_repeated(pattern, dtype, shape, seed)
    tensor = Tensor.model_validate({"dtype": dtype, "shape": shape, "generate": recipe})
    return Tensor.from_numpy(tensor.numpy()) if is_listed else tensor


def _float_recipe(pattern: str, shape: Shape, seed: int, unit: float) -> dict[str, Any] | None:
    """The tensor's `generate` field, with all values multiplied by `unit`. None if the pattern has no recipe."""

    def normal(mean: float, deviation: float) -> dict[str, Any]:
        return {"kind": "normal", "seed": seed, "mean": mean * unit, "deviation": deviation * unit}

    def uniform(low: float, high: float) -> dict[str, Any]:
        return {"kind": "random", "seed": seed, "low": low * unit, "high": high * unit}

    def outliers(mean: float, deviation: float, with_ends: bool) -> dict[str, Any]:
        spread = {"mean": mean * unit, "deviation": deviation * unit}
        return {"outliers": [places | spread for places in _outlier_places(shape, with_ends)]}

    match pattern:
        case "random":
            return normal(0, 1)
        case "scaled":
            return normal(0, 0.05)
        case "positive":
            return uniform(0, 1)
        case "negative":
            return uniform(-3, -1)
        case "offset":
            return normal(_OFFSET, 0.5)
        case "small_variance":
            # The variance is about a normalisation's default epsilon. With a mean of 1 a long product stays in range.
            return normal(seed % 2, 0.003)
        case "channels":
            return normal(0, 1) | outliers(0, 50, with_ends=False)
        case "spikes":
            return normal(0, 0.005) | outliers(_SPIKE, 0.5, with_ends=True)
        case "constant":
            return {"kind": "constant", "value": (0.1, 0.3, -0.7, 1.0)[seed % 4] * unit}
        case "sorted":
            start, end = ((-2, 2), (1, 0), (0, 1), (2, -2))[seed % 4]
            return {"kind": "linspace", "start": float(start * unit), "end": float(end * unit)}
        case "ramp":
            return {"kind": "cycle", "values": [step * unit for step in range(1, _RAMP_TOP + 1)]}
    return None


def _integer_recipe(pattern: str, dtype: str, seed: int) -> dict[str, Any] | None:
    if pattern == "wide" or (pattern == "random" and dtype in ("bool", *COMPACT_DTYPES)):
        return {"kind": "random", "seed": seed}
    match pattern:
        case "random":
            mean = 3 * _INTEGER_UNIT if dtype.startswith("u") else 0
            return {"kind": "normal", "seed": seed, "mean": mean, "deviation": _INTEGER_UNIT}
        case "positive":
            return {"kind": "random", "seed": seed, "low": 1, "high": _INTEGER_UNIT}
        case "constant":
            return {"kind": "constant", "value": seed % 3 + 1}
        case "sorted":
            return {"kind": "linspace", "start": 0, "end": _RAMP_TOP}
    return None


def _outlier_places(shape: Shape, with_ends: bool) -> list[dict[str, Any]]:
    """A few positions on each long axis, or on the longest axis if none is long."""
    places = []
    for axis, length in enumerate(shape):
        is_long = length >= _LONG_AXIS or length == max(shape)
        if is_long and length > 0:
            # Seeded by the length, so that both factors of a product have their outliers at the same terms.
            inner = np.random.default_rng(length).integers(0, length, _INNER_OUTLIERS).tolist()
            positions = sorted({0, length - 1, *inner} if with_ends else set(inner))
            places.append({"stride": max(math.prod(shape[axis + 1 :]), 1), "length": length, "positions": positions})
    return places


def _listed_or_repeated(pattern: str, dtype: str, shape: Shape, seed: int) -> Tensor:
    """Lists up to _PERIOD values, which a larger tensor repeats."""
    size = math.prod(shape)
    array = _listed_values(pattern, dtype, min(size, _PERIOD), seed)
    if size <= _PERIOD:
        return Tensor.from_numpy(array.reshape(shape))
    cycle = {"kind": "cycle", "values": Tensor.from_numpy(array).model_dump()["values"]}
    return Tensor.model_validate({"dtype": dtype, "shape": shape, "generate": cycle})


def _listed_values(pattern: str, dtype: str, count: int, seed: int) -> Array:
    if dtype in COMPACT_DTYPES:
        return compact_values(pattern, dtype, count, seed)
    random = np.random.default_rng(seed)
    values = _unrounded_values(pattern, dtype, count, seed, random)
    if is_float(dtype):
        return round_floats(values, dtype)
    if dtype == "bool":
        return np.asarray(np.arange(count) % 3 != 1 if pattern == "ramp" else random.random(count) < 0.5)
    if pattern == "wide":
        return random.integers(*integer_range(dtype), count, np.dtype(dtype), endpoint=True)
    return saturate(np.abs(values) if dtype.startswith("u") else values, dtype)


def _unrounded_values(pattern: str, dtype: str, count: int, seed: int, random: np.random.Generator) -> Array:
    """In float64. Where a pattern has variants, the seed also picks one of those."""
    values: Array = random.standard_normal(count) * (1 if is_float(dtype) else _INTEGER_UNIT)
    match pattern:
        case "ramp":
            values = np.arange(count) % _RAMP_TOP + 1.0
        case "negative":
            values = -1 - np.abs(values)
        case "offset":
            values = _OFFSET + values / 2
        case "ties":
            values = random.integers(-4, 5, count) / (2 if is_float(dtype) else 1)
        case "wide" if is_float(dtype):
            # Two decades are left for the noise to fit the dtype.
            decades = min(math.log10(float_info(dtype).max), _FLOAT32_DECADES) - 2
            # Either each element has a magnitude of its own, or the whole tensor is tiny or huge.
            is_mixed = seed % 2 == 1
            values *= 10 ** (decades * (random.uniform(-0.5, 1, count) if is_mixed else random.choice([-0.5, 0.9])))
            if seed % 4 == 0:
                values = -np.abs(values)
        case "subnormal":
            values *= float(float_info(dtype).smallest_normal) / 2
        case "non_finite":
            specials = _NON_FINITE_MIXES[seed % len(_NON_FINITE_MIXES)]
            is_special = random.random(count) < _NON_FINITE_SHARES[seed % len(_NON_FINITE_SHARES)]
            values[is_special] = random.choice(specials, int(is_special.sum()))
    return values
