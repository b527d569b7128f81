"""Reduces sliding windows within each plane: pools, depthwise convolutions, and the sums of ConvTranspose."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from opverify.gpu.codegen.builder import Builder, Scalar, Storage, Use
from opverify.gpu.kernels.reductions.fold import Fold
from opverify.oracle.ops.windows.geometry import Slide

_Uniforms = Mapping[str, Scalar | Sequence[Scalar]]
_LONGEST_LOOP = 8192
"""Taps in one pass. A larger window takes several, which hand their state on."""
_MOST_UNROLLED = 800
"""Taps in one invocation of the stencil."""
_FEWEST_FOR_STENCIL = 1 << 15
"""The stencil is compiled for its window, which fewer outputs do not repay."""


@dataclass(frozen=True)
class Combiner:
    """What combine.wgsl makes of a window. With `columns`, x holds a plane for each tap."""

    kind: Literal["max", "average", "norm", "weighted", "columns"]
    inputs: Mapping[str, Storage]
    uniforms: _Uniforms = field(default_factory=dict)
    indices: Storage | None = None
    power: int = 1
    fold: Fold | None = None
    """For `max`, how elements are ordered."""

    @property
    def reads(self) -> dict[str, Use]:
        return {name: each.read() for name, each in self.inputs.items()}


def slide_windows(build: Builder, slides: Sequence[Slide], combiner: Combiner) -> None:
    """Each output is one window of the input."""
    is_plain = combiner.indices is None and build.output().itemsize < 8 and len(slides) <= 2
    is_small = math.prod(each.kernel for each in slides) * 8 <= _MOST_UNROLLED
    if is_plain and is_small and build.output().size >= _FEWEST_FOR_STENCIL:
        _stencil(build, slides, combiner)
        return
    uniforms = {
        "outputs": [each.count for each in slides],
        "length": [each.length for each in slides],
        "stride": [each.stride for each in slides],
        "before": [each.before % 2**32 for each in slides],
        "step": [each.dilation for each in slides],
    }
    _loop(build, slides, combiner, [each.kernel for each in slides], uniforms, {})


def scatter_windows(build: Builder, slides: Sequence[Slide], combiner: Combiner) -> None:
    """Each input is spread over one window of the output. An output gathers from the windows that it lies in."""
    shared = [math.gcd(each.stride, each.dilation) for each in slides]
    uniforms = {
        "outputs": [each.length for each in slides],
        "length": [each.count for each in slides],
        "step": [-(each.dilation // n) % 2**32 for each, n in zip(slides, shared, strict=True)],
        "tap_step": [each.stride // n for each, n in zip(slides, shared, strict=True)],
        "table": np.cumsum([0] + [each.length for each in slides[:-1]]).tolist(),
    }
    origins = build.table(np.concatenate([_first_windows(each) for each in slides]).astype(np.uint32))
    _loop(build, slides, combiner, [each.overlap for each in slides], uniforms, {"origins": origins.read(2)})


def _first_windows(slide: Slide) -> np.ndarray[tuple[int, int], np.dtype[np.int64]]:
    """For each position, the lowest tap that lands on it and that tap's window; `kernel` if there is none."""
    shared = math.gcd(slide.stride, slide.dilation)
    period, positions = slide.stride // shared, np.arange(slide.length) + slide.before
    taps = positions // shared * pow(slide.dilation // shared, -1, period) % period
    windows = (positions - taps * slide.dilation) // slide.stride
    return np.stack([np.where(positions % shared, slide.kernel, taps), windows], 1)


def _loop(
    build: Builder,
    slides: Sequence[Slide],
    combiner: Combiner,
    turns: list[int],
    uniforms: _Uniforms,
    tables: Mapping[str, Use],
) -> None:
    y, count = build.output(), math.prod(turns)
    state = {"state": build.scratch("uint32", 4 * y.size).write(4)} if count > _LONGEST_LOOP else {}
    results = {"y": y.write()} | ({"indices": combiner.indices.write()} if combiner.indices else {})
    for start in range(0, count, _LONGEST_LOOP):
        part = {"first": list(map(int, np.unravel_index(start, turns))), "count": min(count - start, _LONGEST_LOOP)}
        build.dispatch(
            "window",
            y.size,
            {**combiner.reads, **tables, **state, **(results if start + _LONGEST_LOOP >= count else {})},
            {**combiner.uniforms, **uniforms, **part, "turns": turns, "kernel": [each.kernel for each in slides]},  # type: ignore[dict-item]
            rank=len(slides),
            kind=combiner.kind,
            power=combiner.power,
            fold=combiner.fold,
            has_indices=combiner.indices is not None,
            resumes=start > 0,
        )


def _stencil(build: Builder, slides: Sequence[Slide], combiner: Combiner) -> None:
    down, across = (Slide(1, 1, 1), *slides)[-2:]
    y, lanes = build.output(), 1 if across.count % 4 else 4
    patch = min(4 if lanes == 4 else 8, down.count, _MOST_UNROLLED // (lanes * down.kernel * across.kernel))
    bands = math.ceil(down.count / patch)
    patch = math.ceil(down.count / bands)
    reads = combiner.reads | {"x": combiner.inputs["x"].read(1 if across.length % 4 else lanes)}
    build.dispatch(
        "stencil",
        y.size // down.count * bands // lanes,
        reads | {"y": y.write(lanes)},
        {
            **combiner.uniforms,
            "bands": bands,
            "length": [down.length, across.length // reads["x"].lanes],
            "outputs": [down.count, across.count // lanes],
        },
        rank=len(slides),
        kind=combiner.kind,
        power=combiner.power,
        fold=combiner.fold,
        patch=patch,
        # On an H100 the pools gain from this, and a depthwise convolution loses.
        sure_rows=0 if combiner.kind == "weighted" else down.count - (bands - 1) * patch,
        # Without the lengths, so that one pipeline serves many sizes.
        down=Slide(0, 0, down.kernel, down.stride, down.dilation, down.before),
        across=Slide(0, 0, across.kernel, across.stride, across.dilation, across.before),
    )
