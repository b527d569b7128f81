"""Conv and ConvTranspose."""

import math
from typing import Any

import numpy as np

from opverify.case import Case
from opverify.dtypes import Array, Shape
from opverify.errors import quote
from opverify.tensor import Tensor
from oracle.boxes import Box, box_shape
from oracle.dice import Dice
from oracle.node import Node
from oracle.products.blas import each_product
from oracle.products.sums import Addend, Prepare, SumOfProducts, prepared
from oracle.windows import Slide, draw_window, each_tap, sliding, spatial_lengths, transposed

_SMALLEST_PIECE, _LARGEST_PIECE = 1 << 19, 1 << 22
_TAP_ELEMENTS = 1 << 15


class Convolution(SumOfProducts):
    slides: list[Slide]

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x, self.w = self.factors = [node.input("X"), node.input("W")]
        self.spatial, self.kernel = spatial_lengths(node, self.x), self.w.shape[2:]
        if len(self.kernel) != len(self.spatial) or 0 in self.kernel:
            node.refuse("W", f"needs X's rank {len(self.x.shape)} and a window that is not empty, not {self.w}")
        if (given := node.attributes["kernel_shape"]) and tuple(given) != self.kernel:
            node.refuse("kernel_shape", f"must be W's {list(self.kernel)}, not {quote(given)}")
        self.groups: int = node.attributes["group"]
        if self.groups < 1 or self.w.shape[0] % self.groups:
            node.refuse("group", f"must be 1 or more and divide W's {self.w.shape[0]}, not {self.groups}")

    def _declare(self, channels: int, filters: int, lengths: list[int]) -> None:
        node = self.node
        if self.x.shape[1] != channels:
            node.refuse("W", f"{self.w} with group {self.groups} takes {channels} channels, not those of {self.x}")
        if (bias := node.optional("B")) is not None:
            if bias.shape != (filters,):
                node.refuse("B", f"must have the shape [{filters}], not {list(bias.shape)}")
            self.addend = Addend(2, (filters,) + (1,) * len(lengths))
        self.outputs = [node.output(self.x.dtype, [self.x.shape[0], filters, *lengths])]
        self.work = self.x.shape[0] * self.w.size * math.prod(each.count for each in self.slides)

    def _pieces(self, shape: Shape, weight: int) -> list[Box]:
        """Cuts up the images and their windows, so that a piece's columns, `weight` to a window, stay small."""
        # Every piece pays for a call for each tap, and for reading all of the weights.
        elements = min(max(_SMALLEST_PIECE, math.prod(self.kernel) * _TAP_ELEMENTS, self.w.size), _LARGEST_PIECE)
        room, steps = max(elements // weight, 16), list[int]()
        for length in reversed(shape):
            steps.insert(0, math.ceil(length / math.ceil(length / room)))
            room = max(room // length, 1)
        counts = [math.ceil(length / step) for length, step in zip(shape, steps, strict=True)]
        return [
            tuple(
                slice(n * step, min(n * step + step, length)) for n, step, length in zip(at, steps, shape, strict=True)
            )
            for at in np.ndindex(*counts)
        ]


class Conv(Convolution, ops=["Conv"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.slides = sliding(node, self.spatial, self.kernel)
        self._declare(self.w.shape[1] * self.groups, self.w.shape[0], [each.count for each in self.slides])
        self.terms = math.prod(self.w.shape[1:])
        self.is_padded = any(each.before or each.after for each in self.slides)

    def contract(self, prepare: Prepare, padding: float) -> Array:
        if not (self.outputs[0].size and self.w.size):
            return np.zeros(self.outputs[0].shape)
        x, w = (prepared(each.numpy(), prepare) for each in self.factors)
        y, weights = np.empty(self.outputs[0].shape), w.reshape(self.groups, -1, self.terms)

        def convolve(piece: Box) -> None:
            windows, source = piece[1:], x[piece[0]]
            columns = np.full((*source.shape[:2], *self.kernel, *box_shape(windows)), padding)
            for tap, positions in each_tap(self.slides, windows):
                columns[tap] = source[positions]
            # The windows of a piece are neighbours in memory, so this is a view.
            target = y[piece[0], :, *windows].reshape(len(source), *weights.shape[:2], -1, copy=False)
            np.matmul(weights, columns.reshape(len(source), self.groups, self.terms, -1), out=target)

        for _ in each_product(self._pieces((len(y), *y.shape[2:]), self.terms * self.groups), convolve):
            pass
        return y

    @classmethod
    def draw(cls, dice: Dice) -> Case:
        dtype, x, filters, window = _draw_common(dice, fits=True)
        w = dice.tensor(dtype, [filters, x.shape[1] // window["group"], *window["kernel_shape"]])
        return _finish(dice, x, w, filters, window)


class ConvTranspose(Convolution, ops=["ConvTranspose"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.slides = transposed(node, self.spatial, self.kernel)
        self._declare(self.w.shape[0], self.w.shape[1] * self.groups, [each.length for each in self.slides])
        self.terms = self.w.shape[0] // self.groups * math.prod(each.overlap for each in self.slides)

    def contract(self, prepare: Prepare, padding: float) -> Array:
        x, y = self.x.numpy(), np.zeros(self.outputs[0].shape)
        if not (y.size and x.size):
            return y
        weights = prepared(self.w.numpy(), prepare).reshape(self.groups, self.w.shape[0] // self.groups, -1).mT

        def spread(piece: Box) -> Array:
            source = prepare(x[piece[0], :, *piece[1:]])
            product = weights @ source.reshape(len(source), self.groups, weights.shape[2], -1)
            return np.asarray(product.reshape(len(source), -1, *self.kernel, *box_shape(piece[1:])))

        pieces = self._pieces((len(x), *self.spatial), y.shape[1] * math.prod(self.kernel))
        # The windows of two pieces overlap, so one thread adds them all up.
        for columns, piece in zip(each_product(pieces, spread), pieces, strict=True):
            for tap, positions in each_tap(self.slides, piece[1:]):
                y[piece[0]][positions] += columns[tap]
        return y

    @classmethod
    def draw(cls, dice: Dice) -> Case:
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
