"""Quantised matrix products and convolutions: sums in integers, and scales in float32."""

import math

import numpy as np

from benchmarks.plain.call import Call, Implementation
from benchmarks.plain.windows import SlidingWindow
from opverify.types.dtypes import Array


def _centred(levels: Array, zero: Array | None) -> Array:
    return levels.astype(np.int32) - (0 if zero is None else zero.astype(np.int32))


def _by_row(parameter: Array | None) -> Array | None:
    is_list = parameter is not None and parameter.ndim == 1 and parameter.size != 1
    return parameter[:, None] if parameter is not None and is_list else parameter


def _levels(sums: Array, multiplier: Array, zero: Array) -> Array:
    limits = np.iinfo(zero.dtype)
    levels = np.rint(sums.astype(np.float32) * multiplier) + zero.reshape(())
    return np.asarray(np.clip(levels, limits.min, limits.max), zero.dtype)


def _matmul_integer(call: Call) -> Array:
    return np.asarray(_centred(call.x, _by_row(call.optional(2))) @ _centred(call.inputs[1], call.optional(3)))


def _qlinear_matmul(call: Call) -> Array:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = call.inputs
    if a.ndim == 1 or b.ndim == 1:
        raise NotImplementedError("only matrices")
    sums = _centred(a, _by_row(a_zero)) @ _centred(b, b_zero)
    return _levels(sums, _by_row(a_scale) * b_scale / y_scale, y_zero)


def _conv_sums(call: Call, x_zero: Array | None, w: Array, w_zero: Array | None) -> Array:
    groups, terms = call.attributes["group"], math.prod(w.shape[1:])
    window = SlidingWindow(call, w.shape[2:])
    columns = np.moveaxis(window.gather(_centred(call.x, x_zero)), -1, 2)
    weights = _centred(w.reshape(len(w), terms), _by_row(w_zero)).reshape(groups, -1, terms)
    sums = weights @ columns.reshape(len(call.x), groups, terms, math.prod(window.counts))
    return np.asarray(sums.reshape(len(call.x), len(w), *window.counts))


def _qlinear_conv(call: Call) -> Array:
    _, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = call.inputs
    if is_last := call.attributes.get("channels_last"):
        call.x = np.moveaxis(call.x, -1, 1)
    sums = np.moveaxis(_conv_sums(call, x_zero, w, w_zero), 1, -1) + sum(bias)
    y = _levels(sums, x_scale * w_scale / y_scale, y_zero)
    return y if is_last else np.moveaxis(y, -1, 1)


IMPLEMENTATIONS: dict[str, Implementation] = {
    "MatMulInteger": _matmul_integer,
    "QLinearMatMul": _qlinear_matmul,
    "ConvInteger": lambda call: _conv_sums(call, call.optional(2), call.inputs[1], call.optional(3)),
    "QLinearConv": _qlinear_conv,
    "com.microsoft.QLinearConv": _qlinear_conv,
}
ANY_DTYPE = list(IMPLEMENTATIONS)
