"""Pools, and the sliding window that convolutions share with them."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array, Shape

_MOST_GATHERED = 1 << 27


class Window:
    """Each attribute has one entry for each spatial axis."""

    def __init__(self, call: Call, kernel: Shape) -> None:
        ones = [1] * len(kernel)
        self.kernel = kernel
        self.lengths = np.array(call.x.shape[2:])
        self.strides = np.array(call.attributes.get("strides", ones))
        self.dilations = np.array(call.attributes.get("dilations", ones))
        self.spans = (np.array(kernel) - 1) * self.dilations + 1
        self.auto_pad = call.attributes["auto_pad"]
        self.is_same = self.auto_pad.startswith("SAME")
        self.befores, self.afters = np.reshape(call.attributes.get("pads", [0, 0] * len(kernel)), (2, -1))

    def split_padding(self, total: Array) -> None:
        self.befores = total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2
        self.afters = total - self.befores


class SlidingWindow(Window):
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
            starts_in_padding = (self.counts - 1) * self.strides >= self.befores + self.lengths
            self.counts[starts_in_padding] -= 1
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


def _pool_window(call: Call) -> SlidingWindow:
    return SlidingWindow(call, tuple(call.attributes["kernel_shape"]))


def _average_pool(call: Call) -> Array:
    window = _pool_window(call)
    ones = np.ones((1, 1, *window.lengths), call.x.dtype)
    counts = window.gather(ones, padding=call.attributes["count_include_pad"]).sum(-1)
    return np.asarray(call.order.total(window.gather(call.x))[..., 0] / counts)


def _lp_pool(call: Call) -> Array:
    powers = _pool_window(call).gather(np.abs(call.x) ** call.number("p"))
    return np.asarray(call.order.total(powers)[..., 0] ** (1 / call.number("p")))


IMPLEMENTATIONS: dict[str, Implementation] = {
    "AveragePool": _average_pool,
    "LpPool": _lp_pool,
    "MaxPool": lambda call: _pool_window(call).gather(call.x, -np.inf, -np.inf).max(-1),
}
