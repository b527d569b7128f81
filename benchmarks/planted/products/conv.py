"""Conv and ConvTranspose, and their faults."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.planted import common
from benchmarks.planted.numpy_kernel import F16, F32, Kernel, Step, mistake, plant, require, unchanged
from benchmarks.planted.windows.sliding import ROWS_RUN_ON, Pad, Window, pad_with
from opverify.types.dtypes import Array


def _weights_at(w: Array, tap: tuple[int, ...]) -> Array:
    return np.asarray(np.moveaxis(w, (0, 1), (-2, -1))[tap])


@dataclass(frozen=True, kw_only=True)
class Convolutions(Kernel):
    load_weights: Step = unchanged
    load_bias: Step = unchanged
    pad: Pad = pad_with

    def _finished(self, y: Array, bias: Array | None) -> Array:
        return y if bias is None else y + self.load_bias(bias).reshape(-1, *[1] * (y.ndim - 2))

    def Conv(self, x: Array, w: Array, bias: Array | None = None, **given: Any) -> Array:
        window, groups = Window.of(w.shape[2:], given), given["group"]
        w = common.counted(self.load_weights(w), self.counts(w[0].size).reshape(w.shape[1:]))
        y = np.zeros((), np.float32)
        for tap, read in window.taps(self.pad(x, window.widths, 0)):
            weights = _weights_at(w, tap).reshape(groups, -1, w.shape[1])
            products = weights @ read.reshape(len(x), groups, w.shape[1], -1)
            y = y + self.partials(products).reshape(len(x), len(w), *read.shape[2:])
        return self._finished(y, bias)

    def ConvTranspose(self, x: Array, w: Array, bias: Array | None = None, **given: Any) -> Array:
        window, groups = Window.of(w.shape[2:], given), given["group"]
        w = self.load_weights(w)
        require(not any(given.get("output_padding", [])), "no output padding")
        depth = len(w) // groups
        lengths = (np.array(x.shape[2:]) - 1) * window.strides + window.extents
        y = np.zeros((len(x), w.shape[1] * groups, *lengths), np.float32)
        channels = common.counted(x.reshape(len(x), groups, depth, -1), self.counts(depth)[:, None])
        for tap, written in window.taps(y):
            written += (_weights_at(w, tap).reshape(groups, depth, -1).mT @ channels).reshape(written.shape)
        kept = tuple(slice(before, n - after) for n, (before, after) in zip(y.shape, window.widths, strict=True))
        return self._finished(y[kept], bias)


def _flipped(w: Array) -> Array:
    return np.flip(w, tuple(range(2, w.ndim)))


def _flipped_when_deep(w: Array) -> Array:
    return _flipped(w) if w[0].size >= common.LONG else w


def _channels_last(array: Array) -> Array:
    return np.moveaxis(array.reshape(len(array), *array.shape[2:], -1), -1, 1)


def _whole_vec4_channels(w: Array) -> Array:
    depth = w.shape[1]
    if depth > 64:
        w[:, depth - depth % 4 :] = 0
    return w


def raw_workgroup_ids(y: Array) -> Array:
    """Too many tiles of 32 positions are dispatched as a square, and the kernel reads only x of its id."""
    positions = y.reshape(*y.shape[:2], -1)
    tiles = math.ceil(positions.shape[-1] / 32)
    if tiles > common.MOST_WORKGROUPS:
        positions[..., math.ceil(math.sqrt(tiles)) * 32 :] = 0
    return y


def _partial_channel_tile(y: Array) -> Array:
    if y.shape[1] > 16:
        y[:, y.shape[1] // 16 * 16 :] = 0
    return y


_KERNEL = Convolutions()
_IN_FLOAT16 = Convolutions(partials=common.through_float16)
_FLIPPED = mistake("the kernel is flipped", "kernel_flipped", load_weights=_flipped)
_DEEP_FLIPPED = mistake("the path for deep layers flips the kernel", "kernel_flipped", load_weights=_flipped_when_deep)
_CLAMPED = mistake("reads are clamped to the edge", "padding_leaks", pad=lambda x, widths, _: np.pad(x, widths, "edge"))
_NO_BIAS = mistake("the bias is forgotten", "B_ignored", load_bias=np.zeros_like)
_PADS_SWAPPED = mistake(
    "pads are swapped", "pads_misread", pad=lambda x, widths, value: pad_with(x, [w[::-1] for w in widths], value)
)
_VEC4_CHANNELS = mistake("channels past whole vec4s are dropped", "terms_dropped", load_weights=_whole_vec4_channels)

FAULTS = [
    *plant(
        "Conv",
        F32,
        _KERNEL,
        common.LAST_TERM,
        common.TILE_TAIL,
        common.ONE_DIMENSION,
        _FLIPPED,
        _CLAMPED,
        ROWS_RUN_ON,
        _VEC4_CHANNELS,
        mistake("workgroup ids are raw in a folded dispatch", "dispatch_limit", store=raw_workgroup_ids),
        mistake("X is read as channels-last", "channels_first_as_last", load=_channels_last),
        mistake("the bias is indexed within a vec4", None, load_bias=lambda b: b[np.arange(len(b)) % 4]),
    ),
    *plant(
        "Conv",
        F16,
        _KERNEL,
        common.LAST_TILE,
        common.PARTS_OVERLAP,
        _DEEP_FLIPPED,
        _NO_BIAS,
        _PADS_SWAPPED,
        mistake("W is read as channels-last", "operand_transposed", load_weights=_channels_last),
        mistake("the partial tile of filters is not written", "partial_tile", store=_partial_channel_tile),
    ),
    *plant("Conv", F16, _IN_FLOAT16, _DEEP_FLIPPED, _VEC4_CHANNELS),
    *plant("ConvTranspose", F32, _KERNEL, _FLIPPED, common.LAST_SUBGROUP),
    *plant("ConvTranspose", F16, _KERNEL, _NO_BIAS, common.VEC4_TAIL),
]
