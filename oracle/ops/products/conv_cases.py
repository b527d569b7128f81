"""Draws Conv and ConvTranspose cases."""

import math
from typing import Any

import numpy as np

from opverify.oracle.generation.generator import LARGE_ELEMENTS, CaseGenerator
from opverify.oracle.ops.windows.window_cases import draw_window
from opverify.types.case import Case
from opverify.types.dtypes import Shape
from opverify.types.tensor import Tensor

_WIDTHS = {"small": [1, 2, 3, 4, 5], "medium": [3, 8, 17, 64, 67]}
_RANKS = {"large": [3, 4, 4, 4, 4], "model": [3, 4, 4, 4, 4, 5]}
_USUAL_RANKS = [3, 4, 4, 4, 4, 5, 5, 6]
# The lowest and highest number of channels or filters at model size.
_MODEL_CHANNELS = (128, 1280)
_FEW_FILTERS = (2, 32)
_WIDE_LAYER = (128, 320)
# The more channels and filters, the fewer positions: a plain kernel on a software device is slow.
_PRODUCTS_PER_TAP = 1 << 17
_MOST_POSITIONS = 300
# As in audio. A kernel that computes positions in float16 goes wrong beyond 2,048.
_LONG_AXES = (2100, 4200)
# The first large case of a hunt already has more than 65,535 groups of 256 outputs.
_LARGE_OUTPUTS = sorted(LARGE_ELEMENTS, reverse=True)
# More than 65,535 tiles of 32 positions.
_ROW_TILE_POSITIONS = 65536 * 32
# The most that a window can take off an axis of a large case.
_WINDOW_REACH = 6


def draw_conv_shapes(generator: CaseGenerator) -> tuple[Shape, Shape, dict[str, Any]]:
    """The shapes of X and W, and the attributes."""
    x, filters, window = _draw_common(generator, fits=True)
    return x, (filters, x[1] // window["group"], *window["kernel_shape"]), _with_optional_kernel(generator, window)


def draw_conv(generator: CaseGenerator) -> Case:
    generator.opset()
    dtype, (x, w, attributes) = generator.dtype(), draw_conv_shapes(generator)
    factors = [generator.tensor(dtype, x), generator.tensor(dtype, w, terms=math.prod(w[1:]))]
    return generator.case([*factors, _draw_bias(generator, dtype, w[0])], **attributes)


def draw_conv_transpose(generator: CaseGenerator) -> Case:
    generator.opset()
    dtype, (shape, filters, window) = generator.dtype(), _draw_common(generator, fits=False)
    x = generator.tensor(dtype, shape)
    kernel, ones = np.array(window["kernel_shape"]), [1] * (len(x.shape) - 2)
    strides, dilations = np.array(window["strides"] or ones), np.array(window["dilations"] or ones)
    full = (np.array(x.shape[2:]) - 1) * strides + (kernel - 1) * dilations + 1
    if window["pads"] and (np.reshape(window["pads"], (2, -1)).sum(0) >= full).any():
        window["pads"] = None
    if generator.flag("output_padding", one_in=3):
        window["output_padding"] = [generator.integer(0, stride - 1) for stride in strides.tolist()]
    if window["auto_pad"] != "VALID" and generator.flag("output_shape", one_in=5):
        window |= {"output_shape": [max(n - generator.integer(0, 3), 1) for n in full.tolist()], "pads": None}
    terms = x.shape[1] // window["group"] * math.prod(window["kernel_shape"])
    w = generator.tensor(dtype, [x.shape[1], filters // window["group"], *window["kernel_shape"]], terms=terms)
    attributes = _with_optional_kernel(generator, window)
    return generator.case([x, w, _draw_bias(generator, dtype, filters)], **attributes)


def _draw_common(generator: CaseGenerator, fits: bool) -> tuple[Shape, int, dict[str, Any]]:
    """X's shape, the number of filters, and the window's attributes."""
    rank = generator.pick(_RANKS.get(generator.size, _USUAL_RANKS), "rank")
    layout = generator.pick(["dense", "dense", "depthwise", "grouped"], "layout")
    is_long = generator.size == "medium" and generator.flag(one_in=3)
    groups, channels, filters = _draw_widths(generator, layout, "small" if is_long else generator.size)
    if generator.size == "small":
        batch, *lengths = generator.shape(rank - 1, filled=range(1, rank))
        batch = min(batch, 3)
    elif is_long:
        batch, lengths = 1, _draw_long_lengths(generator, rank - 2)
    else:
        batch = 1 if generator.size == "large" else generator.pick([1, 2])
        lengths = _draw_lengths(generator, rank - 2, groups, channels, filters)
    window = draw_window(generator, tuple(lengths), fits) | {"group": groups}
    if generator.size == "large":
        # Strides would leave too few outputs, or with a transposed convolution too many.
        window["strides"] = None
    return (batch, channels * groups, *lengths), filters * groups, window


def _draw_widths(generator: CaseGenerator, layout: str, size: str) -> tuple[int, int, int]:
    """The groups, and the channels and filters in each."""
    if layout == "depthwise":
        groups = generator.model_length(*_MODEL_CHANNELS) if size == "model" else generator.pick([2, 3])
        return generator.length(groups), 1, generator.pick([1, 1, 2])
    groups = 1 if layout == "dense" else generator.pick([2, 3])
    if size == "model":
        ranges = generator.in_turn([(_MODEL_CHANNELS, _FEW_FILTERS)] * 2 + [(_WIDE_LAYER, _WIDE_LAYER)])
        channels, filters = (max(generator.model_length(*each) // groups, 1) for each in ranges)
    elif size == "large":
        # No more channels than filters, which keeps the input within one binding.
        channels, filters = generator.pick([1, 2]), generator.pick([2, 3, 4])
    else:
        channels, filters = generator.pick(_WIDTHS[size]), generator.pick(_WIDTHS[size])
    return groups, generator.length(channels), generator.length(filters)


def _draw_long_lengths(generator: CaseGenerator, rank: int) -> list[int]:
    lengths = [generator.integer(1, 2) for _ in range(rank)]
    lengths[generator.integer(0, rank - 1)] = generator.pick(_LONG_AXES) + generator.integer(0, 70)
    return [generator.length(each) for each in lengths]


def _draw_lengths(generator: CaseGenerator, rank: int, groups: int, channels: int, filters: int) -> list[int]:
    if generator.size == "large":
        generator.prefers_noise = True
        positions = max(generator.in_turn(_LARGE_OUTPUTS) / (groups * filters), _ROW_TILE_POSITIONS)
        margin = _WINDOW_REACH + 1
    else:
        positions = min(max(_PRODUCTS_PER_TAP / (groups * channels * filters), 4), _MOST_POSITIONS)
        margin = 0
    return [generator.length(round(positions ** (1 / rank)) + margin + generator.integer(0, 3)) for _ in range(rank)]


def _with_optional_kernel(generator: CaseGenerator, window: dict[str, Any]) -> dict[str, Any]:
    return window | {"kernel_shape": None} if generator.flag("kernel_shape_left_out") else window


def _draw_bias(generator: CaseGenerator, dtype: str, filters: int) -> Tensor | None:
    return generator.tensor(dtype, [filters]) if generator.flag("bias") else None
