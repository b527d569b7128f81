"""The five operators element by element in fractions, written from the spec and sharing nothing with the oracle."""

import itertools
import math
from fractions import Fraction

import numpy as np

HALF = Fraction(1, 2)


def simplest(value):
    """By search, where the oracle uses continued fractions."""
    nearest = (Fraction(round(float(value) * denominator), denominator) for denominator in itertools.count(1))
    return next(fraction for fraction in nearest if np.float32(fraction) == value)


def arrays(case, count):
    given = [None if tensor is None else tensor.numpy() for tensor in case.inputs]
    return given + [None] * (count - len(given))


def coordinate(transform, j, length, resized, scale, start, end):
    if transform == "half_pixel":
        return (j + HALF) / scale - HALF
    if transform == "half_pixel_symmetric":
        return Fraction(length, 2) * (1 - resized / (scale * length)) + (j + HALF) / scale - HALF
    if transform == "pytorch_half_pixel":
        return (j + HALF) / scale - HALF if resized > 1 else Fraction(0)
    if transform == "align_corners":
        return Fraction(j * (length - 1), resized - 1) if resized > 1 else Fraction(0)
    if transform == "asymmetric":
        return j / scale
    if transform == "tf_half_pixel_for_nn":
        return (j + HALF) / scale
    if resized > 1:
        return start * (length - 1) + j * (end - start) * (length - 1) / (resized - 1)
    return (start + end) * (length - 1) / 2


def kernel(mode, distance, a):
    t = abs(distance)
    if mode == "linear":
        return max(1 - t, 0)
    if t <= 1:
        return (a + 2) * t**3 - (a + 3) * t**2 + 1
    return a * t**3 - 5 * a * t**2 + 8 * a * t - 4 * a if t < 2 else 0


def taps(attributes, x, length, scale):
    mode = attributes.get("mode", "nearest")
    if mode == "nearest":
        picked = {
            "round_prefer_floor": math.ceil(x - HALF),
            "round_prefer_ceil": math.floor(x + HALF),
            "floor": math.floor(x),
            "ceil": math.ceil(x),
        }[attributes.get("nearest_mode", "round_prefer_floor")]
        return [(min(max(picked, 0), length - 1), 1)]
    squeeze = min(scale, 1) if attributes.get("antialias") else 1
    a = simplest(np.float32(attributes.get("cubic_coeff_a", -0.75)))
    around = range(math.floor(x - 2 / squeeze), math.ceil(x + 2 / squeeze) + 1)
    weights = {i: kernel(mode, (i - x) * squeeze, a) for i in around}
    if attributes.get("exclude_outside"):
        weights = {i: weight for i, weight in weights.items() if 0 <= i < length}
    total = sum(weights.values())
    return [(min(max(i, 0), length - 1), Fraction(weight) / total) for i, weight in weights.items() if weight]


