"""How far values are from the exact ones."""

import math
from dataclasses import dataclass

import numpy as np

from opverify.service.model.values import UNKNOWN, Unrounded, Value, dtype_of, exact_values, is_tensor
from opverify.types.dtypes import Array, float_info, is_float, round_floats
from opverify.types.model import OutputError

_MASK_SHARE = 0.25
"""Of a dtype's largest value. Elements beyond it that agree are a mask, and would drown the others' errors."""
_UNDERFLOW_LOSS = 0.01
"""A row has underflowed if rounding alone changes it by this much."""


def relative_error(actual: Array, exact: Array, dtype: str) -> float:
    """The norm of the errors over that of the exact values.

    It is infinite for another shape, and for a NaN or an infinity in place of a number.
    """
    if actual.shape != exact.shape:
        return math.inf
    with np.errstate(all="ignore"):
        actual, exact = actual.astype(np.float64).ravel(), exact.astype(np.float64, copy=False).ravel()
        huge = _MASK_SHARE * float(float_info(dtype).max) if is_float(dtype) else math.inf
        if not (np.abs(exact) < huge).all():
            agree = (actual == round_floats(exact, dtype)) | (np.isnan(actual) & np.isnan(exact))
            is_telling = ~agree | (np.abs(exact) < huge)
            actual, exact = actual[is_telling], exact[is_telling]
        error = _norm(actual - exact)
        if not math.isfinite(error):
            return math.inf
        # Against exact zeros, any error is all of the result.
        return error / (_norm(exact) or error) if error else 0.0


def _norm(values: Array) -> float:
    largest = float(np.abs(values).max(initial=0))
    return largest * float(np.linalg.norm(values / largest)) if 0 < largest < math.inf else largest


def magnitude(value: Value) -> float:
    """The root mean square of its numbers."""
    arrays = [exact_values(each).astype(np.float64).ravel() for each in tensors_in(value)]
    return math.hypot(*map(_norm, arrays)) / math.sqrt(sum(each.size for each in arrays) or 1)


def tensors_in(value: Value) -> list[Array | Unrounded]:
    """Those that hold numbers."""
    items = value if isinstance(value, list) else [value]
    return [each for each in items if is_tensor(each) and exact_values(each).dtype.kind not in "OUS"]


def compare_output(name: str, actual: Value, exact: Value) -> OutputError | None:
    """None if either could not be computed. A sequence counts as its items end to end."""
    if actual is UNKNOWN or exact is UNKNOWN:
        return None
    ours, right = ([exact_values(each) for each in tensors_in(value)] for value in (actual, exact))
    if [each.shape for each in ours] != [each.shape for each in right]:
        has_nan = any(is_float(each.dtype.name) and np.isnan(each).any() for each in ours)
        return OutputError(name=name, relative_error=math.inf, has_other_shape=True, is_finite=not has_nan)
    if not right:
        return None
    dtype = dtype_of(tensors_in(exact)[0])
    flat, exact_flat = (np.concatenate([each.ravel() for each in arrays]) for arrays in (ours, right))
    if not is_float(dtype):
        return OutputError(name=name, relative_error=np.count_nonzero(flat != exact_flat) / max(flat.size, 1))
    error = OutputError(name=name, relative_error=relative_error(flat, exact_flat, dtype))
    with np.errstate(all="ignore"):
        flat, exact_flat = flat.astype(np.float64), exact_flat.astype(np.float64)
        if (np.isnan(flat) | (np.isinf(flat) & np.isfinite(exact_flat))).any():
            error.relative_error, error.is_finite = math.inf, False
            return error
        first, second = flat[np.isfinite(exact_flat)], exact_flat[np.isfinite(exact_flat)]
        if _norm(second):
            error.cosine = float((first / _norm(first)) @ (second / _norm(second))) if _norm(first) else 0.0
    if "logits" in name.lower() and right[0].ndim and right[0].size:
        same_top = ours[0].astype(np.float64).argmax(-1) == right[0].argmax(-1)
        error.top_tokens = int(np.sum(same_top)), int(np.size(same_top))
    return error


@dataclass(frozen=True)
class Misfit:
    """Exact values that their dtype cannot hold."""

    dtype: str
    is_overflow: bool
    size: float
    """The largest magnitude: of the tensor if it overflows, and else of a row that underflows."""


def misfit(value: Value, headroom: float = 1) -> Misfit | None:
    """With `headroom`, also if values that many times larger or smaller would not fit."""
    if not isinstance(value, Unrounded) or not value.values.size:
        return None
    info, magnitudes = float_info(value.dtype), np.abs(np.atleast_1d(value.values))
    peaks = magnitudes.max(-1)
    if not np.isfinite(peaks).all():
        peaks = magnitudes.max(-1, where=np.isfinite(magnitudes), initial=0)
    if (largest := float(peaks.max())) * headroom > float(info.max):
        return Misfit(value.dtype, True, largest)
    is_tiny = (peaks > 0) & (peaks * _UNDERFLOW_LOSS < headroom * float(info.smallest_subnormal))
    return Misfit(value.dtype, False, float(peaks.max(where=is_tiny, initial=0))) if is_tiny.any() else None
