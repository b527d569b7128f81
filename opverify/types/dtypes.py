"""The element types, and exact conversion of numbers into them."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, Literal, get_args

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from opverify.errors import quote, unknown
from opverify.types.base import UncoveredType

Array = NDArray[Any]
Shape = tuple[int, ...]

_Name = Literal[
    "float16", "bfloat16", "float32", "float64",
    "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64",
    "bool",
]  # fmt: skip
NUMPY_DTYPES: dict[str, np.dtype[Any]] = {name: np.dtype(getattr(ml_dtypes, name, name)) for name in get_args(_Name)}
_UNCOVERED = ("string", "object", "complex", "float8", "float6", "float4", "int4", "uint4", "int2", "uint2")
_BFLOAT16_DIGITS, _BFLOAT16_LOWEST_EXPONENT = 8, -133
_LARGEST_EXACT_FLOAT = 2**53
_NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def _known_dtype(name: object) -> object:
    if not isinstance(name, str) or name in NUMPY_DTYPES:
        return name
    if name.startswith(_UNCOVERED):
        raise UncoveredType(f"{quote(name)} tensors are not covered; covered: {', '.join(NUMPY_DTYPES)}")
    if name in ("float", "double"):
        raise ValueError(f"write {name!r} as 'float32' or 'float64'")
    raise ValueError(unknown("dtype", name, NUMPY_DTYPES))


DType = Annotated[str, BeforeValidator(_known_dtype, json_schema_input_type=_Name)]


def is_float(dtype: str) -> bool:
    return "float" in dtype


@cache
def float_info(dtype: str) -> "np.finfo[Any]":
    return ml_dtypes.finfo(NUMPY_DTYPES[dtype])  # type: ignore[no-untyped-call, no-any-return, unused-ignore]


@cache
def integer_info(dtype: str) -> ml_dtypes.iinfo:
    return ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call, unused-ignore]


@cache
def integer_range(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    info = integer_info(dtype)
    return int(info.min), int(info.max)


def round_floats(values: Array, dtype: str) -> Array:
    """Rounds once, to nearest even, into a float dtype."""
    with np.errstate(all="ignore"):
        if dtype == "bfloat16" and values.dtype == np.float64:
            # ml_dtypes converts through float32, which would round twice.
            _, exponents = np.frexp(values)
            step = np.ldexp(1.0, np.maximum(exponents - _BFLOAT16_DIGITS, _BFLOAT16_LOWEST_EXPONENT))
            values = np.asarray(np.rint(values / step) * step)
        return values.astype(NUMPY_DTYPES[dtype], copy=False)


def saturate(values: Array, dtype: str) -> Array:
    """Truncates floats or Python integers toward zero into an integer dtype. NaN becomes 0."""
    low, high = integer_range(dtype)
    if values.dtype == object:
        return np.asarray(np.clip(values, low, high), dtype)
    whole = np.trunc(np.nan_to_num(values.astype(np.float64, copy=False)))
    # The largest 64-bit integers are not floats, so they cannot serve as a limit for clip.
    too_high = whole >= float(high)
    inside = np.where(too_high, 0.0, np.maximum(whole, low)).astype(dtype)
    return np.where(too_high, np.array(high, dtype), inside)


def from_numbers(values: Sequence[Any], dtype: str) -> Array:
    """JSON numbers as a flat array. Raises ValueError for one that the dtype cannot hold."""
    kinds = set(map(type, values))
    if not kinds <= {int, float, bool}:
        values = [_number(value, position) for position, value in enumerate(values)]
    if is_float(dtype):
        try:
            wide = np.array(values, np.float64)
        except OverflowError:
            raise ValueError(f"a value is too large for {dtype}") from None
        rounded = round_floats(wide, dtype)
        if (overflowed := np.isinf(rounded) & np.isfinite(wide)).any():
            position = int(overflowed.argmax())
            raise ValueError(f"value {position} ({wide[position]}) is too large for {dtype}")
        return rounded
    low, high = integer_range(dtype)
    if values and not (kinds <= {int, bool} and low <= min(values) and max(values) <= high):
        for position, value in enumerate(values):
            if not low <= value <= high or value != int(value):
                raise ValueError(f"value {position} ({quote(value)}) is not a whole number that fits {dtype}")
            if isinstance(value, float) and abs(value) > _LARGEST_EXACT_FLOAT:
                raise ValueError(f"value {position} ({value}) has lost digits; write it as an integer")
        values = [int(value) for value in values]
    return np.array(values, dtype)


def _number(value: object, position: int) -> float:
    if isinstance(value, int | float):
        return value
    if isinstance(value, str) and value in _NON_FINITE:
        return _NON_FINITE[value]
    expected = "a flat list" if isinstance(value, list) else 'a number, "NaN", "Infinity" or "-Infinity"'
    raise ValueError(f"value {position} is {'null' if value is None else quote(value)}; expected {expected}")


def to_numbers(array: Array) -> list[Any]:
    """The inverse of `from_numbers`."""
    if array.dtype.kind in "biu":
        return list(array.ravel().tolist())
    with np.errstate(invalid="ignore"):
        wide = array.ravel().astype(np.float64)
    numbers: list[Any] = wide.tolist()
    for position in np.flatnonzero(~np.isfinite(wide)):
        value = numbers[position]
        numbers[position] = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return numbers
