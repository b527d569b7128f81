"""Draws Conv and ConvTranspose cases."""

from typing import Any

import numpy as np

from opverify.case import Case
from opverify.tensor import Tensor
from oracle.dice import Dice
from oracle.windows import draw_window


def draw_conv(dice: Dice) -> Case:
    dtype, x, filters, window = _draw_common(dice, fits=True)
    w = dice.tensor(dtype, [filters, x.shape[1] // window["group"], *window["kernel_shape"]])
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
    w = dice.tensor(dtype, [x.shape[1], filters // window["group"], *window["kernel_shape"]])
    return _finish(dice, x, w, filters, window)


def _draw_common(dice: Dice, fits: bool) -> tuple[str, Tensor, int, dict[str, Any]]:
    dice.opset()
    dtype, rank = dice.dtype(), dice.pick([3, 4, 4, 4, 4, 5, 5, 6][: 5 if dice.size == "large" else 8], "rank")
    layout = dice.pick(["dense", "dense", "depthwise", "grouped"], "layout")
    groups = 1 if layout == "dense" else dice.pick([2, 3])
    widths = {"small": [1, 2, 3, 4, 5], "medium": [3, 8, 17, 64, 67], "large": [1, 2, 3]}[dice.size]
    channels, filters = (1, dice.pick([1, 1, 2])) if layout == "depthwise" else (dice.pick(widths), dice.pick(widths))
    batch, *lengths = dice.shape(rank - 1, filled=range(1, rank), size="small")
    if dice.size != "small":
        positions = 300 if dice.size == "medium" else 4_300_000 // (max(channels, filters) * groups)
        batch, lengths = dice.pick([1, 2]), [round(positions ** (1 / len(lengths))) + n % 4 for n in lengths]
    x = dice.tensor(dtype, [min(batch, 3), channels * groups, *lengths])
    return dtype, x, filters * groups, draw_window(dice, x.shape[2:], fits) | {"group": groups}


def _finish(dice: Dice, x: Tensor, w: Tensor, filters: int, attributes: dict[str, Any]) -> Case:
    if dice.flag("kernel_shape_left_out"):
        attributes["kernel_shape"] = None
    return dice.case([x, w, dice.tensor(x.dtype, [filters]) if dice.flag("bias") else None], **attributes)
