"""Resize as someone would honestly write it in float32 numpy."""

from typing import Any

import numpy as np

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array

_F32 = np.float32


def _coordinates(transform: str, length: int, resized: int, scale: np.float32) -> Array:
    j = np.arange(resized, dtype=_F32)
    if transform == "half_pixel" or (transform == "pytorch_half_pixel" and resized > 1):
        return np.asarray((j + _F32(0.5)) / scale - _F32(0.5))
    if transform == "half_pixel_symmetric":
        offset = _F32(length) / 2 * (1 - _F32(resized) / (scale * _F32(length)))
        return np.asarray(offset + (j + _F32(0.5)) / scale - _F32(0.5))
    if transform == "align_corners":
        return np.asarray(j * (_F32(length - 1) / _F32(max(resized - 1, 1))))
    if transform in ("asymmetric", "pytorch_half_pixel"):
        return np.asarray(j / scale)
    raise NotImplementedError(transform)


def _cubic(t: Array, a: np.float32) -> Array:
    """The weight of a tap at distance `t`."""
    near = ((a + 2) * t - (a + 3)) * t * t + 1
    far = (((t - 5) * t + 8) * t - 4) * a
    return np.asarray(np.select([t <= 1, t < 2], [near, far], _F32(0)))


def _filter(places: Array, length: int, scale: np.float32, attributes: dict[str, Any]) -> tuple[Array, Array]:
    """For each output along one axis, the inputs that it reads and their weights."""
    is_linear = attributes["mode"] == "linear"
    squeeze = min(scale, _F32(1)) if attributes.get("antialias") else _F32(1)
    reach = int(np.ceil((1 if is_linear else 2) / squeeze))
    taps = np.floor(places).astype(int)[:, None] + np.arange(1 - reach, reach + 1)
    distance = np.abs(taps.astype(_F32) - places[:, None]) * squeeze
    weights = np.maximum(1 - distance, 0) if is_linear else _cubic(distance, _F32(attributes["cubic_coeff_a"]))
    if attributes["exclude_outside"]:
        weights = weights * ((taps >= 0) & (taps < length))
    return np.clip(taps, 0, length - 1), weights / weights.sum(1, keepdims=True)


def _weighted_sums(x: Array, axis: int, taps: Array, weights: Array) -> Array:
    lines, total = np.moveaxis(x, axis, -1), _F32(0)
    for tap, weight in zip(taps.T, weights.T, strict=True):
        total = total + weight * lines[..., tap]
    return np.moveaxis(np.asarray(total), -1, axis)


def resize(x: Array, roi: Any = None, scales: Any = None, sizes: Any = None, *, opset: int, **attributes: Any) -> Array:
    """For `--with python:benchmarks.plain:resize`."""
    if opset < 13 or attributes["mode"] == "nearest" or x.dtype not in (np.float32, np.float16) or "axes" in attributes:
        raise NotImplementedError("only linear and cubic, on floats, over all axes")
    y = x.astype(_F32)
    with np.errstate(all="ignore"):
        for axis, length in enumerate(x.shape):
            resized = int(_F32(length) * scales[axis]) if sizes is None else int(sizes[axis])
            scale = scales[axis] if sizes is None else _F32(resized) / _F32(max(length, 1))
            places = _coordinates(attributes["coordinate_transformation_mode"], length, resized, scale or _F32(1))
            if scale == 1 or not resized:
                y = y.take(range(resized), axis)
            else:
                y = _weighted_sums(y, axis, *_filter(places, length, scale, attributes))
        return y.astype(x.dtype)


def _resize(call: Call) -> Array:
    return resize(np.asarray(call.given[0]), *call.given[1:], opset=call.opset, **call.attributes)


IMPLEMENTATIONS: dict[str, Implementation] = {"Resize": _resize}
ANY_DTYPE = list(IMPLEMENTATIONS)
