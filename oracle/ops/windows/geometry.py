"""The geometry of a sliding window, which convolutions and pools share."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opverify.errors import LimitExceeded, quote
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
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


@dataclass(frozen=True)
class Slide:
    """Along one axis of `length`, tap t of window j lies at j * stride + t * dilation - before."""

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
        return -(-self.kernel * math.gcd(self.stride, self.dilation) // self.stride)

    def taps(self, windows: slice) -> Iterator[tuple[int, slice, slice]]:
        """Each tap, the windows in which it is not padding (counted from the first asked for), and its positions."""
        start, stop = windows.start, windows.stop
        for tap in range(self.kernel):
            shift = tap * self.dilation - self.before
            first, last = max(start, -(shift // self.stride)), min(stop - 1, (self.length - 1 - shift) // self.stride)
            if first <= last:
                positions = slice(first * self.stride + shift, last * self.stride + shift + 1, self.stride)
                yield tap, slice(first - start, last + 1 - start), positions

    def counted(self, with_padding: bool) -> tuple[int, int]:
        """The range of positions that an average counts."""
        return (-self.before, self.length + self.after) if with_padding else (0, self.length)

    def sizes(self, windows: slice, with_padding: bool = False) -> Array:
        """How many taps of each window count."""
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
    auto_pad, rounds_up = node.choice("auto_pad", AUTO_PADS), node.flag("ceil_mode")
    slides = []
    for axis, (length, taps, stride, dilation, before, after) in enumerate(_axes(node, lengths, kernel)):
        extent = (taps - 1) * dilation + 1
        if auto_pad.startswith("SAME"):
            count = _same_count(node, length, stride)
            before, after = _split(node, (count - 1) * stride + extent - length, auto_pad == "SAME_UPPER")
        else:
            room = length + before + after - extent
            count = room // stride + 1
            if rounds_up and (auto_pad == "NOTSET" or (room % stride and node.reads(VALID_ROUNDS_UP))):
                count = _ceil_count(node, room, stride, length + before)
            elif auto_pad == "VALID" and room >= 0 and _floors(node, room + 1, stride):
                count = (room + 1) // stride
            if count < 0:
                node.refuse(0, f"axis {axis + 2} is {room + extent} long with its pads, and the window spans {extent}")
        slides.append(Slide(length, count, taps, stride, dilation, before, after))
    return _checked(slides)


def _same_count(node: Node, length: int, stride: int) -> int:
    # The oldest MaxPool and AveragePool have the same words, but settle them with a formula.
    if node.op in ("Conv", "LpPool") and _keeps_length(node, stride):
        return length
    return length // stride if _floors(node, length, stride) else -(-length // stride)


def _ceil_count(node: Node, room: int, stride: int, input_end: int) -> int:
    count = -(-room // stride) + 1
    if count <= 0 or (count - 1) * stride < input_end:
        return count
    # MaxPool and AveragePool say from opset 22 on that such a window is dropped. LpPool never does.
    is_open = node.version < 22 or node.op == "LpPool"
    return count if is_open and node.reads(KEEPS_LAST_WINDOW) else count - 1


def _floors(node: Node, positions: int, stride: int) -> bool:
    has_floor_formulas = (node.op, node.version) == ("AveragePool", 11) and not node.flag("ceil_mode")
    return has_floor_formulas and positions % stride != 0 and node.reads(OPSET11_FLOOR_COUNT)


def _keeps_length(node: Node, stride: int) -> bool:
    return node.version < 11 and stride > 1 and node.reads(SAME_KEEPS_LENGTH)


def transposed(node: Node, counts: Shape, kernel: Sequence[int]) -> list[Slide]:
    """The windows of a ConvTranspose over its output, one for each input position."""
    auto_pad, rank = node.choice("auto_pad", AUTO_PADS), len(counts)
    extras, wanted = per_axis(node, "output_padding", rank, 0), node.attributes["output_shape"]
    if wanted:
        # Exporters often include the batch and the channels.
        wanted = wanted[2:] if len(wanted) == rank + 2 else per_axis(node, "output_shape", rank, 0)
    slides = []
    for axis, (count, taps, stride, dilation, before, after) in enumerate(_axes(node, counts, kernel)):
        if extras[axis] >= max(stride, dilation):
            node.refuse("output_padding", f"{extras[axis]} must be less than its axis's stride or dilation")
        full = (count - 1) * stride + (taps - 1) * dilation + 1 + extras[axis]
        length = full - before - after
        if wanted or auto_pad.startswith("SAME"):
            length = wanted[axis] if wanted else _same_length(node, count, stride, full)
            is_swapped = node.version < 11 and (full - length) % 2 == 1 and node.reads(OPSET1_PAD_SPLIT)
            before, after = _split(node, full - length, (auto_pad == "SAME_UPPER") != is_swapped)
        if length < 0:
            node.refuse("output_shape" if wanted else "pads", f"axis {axis + 2} would have the length {length}")
        slides.append(Slide(length, count, taps, stride, dilation, before, after))
    return _checked(slides)


def _same_length(node: Node, count: int, stride: int, full: int) -> int:
    """Of a ConvTranspose's output, whose windows cover `full` positions."""
    if _keeps_length(node, stride):
        return count
    return full if full < count * stride and node.reads(SAME_NEVER_EXTENDS) else count * stride


