"""The geometry of a sliding window, which convolutions and pools share."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from opverify.errors import LimitExceeded, quote
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import Tensor

NEGATIVE_PADS = Reading(
    "negative_pads", "a total padding that works out negative is split between both ends, not left at the far one"
)
KEEPS_LAST_WINDOW = Reading(
    "keeps_last_window", "ceil_mode keeps a last window that starts past the input, as the formula alone has it"
)
VALID_ROUNDS_UP = Reading(
    "valid_rounds_up", "ceil_mode applies to auto_pad VALID too, as in ONNX's shape inference and unlike its text"
)
OPSET11_FLOOR_COUNT = Reading(
    "opset11_floor_count", "auto_pad rounds the number of windows down, as the formulas of AveragePool-11 have it"
)
SAME_KEEPS_LENGTH = Reading(
    "same_keeps_length", "auto_pad SAME keeps the input's length at any stride, as the text before opset 11 has it"
)
OPSET1_PAD_SPLIT = Reading(
    "opset1_pad_split", "an odd padding is split the other way round, as the equations of ConvTranspose-1 have it"
)
SAME_NEVER_EXTENDS = Reading(
    "same_never_extends",
    "ConvTranspose with auto_pad SAME ends with its last window, as in ONNX's shape inference and unlike its text",
)
AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
MAX_WINDOW = 1 << 20
_MAX_COORDINATE = (1 << 31) - 1
_SAME_FOLLOWS_STRIDE_SINCE = 11
"""The opset that reworded auto_pad SAME, and ConvTranspose's equations for its pads."""
_DROPS_LAST_WINDOW_SINCE = 22


