"""Matrix products and convolutions."""

import math

import numpy as np

from benchmarks.plain.call import Call, Implementation
from benchmarks.plain.windows import SlidingWindow, Window
from opverify.types.dtypes import Array


def _product(call: Call, a: Array, b: Array) -> Array:
    """A vector counts as one row on the left and as one column on the right."""
    y = call.order.matmul(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    if a.ndim == 1:
        y = y.squeeze(-2)
    return y.squeeze(-1) if b.ndim == 1 else y


def _gemm(call: Call) -> Array:
    a, b, c = call.x, call.inputs[1], call.optional(2)
    if call.attributes["transA"] and a.ndim > 1:
        a = a.swapaxes(-1, -2)
    if call.attributes["transB"]:
        b = b.T
    y = call.number("alpha") * _product(call, a, b)
    return np.asarray(y if c is None or call.number("beta") == 0 else y + call.number("beta") * c)


def _einsum(call: Call) -> Array:
    return np.asarray(np.einsum(call.attributes["equation"], *call.inputs, optimize=call.order.kind == "library"))


def _with_bias(call: Call, y: Array, position: int = 2) -> Array:
    bias = call.optional(position)
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


def _conv(call: Call) -> Array:
    x, w, groups = call.x, call.inputs[1], call.attributes["group"]
    window, terms = SlidingWindow(call, w.shape[2:]), math.prod(w.shape[1:])
    columns = np.moveaxis(window.gather(x), -1, 2).reshape(len(x), groups, terms, math.prod(window.counts))
    y = call.order.matmul(w.reshape(groups, -1, terms), columns)
    return _with_bias(call, y.reshape(len(x), len(w), *window.counts))


def _conv_transpose(call: Call) -> Array:
    x, w, groups = call.x, call.inputs[1], call.attributes["group"]
    window = Window(call, w.shape[2:])
    filters, channels = w.shape[1] * groups, len(w) // groups
    full = (window.lengths - 1) * window.strides + window.spans + call.attributes.get("output_padding", 0)
    if "output_shape" in call.attributes:
        window.split_padding(full - call.attributes["output_shape"])
    elif window.is_same:
        window.split_padding(full - window.lengths * window.strides)
    if (window.befores + window.afters < 0).any():
        raise NotImplementedError("the spec does not say what negative padding means")
    y = np.zeros((len(x), filters, *full), x.dtype)
    columns = x.reshape(len(x), groups, channels, math.prod(window.lengths))
    for tap in np.ndindex(window.kernel):
        weights = w[:, :, *tap].reshape(groups, channels, -1).swapaxes(1, 2)
        starts = np.array(tap) * window.dilations
        places = map(slice, starts, starts + window.lengths * window.strides, window.strides)
        y[:, :, *places] += call.order.matmul(weights, columns).reshape(len(x), filters, *window.lengths)
    return _with_bias(call, y[:, :, *map(slice, window.befores, full - window.afters)])


def _deform_conv(call: Call) -> Array:
    x, w, offsets = call.inputs[:3]
    if not x.size:
        raise NotImplementedError("only inputs that are not empty")
    rank, counts, per_group = x.ndim - 2, offsets.shape[2:], x.shape[1] // call.attributes["offset_group"]
    strides, dilations = (call.attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    befores, taps = call.attributes.get("pads", [0] * rank), list(np.ndindex(w.shape[2:]))
    offsets = offsets.reshape(len(x), -1, len(taps), rank, *counts).repeat(per_group, 1)
    planes = [each.reshape(*each.shape, *[1] * rank) for each in np.ogrid[: len(x), : x.shape[1]]]
    bordered, columns = np.pad(x, [(0, 0)] * 2 + [(1, 1)] * rank), np.zeros(offsets[:, :, :, 0].shape, x.dtype)
    for number, tap in enumerate(taps):
        origins = [grid * strides[n] + tap[n] * dilations[n] - befores[n] for n, grid in enumerate(np.indices(counts))]
        places = [origin.astype(x.dtype) + offsets[:, :, number, n] for n, origin in enumerate(origins)]
        for corner in np.ndindex((2,) * rank):
            at = [np.floor(place) + side for place, side in zip(places, corner, strict=True)]
            weight = math.prod(1 - np.abs(place - each) for place, each in zip(places, at, strict=True))
            inside = [np.clip(each, -1, length).astype(int) + 1 for each, length in zip(at, x.shape[2:], strict=True)]
            columns[:, :, number] += weight * bordered[*planes, *inside]
    if (mask := call.optional(4)) is not None:
        columns *= mask.reshape(len(x), -1, len(taps), *counts).repeat(per_group, 1)
    groups, terms = call.attributes["group"], math.prod(w.shape[1:])
    y = call.order.matmul(w.reshape(groups, -1, terms), columns.reshape(len(x), groups, terms, -1))
    return _with_bias(call, y.reshape(len(x), len(w), *counts), position=3)


def _fused_matmul(call: Call) -> Array:
    operands = []
    for name, x in zip("AB", call.inputs, strict=True):
        stacked = np.moveaxis(x, 0, -2) if call.attributes.get(f"transBatch{name}") else x
        operands.append(stacked.swapaxes(-1, -2) if call.attributes[f"trans{name}"] and x.ndim > 1 else stacked)
    return np.asarray(call.number("alpha") * _product(call, *operands))


def _gemm_fast_gelu(call: Call) -> Array:
    x, bias = _product(call, *call.inputs[:2]), call.optional(2)
    x = x if bias is None else x + bias
    return np.asarray(0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))


IMPLEMENTATIONS: dict[str, Implementation] = {
    "MatMul": lambda call: _product(call, *call.inputs),
    "Gemm": _gemm,
    "Einsum": _einsum,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "DeformConv": _deform_conv,
    "com.microsoft.FusedMatMul": _fused_matmul,
    "com.microsoft.TransposeMatMul": _fused_matmul,
    "com.microsoft.GemmFastGelu": _gemm_fast_gelu,
}