def _axes(node: Node, lengths: Shape, kernel: Sequence[int]) -> Iterator[tuple[int, ...]]:
    rank = len(lengths)
    pads = per_axis(node, "pads", 2 * rank, 0)
    if any(pads) and node.attributes["auto_pad"] != "NOTSET":
        node.refuse("pads", "cannot be used together with auto_pad")
    strides, dilations = per_axis(node, "strides", rank, 1), per_axis(node, "dilations", rank, 1)
    return zip(lengths, kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)


def _split(node: Node, total: int, extra_at_end: bool) -> tuple[int, int]:
    if total < 0 and not node.reads(NEGATIVE_PADS):
        return 0, 0
    before = total // 2 if extra_at_end else total - total // 2
    return before, total - before


def _checked(slides: list[Slide]) -> list[Slide]:
    if math.prod(each.kernel for each in slides) > MAX_WINDOW:
        raise LimitExceeded("attributes.kernel_shape", f"the window is above the limit of {MAX_WINDOW:,} elements")
    for each in slides:
        reach = max(each.count, 1) * each.stride + each.kernel * each.dilation
        if max(reach, each.before + each.length + each.after) > _MAX_COORDINATE:
            raise LimitExceeded("attributes", f"strides, dilations and pads reach past position {_MAX_COORDINATE:,}")
    return slides


def draw_window(generator: CaseGenerator, lengths: Shape, fits: bool = True) -> dict[str, Any]:
    """The attributes of a window; if it `fits`, it is no longer than the padded input."""
    auto_pad = generator.pick(["NOTSET"] * 5 + list(AUTO_PADS[1:]), "auto_pad")
    is_padded = auto_pad == "NOTSET" and generator.flag("pads")
    is_dilated = generator.has("dilations") and generator.flag("dilations", one_in=4)
    is_strided = generator.flag("strides")
    widths = [2, 1, 3, 3, 3, 4, 5, 7] if not generator.is_big and len(lengths) < 3 else [2, 1, 3]
    kernel, dilations, befores, afters = [], [], [], []
    for length in lengths:
        taps = generator.pick(widths)
        dilation = min(generator.integer(1, 3), length) if is_dilated else 1
        before, after = (generator.integer(0, taps - 1) if is_padded else 0 for _ in range(2))
        while fits and not auto_pad.startswith("SAME") and (taps - 1) * dilation >= length + before + after:
            taps -= 1
            before, after = min(before, taps - 1), min(after, taps - 1)
        kernel.append(taps)
        dilations.append(dilation)
        befores.append(before)
        afters.append(after)
    return {
        "kernel_shape": kernel,
        "auto_pad": None if auto_pad == "NOTSET" else auto_pad,
        "pads": befores + afters if is_padded else None,
        "dilations": dilations if is_dilated else None,
        "strides": [generator.pick([2, 1, 2, 3][: 2 if generator.size == "large" else 4]) for _ in lengths]
        if is_strided
        else None,
    }