@dataclass(frozen=True)
class Slide:
    """`count` windows of `kernel` taps along one axis of `length`, which is padded `before` and `after`.

    Tap t of window j lies at j * stride + t * dilation - before.
    """

    length: int
    count: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def overlap(self) -> int:
        """The most windows that share one position."""
        return ceil_div(self.kernel * math.gcd(self.stride, self.dilation), self.stride)

    def taps(self, windows: slice) -> Iterator[tuple[int, slice, slice]]:
        """For each tap: its number, the windows in which it is not padding, and the positions that it reads there.

        The windows are counted from the first of `windows`.
        """
        start, stop = windows.start, windows.stop
        for tap in range(self.kernel):
            shift = tap * self.dilation - self.before
            first = max(start, ceil_div(-shift, self.stride))
            last = min(stop - 1, (self.length - 1 - shift) // self.stride)
            if first <= last:
                positions = slice(first * self.stride + shift, last * self.stride + shift + 1, self.stride)
                yield tap, slice(first - start, last + 1 - start), positions

    def positions(self, window: int) -> range:
        """Those that one window reads, without the padding."""
        origin = window * self.stride - self.before
        first = origin + max(ceil_div(-origin, self.dilation), 0) * self.dilation
        return range(first, min(origin + self.kernel * self.dilation, self.length), self.dilation)

    def counted(self, with_padding: bool) -> tuple[int, int]:
        """The range of positions that an average counts."""
        return (-self.before, self.length + self.after) if with_padding else (0, self.length)

    def sizes(self, windows: slice, with_padding: bool = False) -> Array:
        """For each window, the number of taps that an average counts."""
        low, high = self.counted(with_padding)
        origins = np.arange(windows.start, windows.stop) * self.stride - self.before
        first = np.maximum(-((origins - low) // self.dilation), 0)
        last = np.minimum((high - 1 - origins) // self.dilation, self.kernel - 1)
        return np.asarray(np.maximum(last - first + 1, 0))


def each_tap(slides: Sequence[Slide], windows: Chunk) -> Iterator[tuple[tuple[int | slice, ...], Chunk]]:
    """For each tap, an index into [image, channel, *kernel, *windows], and one into [image, channel, *positions]."""
    planes = (slice(None),) * 2
    for parts in itertools.product(*(each.taps(part) for each, part in zip(slides, windows, strict=True))):
        tap, inside, positions = zip(*parts, strict=True)
        yield (*planes, *tap, *inside), (*planes, *positions)


def require_channels(node: Node) -> None:
    """Refuses a first input without batch and channel axes."""
    x = node.input(0)
    if len(x.shape) < 2:
        node.refuse(0, f"needs batch and channel axes, and {x} has rank {len(x.shape)}")


def spatial_lengths(node: Node, x: Tensor) -> Shape:
    if len(x.shape) < 3:
        node.refuse(0, f"needs batch, channel and spatial axes, and {x} has rank {len(x.shape)}")
    return x.shape[2:]


def per_axis(node: Node, name: str, count: int, lowest: int) -> list[int]:
    """A list attribute that defaults to its lowest value."""
    values = node.attributes.get(name)
    if not values and not (name in node.schema.attributes and node.schema.attributes[name].required):
        return [lowest] * count
    if len(values or []) != count or min(values or []) < lowest:
        node.refuse(name, f"needs {count} entries of {lowest} or more, not {quote(values)}")
    return list(values or [])


def sliding(node: Node, lengths: Shape, kernel: Sequence[int]) -> list[Slide]:
    """The windows of a Conv or a pool over its input."""
    auto_pad = node.choice("auto_pad", AUTO_PADS) if "auto_pad" in node.attributes else "NOTSET"
    rounds_up = node.flag("ceil_mode")
    slides = []
    for axis, (length, taps, stride, dilation, before, after) in enumerate(_axis_attributes(node, lengths, kernel)):
        extent = (taps - 1) * dilation + 1
        if auto_pad.startswith("SAME"):
            count = _same_count(node, length, stride)
            before, after = _split_padding(node, (count - 1) * stride + extent - length, auto_pad == "SAME_UPPER")
        else:
            room = length + before + after - extent
            count = _window_count(node, room, stride, length + before, auto_pad, rounds_up)
            if count < 0:
                node.refuse(0, f"axis {axis + 2} is {room + extent} long with its pads, and the window spans {extent}")
        slides.append(Slide(length, count, taps, stride, dilation, before, after))
    return _within_limits(slides)


def _window_count(node: Node, room: int, stride: int, input_end: int, auto_pad: str, rounds_up: bool) -> int:
    """`room` is how far the window can move within the padded input. `input_end` counts the padding before."""
    if rounds_up and (auto_pad == "NOTSET" or (room % stride and node.reads(VALID_ROUNDS_UP))):
        return _ceil_count(node, room, stride, input_end)
    if auto_pad == "VALID" and room >= 0 and _rounds_count_down(node, room + 1, stride):
        return (room + 1) // stride
    return room // stride + 1


def _same_count(node: Node, length: int, stride: int) -> int:
    # The oldest MaxPool and AveragePool have the same words, but settle them with a formula.
    if node.op in ("Conv", "LpPool") and _keeps_length(node, stride):
        return length
    return length // stride if _rounds_count_down(node, length, stride) else ceil_div(length, stride)


def _ceil_count(node: Node, room: int, stride: int, input_end: int) -> int:
    count = ceil_div(room, stride) + 1
    if count <= 0 or (count - 1) * stride < input_end:
        return count
    # MaxPool and AveragePool say from opset 22 on that such a window is dropped. LpPool never does.
    is_open = node.version < _DROPS_LAST_WINDOW_SINCE or node.op == "LpPool"
    return count if is_open and node.reads(KEEPS_LAST_WINDOW) else count - 1


def _rounds_count_down(node: Node, positions: int, stride: int) -> bool:
    has_floor_formulas = (node.op, node.version) == ("AveragePool", 11) and not node.flag("ceil_mode")
    return has_floor_formulas and positions % stride != 0 and node.reads(OPSET11_FLOOR_COUNT)


def _keeps_length(node: Node, stride: int) -> bool:
    return node.version < _SAME_FOLLOWS_STRIDE_SINCE and stride > 1 and node.reads(SAME_KEEPS_LENGTH)


def blocks_over(node: Node, lengths: Shape, block: Sequence[int]) -> list[Slide]:
    """The blocks of a Col2Im over its image."""
    slides = []
    for axis, (length, taps, stride, dilation, before, after) in enumerate(_axis_attributes(node, lengths, block)):
        room = length + before + after - (taps - 1) * dilation - 1
        if room < 0:
            node.refuse("block_shape", f"a block is longer than the padded image along spatial axis {axis}")
        slides.append(Slide(length, room // stride + 1, taps, stride, dilation, before, after))
    return _within_limits(slides)


def transposed(node: Node, counts: Shape, kernel: Sequence[int]) -> list[Slide]:
    """The windows of a ConvTranspose over its output, one for each input position."""
    auto_pad, rank = node.choice("auto_pad", AUTO_PADS), len(counts)
    extras, wanted = per_axis(node, "output_padding", rank, 0), node.attributes["output_shape"]
    if wanted:
        # Exporters often include the batch and the channels.
        wanted = wanted[2:] if len(wanted) == rank + 2 else per_axis(node, "output_shape", rank, 0)
    slides = []
    for axis, (count, taps, stride, dilation, before, after) in enumerate(_axis_attributes(node, counts, kernel)):
        if extras[axis] >= max(stride, dilation):
            node.refuse("output_padding", f"{extras[axis]} must be less than its axis's stride or dilation")
        full = (count - 1) * stride + (taps - 1) * dilation + 1 + extras[axis]
        length = full - before - after
        if wanted or auto_pad.startswith("SAME"):
            length = wanted[axis] if wanted else _same_length(node, count, stride, full)
            is_odd = (full - length) % 2 == 1
            is_swapped = node.version < _SAME_FOLLOWS_STRIDE_SINCE and is_odd and node.reads(OPSET1_PAD_SPLIT)
            before, after = _split_padding(node, full - length, (auto_pad == "SAME_UPPER") != is_swapped)
        if length < 0:
            node.refuse("output_shape" if wanted else "pads", f"axis {axis + 2} would have the length {length}")
        slides.append(Slide(length, count, taps, stride, dilation, before, after))
    return _within_limits(slides)


def _same_length(node: Node, count: int, stride: int, full: int) -> int:
    """The length under auto_pad SAME of a ConvTranspose's output, whose windows cover `full` positions."""
    if _keeps_length(node, stride):
        return count
    return full if full < count * stride and node.reads(SAME_NEVER_EXTENDS) else count * stride


def _axis_attributes(node: Node, lengths: Shape, kernel: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """For each axis: its length, kernel, stride, dilation, and the pads before and after."""
    rank = len(lengths)
    pads = per_axis(node, "pads", 2 * rank, 0)
    if any(pads) and node.attributes.get("auto_pad", "NOTSET") != "NOTSET":
        node.refuse("pads", "cannot be used together with auto_pad")
    strides, dilations = per_axis(node, "strides", rank, 1), per_axis(node, "dilations", rank, 1)
    return zip(lengths, kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)


def _split_padding(node: Node, total: int, extra_at_end: bool) -> tuple[int, int]:
    if total < 0 and not node.reads(NEGATIVE_PADS):
        return 0, 0
    before = total // 2 if extra_at_end else total - total // 2
    return before, total - before


def _within_limits(slides: list[Slide]) -> list[Slide]:
    if math.prod(each.kernel for each in slides) > MAX_WINDOW:
        raise LimitExceeded("attributes.kernel_shape", f"the window is above the limit of {MAX_WINDOW:,} elements")
    for each in slides:
        reach = max(each.count, 1) * each.stride + each.kernel * each.dilation
        if max(reach, each.before + each.length + each.after) > _MAX_COORDINATE:
            raise LimitExceeded("attributes", f"strides, dilations and pads reach past position {_MAX_COORDINATE:,}")
    return slides
