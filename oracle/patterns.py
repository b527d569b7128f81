"""The kinds of data that generated cases hold."""

import math

import numpy as np

from opverify.dtypes import Array, Shape, float_info, integer_range, is_float, round_floats, saturate
from opverify.tensor import Tensor

ORDINARY = ("ramp", "random", "negative", "offset", "ties")
"""Finite and moderate."""
_FLOAT_PATTERNS = (
    "ramp",
    "random",
    "random",
    "random",
    "negative",
    "offset",
    "ties",
    "wide",
    "subnormal",
    "non_finite",
)
_INTEGER_PATTERNS = ("ramp", "random", "random", "negative", "offset", "ties", "wide", "wide")
# A prime, so that a repeated pattern lines up with no row or workgroup.
_PERIOD = 4093


def patterns_for(dtype: str) -> tuple[str, ...]:
    return _FLOAT_PATTERNS if is_float(dtype) else _INTEGER_PATTERNS


def make_tensor(pattern: str, dtype: str, shape: Shape, seed: int) -> Tensor:
    """Above a few thousand elements the pattern repeats, which keeps a large case a small file."""
    size = math.prod(shape)
    count, random = min(size, _PERIOD), np.random.default_rng(seed)
    values: Array = random.standard_normal(count) * (1 if is_float(dtype) else 30)
    match pattern:
        case "ramp":
            values = np.arange(count) % 101 + 1.0
        case "negative":
            values = -1 - np.abs(values)
        case "offset":
            values = 100 + values / 2
        case "ties":
            values = random.integers(-4, 5, count) / (2 if is_float(dtype) else 1)
        case "wide" if is_float(dtype):
            # A whole tensor far from 1, or magnitudes that differ from element to element.
            decades = min(math.log10(float_info(dtype).max), 38) - 2
            values *= 10 ** (decades * (random.uniform(-0.5, 1, count) if seed % 2 else random.choice([-0.5, 0.9])))
            values = -np.abs(values) if seed % 4 == 0 else values
        case "subnormal":
            values *= float(float_info(dtype).smallest_normal) / 2
        case "non_finite":
            specials = [[np.nan], [-np.inf], [np.inf], [np.nan, np.inf, -np.inf, -0.0]][seed % 4]
            chosen = random.random(count) < [0.1, 0.3, 1.0][seed % 3]
            values[chosen] = random.choice(specials, int(chosen.sum()))
    if is_float(dtype):
        array = round_floats(values, dtype)
    elif dtype == "bool":
        array = np.arange(count) % 3 != 1 if pattern == "ramp" else random.random(count) < 0.5
    elif pattern == "wide":
        array = random.integers(*integer_range(dtype), count, np.dtype(dtype), endpoint=True)
    else:
        array = saturate(np.abs(values) if dtype.startswith("u") else values, dtype)
    if size <= _PERIOD:
        return Tensor.from_numpy(array.reshape(shape))
    cycle = {"kind": "cycle", "values": Tensor.from_numpy(array).model_dump()["values"]}
    return Tensor.model_validate({"dtype": dtype, "shape": shape, "generate": cycle})
