"""Which elements lie under some of an axis's sliding windows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.ops.windows.geometry import Slide
from opverify.types.dtypes import Array


def _clipped(start: int, stop: int, length: int) -> slice:
    start = min(max(start, 0), length)
    return slice(start, min(max(stop, start), length))


def cropped(slide: Slide, windows: slice) -> tuple[Slide, slice]:
    """A slide that has only these `windows`, and the range of the input that it reads."""
    first, last = (window * slide.stride - slide.before for window in (windows.start, windows.stop - 1))
    read = _clipped(first, last + (slide.kernel - 1) * slide.dilation + 1, slide.length)
    count = windows.stop - windows.start
    return replace(slide, length=read.stop - read.start, count=count, before=read.start - first), read


def covering(slide: Slide, positions: slice) -> tuple[Slide, slice]:
    """A slide over only these `positions`, and the range of the windows that may reach them."""
    start, last = positions.start + slide.before, positions.stop - 1 + slide.before
    first_window = ceil_div(start - (slide.kernel - 1) * slide.dilation, slide.stride)
    windows = _clipped(first_window, last // slide.stride + 1, slide.count)
    length, count = positions.stop - positions.start, windows.stop - windows.start
    return replace(slide, length=length, count=count, before=start - windows.start * slide.stride), windows


def window_offsets(slides: Sequence[Slide], windows: Sequence[Array]) -> tuple[Array, Array]:
    """For each tap of each window that is listed: its flat position in the plane, and whether it is not padding."""

    def along(slide: Slide, window: Array, tap: Array) -> tuple[Array, Array, int]:
        position = window * slide.stride + tap * slide.dilation - slide.before
        return position, (position >= 0) & (position < slide.length), slide.length

    return _offsets(slides, windows, along)


def covering_offsets(slides: Sequence[Slide], positions: Sequence[Array]) -> tuple[Array, Array]:
    """For each tap and each position that is listed: the flat number of the window whose tap lands there, if any."""

    def along(slide: Slide, position: Array, tap: Array) -> tuple[Array, Array, int]:
        window, remainder = np.divmod(position + slide.before - tap * slide.dilation, slide.stride)
        return window, (remainder == 0) & (window >= 0) & (window < slide.count), slide.count

    return _offsets(slides, positions, along)


def _offsets(
    slides: Sequence[Slide], listed: Sequence[Array], along: Callable[[Slide, Array, Array], tuple[Array, Array, int]]
) -> tuple[Array, Array]:
    """Combines what `along` gives for each axis (a place, whether it exists, the axis's length) into flat offsets."""
    taps = np.indices([slide.kernel for slide in slides]).reshape(len(slides), -1, 1)
    offsets, inside = np.zeros((), np.int64), np.ones((), bool)
    for slide, indices, tap in zip(slides, listed, taps, strict=True):
        place, is_inside, length = along(slide, indices, tap)
        offsets, inside = offsets * length + place, inside & is_inside
    return np.where(inside, offsets, 0), inside
