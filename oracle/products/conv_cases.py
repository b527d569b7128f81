"""Draws Conv and ConvTranspose cases."""

import math
from typing import Any

import numpy as np

from opverify.case import Case
from opverify.tensor import Tensor
from oracle.dice import LARGE_ELEMENTS, Dice
from oracle.windows import draw_window

_WIDTHS = {"small": [1, 2, 3, 4, 5], "medium": [3, 8, 17, 64, 67]}
_MODEL_CHANNELS, _FEW_FILTERS, _WIDE_LAYER = (128, 1280), (2, 32), (128, 320)
# The more channels and filters, the fewer positions: a plain kernel on a software device is slow.
_PRODUCTS_PER_TAP = 1 << 17
_MOST_POSITIONS = 300
# The first large case of a hunt already has more than 65,535 groups of 256 outputs.
_LARGE_OUTPUTS = sorted(LARGE_ELEMENTS, reverse=True)
_ROW_TILE_POSITIONS = 65536 * 32
# The most that a window can take off an axis of a large case.
_WINDOW_REACH = 6


def draw_conv(dice: Dice) -> Case:
    dtype, x, filters, window = _draw_common(dice, fits=True)
    one_filter = [x.shape[1] // window["group"], *window["kernel_shape"]]
    w = dice.tensor(dtype, [filters, *one_filter], terms=math.prod(one_filter))
    return _finish(dice, x, w, filters, window)


def draw_conv_transpose(dice: Dice) -> Case:
    dtype, x, filters, window = _draw_common(dice, fits=False)
    kernel, ones = np.array(window["kernel_shape"]), [1] * (len(x.shape) - 2)
    strides, dilations = np.array(window["strides"] or ones), np.array(window["dilations"] or ones)
    full = (np.array(x.shape[2:]) - 1) * strides + (kernel - 1) * dilations + 1
    if window["pads"] and (np.reshape(window["pads"], (2, -1)).sum(0) >= full).any():
        window["pads"] = None
    if dice.flag("output_padding", one_in=3):
        window["output_padding"] = [dice.integer(0, stride - 1) for stride in strides.tolist()]
    if window["auto_pad"] != "VALID" and dice.flag("output_shape", one_in=5):
        window |= {"output_shape": [max(n - dice.integer(0, 3), 1) for n in full.tolist()], "pads": None}
    terms = x.shape[1] // window["group"] * math.prod(window["kernel_shape"])
    w = dice.tensor(dtype, [x.shape[1], filters // window["group"], *window["kernel_shape"]], terms=terms)
    return _finish(dice, x, w, filters, window)


def _draw_common(dice: Dice, fits: bool) -> tuple[str, Tensor, int, dict[str, Any]]:
    dice.opset()
    dtype, rank = (
        dice.dtype(),
        dice.pick([3, 4, 4, 4, 4, 5, 5, 6][: {"large": 5, "model": 6}.get(dice.size, 8)], "rank"),
    )
    groups, channels, filters = _draw_widths(dice, dice.pick(["dense", "dense", "depthwise", "grouped"], "layout"))
    if dice.size == "small":
        batch, *lengths = dice.shape(rank - 1, filled=range(1, rank))
        batch = min(batch, 3)
    else:
        batch = 1 if dice.size == "large" else dice.pick([1, 2])
        lengths = _draw_lengths(dice, rank - 2, groups, channels, filters)
    window = draw_window(dice, tuple(lengths), fits) | {"group": groups}
    if dice.size == "large":
        # Strides would leave too few outputs, or with a transposed convolution too many.
        window["strides"] = None
    return dtype, dice.tensor(dtype, [batch, channels * groups, *lengths]), filters * groups, window


def _draw_widths(dice: Dice, layout: str) -> tuple[int, int, int]:
    """The groups, and the channels and filters in each."""
    if layout == "depthwise":
        groups = dice.model_length(*_MODEL_CHANNELS) if dice.size == "model" else dice.pick([2, 3])
        return dice.length(groups), 1, dice.pick([1, 1, 2])
    groups = 1 if layout == "dense" else dice.pick([2, 3])
    if dice.size == "model":
        ranges = dice.in_turn([(_MODEL_CHANNELS, _FEW_FILTERS)] * 2 + [(_WIDE_LAYER, _WIDE_LAYER)])
        channels, filters = (max(dice.model_length(*each) // groups, 1) for each in ranges)
    elif dice.size == "large":
        # No more channels than filters, which keeps the input within one binding.
        channels, filters = dice.pick([1, 2]), dice.pick([2, 3, 4])
    else:
        channels, filters = dice.pick(_WIDTHS[dice.size]), dice.pick(_WIDTHS[dice.size])
    return groups, dice.length(channels), dice.length(filters)


def _draw_lengths(dice: Dice, rank: int, groups: int, channels: int, filters: int) -> list[int]:
    positions, margin = min(max(_PRODUCTS_PER_TAP / (groups * channels * filters), 4), _MOST_POSITIONS), 0
    if dice.size == "large":
        dice.prefers_noise = True
        outputs = dice.in_turn(_LARGE_OUTPUTS)
        positions, margin = max(outputs / (groups * filters), _ROW_TILE_POSITIONS), _WINDOW_REACH + 1
    return [dice.length(round(positions ** (1 / rank)) + margin + dice.integer(0, 3)) for _ in range(rank)]


def _finish(dice: Dice, x: Tensor, w: Tensor, filters: int, attributes: dict[str, Any]) -> Case:
    if dice.flag("kernel_shape_left_out"):
        attributes["kernel_shape"] = None
    return dice.case([x, w, dice.tensor(x.dtype, [filters]) if dice.flag("bias") else None], **attributes)
