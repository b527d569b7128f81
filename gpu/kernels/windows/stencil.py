"""Plans stencil.wgsl: small windows on one or two axes, unrolled over a patch of outputs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.kernels.windows.combiner import Combiner
from opverify.oracle.ops.windows.geometry import Slide

LARGEST_WINDOW = 100
_MOST_UNROLLED = 8 * LARGEST_WINDOW
"""The taps of all the outputs in one patch."""
_VECTOR_LANES = 4
_TALLEST_PATCH = 8
_TALLEST_VECTOR_PATCH = 4


@dataclass(frozen=True)
class _Reads:
    """The inputs that a patch reads, as offsets from its first window."""

    rows: tuple[tuple[int, tuple[tuple[int, int], ...]], ...]
    """Each input row, with the pairs of a patch row and a window row that read it."""
    columns: tuple[int, ...]
    """These are negative as far as the padding reaches."""
    units: tuple[int, ...]
    """The loads that hold those columns."""

    @classmethod
    def of(cls, down: Slide, across: Slide, patch: int, lanes: int, input_lanes: int) -> "_Reads":
        readers = defaultdict(list)
        for row in range(patch):
            for tap in range(down.kernel):
                readers[row * down.stride + tap * down.dilation].append((row, tap))
        rows = tuple((offset, tuple(readers[offset])) for offset in sorted(readers))
        origins = [lane * across.stride - across.before for lane in range(lanes)]
        columns = dict.fromkeys(origin + tap * across.dilation for origin in origins for tap in range(across.kernel))
        units = dict.fromkeys(column // input_lanes for column in columns)
        return cls(rows, tuple(columns), tuple(units))


def apply_stencil(build: Builder, slides: Sequence[Slide], combiner: Combiner) -> None:
    y, across = combiner.target or build.output(), slides[-1]
    down = slides[0] if len(slides) == 2 else Slide(1, 1, 1)
    lanes = _VECTOR_LANES if across.count % _VECTOR_LANES == 0 else 1
    input_lanes = lanes if across.length % _VECTOR_LANES == 0 else 1

    # The output's rows are cut into bands of nearly equal height. A patch is as tall as a band.
    tallest = _TALLEST_PATCH if lanes == 1 else _TALLEST_VECTOR_PATCH
    tallest = min(tallest, _MOST_UNROLLED // (lanes * down.kernel * across.kernel))
    bands = math.ceil(down.count / tallest)
    patch = math.ceil(down.count / bands)
    last_band = down.count - (bands - 1) * patch
    build.dispatch(
        "stencil",
        y.size // down.count * bands // lanes,
        combiner.uses | {"x": combiner.inputs["x"].read(input_lanes), "y": y.write(lanes)},
        {
            **combiner.uniforms,
            "bands": bands,
            "length": [down.length, across.length // input_lanes],
            "outputs": [down.count, across.count // lanes],
        },
        rank=len(slides),
        patch=patch,
        reads=_Reads.of(down, across, patch, lanes, input_lanes),
        # These rows are stored without a test. On an H100 the pools gain from that, and a depthwise convolution loses.
        sure_rows=0 if combiner.kind == "weighted" else last_band,
        down=_without_lengths(down),
        across=_without_lengths(across),
        **combiner.constants,
    )


def _without_lengths(slide: Slide) -> Slide:
    """Lengths are uniforms, so that one pipeline serves many sizes."""
    return Slide(0, 0, slide.kernel, slide.stride, slide.dilation, slide.before)
