"""Resize as someone would honestly write it in float32 numpy."""

from typing import Any

import numpy as np

from opverify.types.dtypes import Array

F = np.float32


def _coordinates(transform: str, length: int, resized: int, scale: np.float32) -> Array:
    j = np.arange(resized, dtype=F)
    if transform == "half_pixel" or (transform == "pytorch_half_pixel" and resized > 1):
        return np.asarray((j + F(0.5)) / scale - F(0.5))
    if transform == "half_pixel_symmetric":
        offset = F(length) / 2 * (1 - F(resized) / (scale * F(length)))
        return np.asarray(offset + (j + F(0.5)) / scale - F(0.5))
    if transform == "align_corners":
        return np.asarray(j * (F(length - 1) / F(max(resized - 1, 1))))
    if transform in ("asymmetric", "pytorch_half_pixel"):
        return np.asarray(j / scale)
    raise NotImplementedError(transform)


def resize(x: Array, roi: Any = None, scales: Any = None, sizes: Any = None, *, opset: int, **attributes: Any) -> Array:
    """For `--with python:benchmarks.plain:resize`."""
    mode, a = attributes["mode"], F(attributes.get("cubic_coeff_a", 0))
    if opset < 13 or mode == "nearest" or x.dtype not in (np.float32, np.float16) or "axes" in attributes:
        raise NotImplementedError("only linear and cubic, on floats, over all axes")
    y = x.astype(F)
    for axis, length in enumerate(x.shape):
        resized = int(F(length) * scales[axis]) if sizes is None else int(sizes[axis])
        scale = scales[axis] if sizes is None else F(resized) / F(max(length, 1))
        places = _coordinates(attributes["coordinate_transformation_mode"], length, resized, scale or F(1))
        if scale == 1 or not resized:
            y = y.take(range(resized), axis)
            continue
        squeeze = min(scale, F(1)) if attributes.get("antialias") else F(1)
        reach = int(np.ceil((1 if mode == "linear" else 2) / squeeze))
        taps = np.floor(places).astype(int)[:, None] + np.arange(1 - reach, reach + 1)
        t = np.abs(taps.astype(F) - places[:, None]) * squeeze
        cubic = np.where(t <= 1, ((a + 2) * t - (a + 3)) * t * t + 1, (((t - 5) * t + 8) * t - 4) * a * (t < 2))
        weights = np.maximum(1 - t, 0) if mode == "linear" else cubic
        if attributes["exclude_outside"]:
            weights = weights * ((taps >= 0) & (taps < length))
        weights = weights / weights.sum(1, keepdims=True)
        lines, total = np.moveaxis(y, axis, -1), F(0)
        with np.errstate(all="ignore"):
            for k in range(2 * reach):
                total = total + weights[:, k] * lines[..., np.clip(taps[:, k], 0, length - 1)]
        y = np.moveaxis(np.asarray(total), -1, axis)
    with np.errstate(all="ignore"):
        return y.astype(x.dtype)