def resize(case):
    """An object array of Fractions."""
    attributes = dict(case.attributes)
    if case.opset == 10:
        (x, scales), roi, sizes = arrays(case, 2), None, None
        attributes["coordinate_transformation_mode"] = "asymmetric"
    else:
        x, roi, scales, sizes = arrays(case, 4)
    axes = [axis % x.ndim for axis in attributes.get("axes", range(x.ndim))]
    if sizes is None:
        factors = [simplest(scale) for scale in scales]
        lengths = [math.floor(x.shape[axis] * factor) for axis, factor in zip(axes, factors, strict=True)]
    else:
        lengths = sizes.tolist()
        factors = [Fraction(size, x.shape[axis] or 1) for axis, size in zip(axes, lengths, strict=True)]
        if (policy := attributes.get("keep_aspect_ratio_policy", "stretch")) != "stretch":
            factors = [(min if policy == "not_larger" else max)(factors)] * len(axes)
            lengths = [math.floor(factors[0] * x.shape[axis] + HALF) for axis in axes]

    transform = attributes.get("coordinate_transformation_mode", "half_pixel")
    reads = [[[(i, 1)] for i in range(length)] for length in x.shape]
    for n, (axis, scale, resized) in enumerate(zip(axes, factors, lengths, strict=True)):
        crops, length = transform == "tf_crop_and_resize", x.shape[axis]
        region = (simplest(roi[n]), simplest(roi[n + len(axes)])) if crops else (0, 1)
        if case.opset == 10:
            attributes["nearest_mode"] = "ceil" if scale < 1 else "floor"
        places = [coordinate(transform, j, length, resized, scale, *region) for j in range(resized)]
        reads[axis] = [
            None if crops and not 0 <= at <= length - 1 else taps(attributes, at, length, scale) for at in places
        ]

    exact = np.array([Fraction(value) for value in x.ravel().tolist()], object).reshape(x.shape)
    result = np.empty([len(each) for each in reads], object)
    for index in np.ndindex(result.shape):
        windows = [reads[axis][j] for axis, j in enumerate(index)]
        if None in windows:
            result[index] = Fraction(attributes.get("extrapolation_value", 0))
        else:
            result[index] = sum(
                math.prod(weight for _, weight in corner) * exact[tuple(i for i, _ in corner)]
                for corner in itertools.product(*windows)
            )
    return result


def pad(case):
    x, pads, value, axes = arrays(case, 4)
    if pads is None:
        pads, value = case.attributes["pads"], np.float32(case.attributes.get("value", 0))
    axes = range(x.ndim) if axes is None else axes
    mode = case.attributes["mode"]
    sources = [list(range(length)) for length in x.shape]
    for axis, begin, end in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        kept = sources[axis][max(-begin, 0) : x.shape[axis] - max(-end, 0)]
        sources[axis] = [walk(kept, i, mode) for i in range(-max(begin, 0), len(kept) + max(end, 0))]
    result = np.zeros([len(each) for each in sources], x.dtype)
    for index in np.ndindex(result.shape):
        source = tuple(sources[axis][j] for axis, j in enumerate(index))
        result[index] = x[source] if None not in source else 0 if value is None else value
    return result


def walk(kept, i, mode):
    last = len(kept) - 1
    while not 0 <= i <= last:
        if mode == "constant":
            return None
        if mode == "edge" or last == 0:
            i = min(max(i, 0), last)
        elif mode == "wrap":
            i += len(kept) if i < 0 else -len(kept)
        else:
            i = -i if i < 0 else 2 * last - i
    return kept[i]


def max_unpool(case):
    x, indices, shape = arrays(case, 3)
    spatial, attributes = x.ndim - 2, case.attributes
    pads = attributes.get("pads", [0] * 2 * spatial)
    if shape is None:
        shape = list(x.shape[:2])
        for n in range(spatial):
            covered = (x.shape[2 + n] - 1) * attributes["strides"][n] + attributes["kernel_shape"][n]
            shape.append(covered - pads[n] - pads[n + spatial])
    result = np.zeros(shape, x.dtype)
    for index, value in zip(indices.flat, x.flat, strict=True):
        if 0 <= index < result.size:
            result.flat[index] = value
    return result


def global_max_pool(case):
    (x,) = arrays(case, 1)
    result = np.zeros(x.shape[:2] + (1,) * (x.ndim - 2), x.dtype)
    for index in np.ndindex(x.shape[:2]):
        values = [float(value) for value in x[index].flat]
        result[index] = math.nan if any(map(math.isnan, values)) else max(values)
    return result


def reshape(case):
    x, shape = arrays(case, 2)
    if not case.attributes.get("allowzero"):
        shape = [x.shape[axis] if length == 0 else length for axis, length in enumerate(shape)]
    return x.reshape(shape)


EXACT = {"Pad": pad, "MaxUnpool": max_unpool, "GlobalMaxPool": global_max_pool, "Reshape": reshape}
