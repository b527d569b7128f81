"""How the sliding windows of convolutions and pools go wrong."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Change
from opverify.oracle.ops.products.conv import Conv
from opverify.oracle.ops.windows.average_pool import AveragePool
from opverify.oracle.ops.windows.geometry import Slide
from opverify.oracle.ops.windows.max_pool import MaxPool
from opverify.oracle.ops.windows.pool import Pool
from opverify.types.dtypes import Array

_Mode = Literal["constant", "edge", "reflect", "wrap"]
_LEAKS: dict[_Mode, str] = {"edge": "repeats the edge", "reflect": "mirrors the input", "wrap": "wraps around"}
# Padding is spelt out only if it at most doubles the input, or leaves it small.
_MOST_GROWTH, _SMALL_INPUT = 2, 1 << 20


def tap_positions(slides: Sequence[Slide], outputs: Sequence[Array], transposed: bool) -> tuple[list[Array], Array]:
    """For outputs at these coordinates, where each tap reads along each axis, and whether that is inside the input."""
    kernel = [each.kernel for each in slides]
    taps = np.unravel_index(np.arange(math.prod(kernel)), kernel)
    positions, inside = [], np.ones((len(outputs[0]), len(taps[0])), bool)
    for each, output, tap in zip(slides, outputs, taps, strict=True):
        shift = tap * each.dilation - each.before
        length = each.count if transposed else each.length
        if transposed:
            position, between = np.divmod(output[:, None] - shift, each.stride)
            inside &= between == 0
        else:
            position = output[:, None] * each.stride + shift
        inside &= (position >= 0) & (position < length)
        positions.append(np.clip(position, 0, length - 1))
    return positions, inside


def window_changes(op: Conv | Pool) -> Iterator[Change]:
    """Faults in padding and in where windows lie. Each spells out a padded input, so the output keeps its shape."""
    x, slides = op.x.numpy(), op.slides
    padded_size = math.prod(x.shape[:2]) * math.prod(max(_reach(each), each.length) for each in slides)
    if padded_size > max(_MOST_GROWTH * x.size, _SMALL_INPUT):
        return
    neutral = _lowest(x) if isinstance(op, MaxPool) else 0
    if any(each.before > 0 or _reach(each) > each.before + each.length for each in slides):
        for mode, words in _LEAKS.items():
            yield _change("padding_leaks", f"the padding {words}", _padded(x, slides, mode), slides)
        if isinstance(op, MaxPool):
            yield _change("padding_leaks", "the padding counts as 0", _padded(x, slides, "constant"), slides)
        if len(slides) > 1:
            detail = "a read past the end of a row lands in the next row"
            yield _change("padding_leaks", detail, _with_rows_joined(x, slides, neutral), slides)
    if isinstance(op, AveragePool) and any(each.before or each.after for each in slides) and not op.counts_padding:
        # Padding the input would change the divisors too.
        return
    for cause, detail, moved in (
        ("pads_misread", "begins and ends are swapped", [replace(each, before=each.after) for each in slides]),
        ("pads_misread", "the padding at the beginning is left out", [replace(each, before=0) for each in slides]),
        ("dilations_ignored", "computed as if dilations were not set", [replace(each, dilation=1) for each in slides]),
        ("strides_ignored", "computed as if strides were not set", [replace(each, stride=1) for each in slides]),
    ):
        if moved != slides:
            yield _change(cause, detail, _padded(x, moved, "constant", neutral), moved)


def _reach(slide: Slide) -> int:
    """How many positions the windows span, padding included."""
    return (slide.count - 1) * slide.stride + (slide.kernel - 1) * slide.dilation + 1


def _lowest(x: Array) -> float:
    return np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf


def _padded(x: Array, slides: Sequence[Slide], mode: _Mode, value: float = 0) -> Array:
    """`x`, padded or cropped along its last axes to exactly the positions that the windows span."""
    widths = [(0, 0)] * (x.ndim - len(slides))
    widths += [(max(each.before, 0), max(_reach(each) - each.before - each.length, 0)) for each in slides]
    padded = np.pad(x, widths, constant_values=value) if mode == "constant" else np.pad(x, widths, mode)
    spans = [slice(max(-each.before, 0), max(-each.before, 0) + _reach(each)) for each in slides]
    return padded[tuple([slice(None)] * (x.ndim - len(slides)) + spans)]


def _with_rows_joined(x: Array, slides: Sequence[Slide], neutral: float) -> Array:
    """The padded input as a kernel sees it that has no range check on the last axis."""
    last = slides[-1]
    flat = np.pad(x.reshape(-1), (max(last.before, 0), _reach(last)), constant_values=neutral)
    rows = np.lib.stride_tricks.sliding_window_view(flat, _reach(last))[: x.size : last.length]
    joined = replace(last, length=_reach(last), before=0)
    return _padded(rows.reshape(*x.shape[:-1], -1), [*slides[:-1], joined], "constant", neutral)


def _change(cause: str, detail: str, padded: Array, slides: Sequence[Slide]) -> Change:
    attributes: dict[str, Any] = {"pads": None, "auto_pad": None, "ceil_mode": None}
    attributes["strides"] = [each.stride for each in slides]
    attributes["dilations"] = [each.dilation for each in slides] if any(each.dilation > 1 for each in slides) else None
    return Change(cause, detail, {0: padded}, attributes)
