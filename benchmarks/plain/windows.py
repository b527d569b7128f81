"""Convolutions and pools."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array, Shape

_MOST_GATHERED = 1 << 27


class _Window:
    """Each attribute has one entry for each spatial axis."""

    def __init__(self, call: Call, kernel: Shape) -> None:
        self.kernel, self.lengths, ones = kernel, np.array(call.x.shape[2:]), [1] * len(kernel)
        self.strides = np.array(call.attributes.get("strides", ones))
        self.dilations = np.array(call.attributes.get("dilations", ones))
        self.spans = (np.array(kernel) - 1) * self.dilations + 1
        self.auto_pad = call.attributes["auto_pad"]
        self.is_same = self.auto_pad.startswith("SAME")
        self.befores, self.afters = np.reshape(call.attributes.get("pads", [0, 0] * len(kernel)), (2, -1))

    def split_padding(self, total: Array) -> None:
        self.befores = total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2
        self.afters = total - self.befores


class _Sliding(_Window):
    def __init__(self, call: Call, kernel: Shape) -> None:
        super().__init__(call, kernel)
        if self.is_same:
            counts = -(-self.lengths // self.strides)
            self.split_padding(np.maximum((counts - 1) * self.strides + self.spans - self.lengths, 0))
        room = self.befores + self.lengths + self.afters - self.spans
        self.counts = room // self.strides + 1
        if call.attributes.get("ceil_mode") and self.auto_pad == "NOTSET":
            self.counts = -(-room // self.strides) + 1
            # A window that would start in the padding at the end is left out.
            self.counts -= (self.counts - 1) * self.strides >= self.befores + self.lengths
        self._overhang = np.maximum((self.counts - 1) * self.strides - room, 0)

    def gather(self, x: Array, padding: float = 0, overhang: float = 0) -> Array:
        """Batch, channel, the output's spatial axes, and one axis of taps. `overhang` lies past the padding."""
        shape = (*x.shape[:2], *self.counts, math.prod(self.kernel))
        if math.prod(shape) > _MOST_GATHERED:
            raise NotImplementedError("too many taps to gather")
        x = np.pad(x, [(0, 0), (0, 0), *zip(self.befores, self.afters, strict=True)], constant_values=padding)
        x = np.pad(x, [(0, 0), (0, 0), *((0, each) for each in self._overhang)], constant_values=overhang)
        windows = sliding_window_view(x, tuple(self.spans), tuple(range(2, x.ndim)))
        starts = [slice(0, count * stride, stride) for count, stride in zip(self.counts, self.strides, strict=True)]
        taps = [slice(None, None, dilation) for dilation in self.dilations]
        return np.asarray(windows[:, :, *starts, *taps].reshape(shape))


def _with_bias(call: Call, y: Array) -> Array:
    bias = call.optional(2)
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


def _conv(call: Call) -> Array:
    x, w, groups = call.x, call.inputs[1], call.attributes["group"]
    window, terms = _Sliding(call, w.shape[2:]), math.prod(w.shape[1:])
    columns = np.moveaxis(window.gather(x), -1, 2).reshape(len(x), groups, terms, math.prod(window.counts))
    y = call.order.matmul(w.reshape(groups, -1, terms), columns)
    return _with_bias(call, y.reshape(len(x), len(w), *window.counts))


def _conv_transpose(call: Call) -> Array:
    x, w, groups = call.x, call.inputs[1], call.attributes["group"]
    window, filters, channels = _Window(call, w.shape[2:]), w.shape[1] * groups, len(w) // groups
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


def _pool_window(call: Call) -> _Sliding:
    return _Sliding(call, tuple(call.attributes["kernel_shape"]))


def _average_pool(call: Call) -> Array:
    window = _pool_window(call)
    ones = np.ones((1, 1, *window.lengths), call.x.dtype)
    counts = window.gather(ones, padding=call.attributes["count_include_pad"]).sum(-1)
    return np.asarray(call.order.total(window.gather(call.x))[..., 0] / counts)


def _lp_pool(call: Call) -> Array:
    powers = _pool_window(call).gather(np.abs(call.x) ** call.number("p"))
    return np.asarray(call.order.total(powers)[..., 0] ** (1 / call.number("p")))


IMPLEMENTATIONS: dict[str, Implementation] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "AveragePool": _average_pool,
    "LpPool": _lp_pool,
    "MaxPool": lambda call: _pool_window(call).gather(call.x, -np.inf, -np.inf).max(-1),
}
