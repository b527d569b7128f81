"""Reduces sliding windows within each plane: pools, depthwise convolutions, and the sums of ConvTranspose."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from opverify.gpu.codegen.builder import Builder, Use
from opverify.gpu.kernels.windows.combiner import Combiner, Uniforms
from opverify.gpu.kernels.windows.stencil import LARGEST_WINDOW, apply_stencil
from opverify.oracle.ops.windows.geometry import Slide
from opverify.types.dtypes import Array

_LONGEST_LOOP = 8192
"""Taps in one pass. A larger window takes several passes, which hand their state on."""
_STATE_WORDS = 4
_FEWEST_FOR_STENCIL = 1 << 15
"""The stencil is compiled for each window, which does not pay for fewer outputs."""


def slide_windows(build: Builder, slides: Sequence[Slide], combiner: Combiner) -> None:
    """Each output is one window of the input."""
    y = combiner.target or build.output()
    is_plain = combiner.indices is None and y.itemsize < 8 and len(slides) <= 2
    is_small = math.prod(slide.kernel for slide in slides) <= LARGEST_WINDOW
    if is_plain and is_small and y.size >= _FEWEST_FOR_STENCIL:
        apply_stencil(build, slides, combiner)
        return
    uniforms = {
        "outputs": [slide.count for slide in slides],
        "length": [slide.length for slide in slides],
        "stride": [slide.stride for slide in slides],
        "before": [slide.before % 2**32 for slide in slides],
        "step": [slide.dilation for slide in slides],
    }
    _loop_over_taps(build, slides, combiner, [slide.kernel for slide in slides], uniforms, {})


def spread_windows(build: Builder, slides: Sequence[Slide], combiner: Combiner) -> None:
    """Each input is spread over one window of the output. The kernel has each output gather what lands on it."""
    # From one window that covers an output to the next, the window moves back and its tap moves forward.
    window_steps, tap_steps = [], []
    for slide in slides:
        common = math.gcd(slide.stride, slide.dilation)
        window_steps.append(-(slide.dilation // common) % 2**32)
        tap_steps.append(slide.stride // common)
    lengths = [slide.length for slide in slides]
    uniforms = {
        "outputs": lengths,
        "length": [slide.count for slide in slides],
        "step": window_steps,
        "tap_step": tap_steps,
        "table": [sum(lengths[:axis]) for axis in range(len(slides))],
    }
    origins = build.table(np.concatenate([_first_windows(slide) for slide in slides]).astype(np.uint32))
    turns = [slide.overlap for slide in slides]
    _loop_over_taps(build, slides, combiner, turns, uniforms, {"origins": origins.read(2)})


def _first_windows(slide: Slide) -> Array:
    """For each position, the lowest tap that lands on it (`kernel` if none does) and that tap's window."""
    positions = np.arange(slide.length) + slide.before
    # Solves tap * dilation = position, modulo the stride.
    common = math.gcd(slide.stride, slide.dilation)
    period = slide.stride // common
    taps = positions // common * pow(slide.dilation // common, -1, period) % period
    windows = (positions - taps * slide.dilation) // slide.stride
    return np.stack([np.where(positions % common == 0, taps, slide.kernel), windows], 1)


def _loop_over_taps(
    build: Builder,
    slides: Sequence[Slide],
    combiner: Combiner,
    turns: list[int],
    uniforms: Uniforms,
    tables: Mapping[str, Use],
) -> None:
    """Plans window.wgsl. `turns` are the taps that an output visits on each axis."""
    y, count = combiner.target or build.output(), math.prod(turns)
    uses = {**combiner.uses, **tables}
    if count > _LONGEST_LOOP:
        uses["state"] = build.scratch("uint32", _STATE_WORDS * y.size).write(_STATE_WORDS)
    results = {"y": y.write()}
    if combiner.indices:
        results["indices"] = combiner.indices.write()
    for start in range(0, count, _LONGEST_LOOP):
        is_last = start + _LONGEST_LOOP >= count
        build.dispatch(
            "window",
            y.size,
            (uses | results) if is_last else uses,
            {
                **combiner.uniforms,
                **uniforms,
                "first": [int(turn) for turn in np.unravel_index(start, turns)],
                "count": min(count - start, _LONGEST_LOOP),
                "turns": turns,
                "kernel": [slide.kernel for slide in slides],
            },
            rank=len(slides),
            has_indices=combiner.indices is not None,
            resumes=start > 0,
            **combiner.constants,
        )
