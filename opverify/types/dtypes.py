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

_Standard = Literal[
    "float16", "bfloat16", "float32", "float64",
    "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64",
    "bool",
]  # fmt: skip
_Compact = Literal[
    "int4", "uint4", "int2", "uint2",
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn",
]  # fmt: skip
_InOnnx = Literal["float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "float8e8m0", "float4e2m1"]
STANDARD_DTYPES: tuple[str, ...] = get_args(_Standard)
COMPACT_DTYPES: tuple[str, ...] = get_args(_Compact)
"""For storage only: numpy holds each element in a byte, and they are widened before any arithmetic."""
NUMPY_DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(getattr(ml_dtypes, name, name)) for name in (*STANDARD_DTYPES, *COMPACT_DTYPES)
}
"""A dtype goes by numpy's name, so that it is always `array.dtype.name`."""
SMALL_FLOATS = tuple(name for name in COMPACT_DTYPES if name.startswith("float"))
ONNX_SPELLINGS: dict[str, str] = dict(zip(get_args(_InOnnx), SMALL_FLOATS, strict=True))
"""The names that ONNX has for the small floats, which are accepted too."""
EXPONENT_ONLY = "float8_e8m0fnu"
"""It holds the powers of two and NaN: no zero and no sign."""
_UNCOVERED = ("string", "object", "complex", "float6")
_LARGEST_EXACT_FLOAT = 2**53
_NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def _known_dtype(name: object) -> object:
    if not isinstance(name, str) or name in NUMPY_DTYPES:
        return name
    if name in ONNX_SPELLINGS:
        return ONNX_SPELLINGS[name]
    if name.startswith(_UNCOVERED):
        raise UncoveredType(f"{quote(name)} tensors are not covered; covered: {', '.join(NUMPY_DTYPES)}")
    if name in ("float", "double"):
        raise ValueError(f"write {name!r} as 'float32' or 'float64'")
    raise ValueError(unknown("dtype", name, NUMPY_DTYPES))


DType = Annotated[str, BeforeValidator(_known_dtype, json_schema_input_type=Literal[_Standard, _Compact, _InOnnx])]


def is_float(dtype: str) -> bool:
    return "float" in dtype


def widened(array: Array) -> Array:
    """A compact dtype's elements in a standard one that holds them exactly. Any other array is returned as it is."""
    dtype = array.dtype.name
    if dtype not in COMPACT_DTYPES:
        return array
    return array.astype(np.float32 if is_float(dtype) else np.uint8 if dtype.startswith("u") else np.int8)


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


def round_digits(values: Array, dtype: str) -> Array:
    """Rounds float64 to nearest even at a float dtype's precision, as if that dtype had no largest number."""
    info = float_info(dtype)
    _, exponents = np.frexp(values)
    with np.errstate(all="ignore"):
        step = np.ldexp(1.0, np.maximum(exponents - 1, info.minexp) - info.nmant)
        return np.asarray(np.rint(values / step) * step)


def is_subnormal(values: Array) -> Array:
    return np.asarray((np.abs(values) < float_info(values.dtype.name).smallest_normal) & (values != 0))


def round_floats(values: Array, dtype: str) -> Array:
    """Rounds once, to nearest even, into a float dtype.

    Where the dtype has no infinity, too large a number becomes NaN, or the largest number if it has no NaN either.
    """
    if values.dtype == np.float64 and (dtype == "bfloat16" or dtype in SMALL_FLOATS):
        # ml_dtypes converts through float32, which would round twice.
        values = round_digits(values, dtype)
    with np.errstate(all="ignore"):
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
        if dtype in SMALL_FLOATS:
            _check_small_floats(wide, rounded)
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


def _check_small_floats(wide: Array, rounded: Array) -> None:
    """Refuses a number that rounding has made into something else, as it does where a dtype lacks infinity or NaN."""
    dtype, kept = rounded.dtype.name, rounded.astype(np.float64)
    is_kept = (kept == round_digits(wide, dtype)) | (np.isnan(kept) & np.isnan(wide))
    if not is_kept.all():
        position, info = int(is_kept.argmin()), float_info(dtype)
        span = f"{float(info.min):g} to {float(info.max):g}"
        raise ValueError(f"value {position} ({wide[position]}) does not fit {dtype}, whose numbers run from {span}")


def _number(value: object, position: int) -> float:
    if isinstance(value, int | float):
        return value
    if isinstance(value, str) and value in _NON_FINITE:
        return _NON_FINITE[value]
    expected = "a flat list" if isinstance(value, list) else 'a number, "NaN", "Infinity" or "-Infinity"'
    raise ValueError(f"value {position} is {'null' if value is None else quote(value)}; expected {expected}")


def to_numbers(array: Array) -> list[Any]:
    """The inverse of `from_numbers`."""
    if not is_float(array.dtype.name):
        return list(array.ravel().tolist())
    with np.errstate(invalid="ignore"):
        wide = array.ravel().astype(np.float64)
    numbers: list[Any] = wide.tolist()
    for position in np.flatnonzero(~np.isfinite(wide)):
        value = numbers[position]
        numbers[position] = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return numbers
