"""GridSample."""

import math

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.codegen.teams import next_power_of_two
from opverify.oracle.core.readings import ROUND_INTEGERS
from opverify.oracle.ops.resampling.grid_sample import GridSample
from opverify.types.dtypes import integer_range, is_float

_CHANNELS = 8
_CUBIC_CHANNELS = 4
"""The channels that share one invocation's positions and weights."""
_CUBIC_WIDTH = 4


@kernel(GridSample, note="64-bit types only with nearest, and no float64 grid")
def grid_sample(op: GridSample, build: Builder) -> None:
    x = build.input()
    images, channels, *points = op.outputs[0].shape
    if op.grid.dtype == "float64" or (op.width > 1 and x.itemsize == 8):
        raise Unsupported("WGSL has no arithmetic on 64-bit types; the kernel only moves such elements")
    together = min(_CUBIC_CHANNELS if op.width == _CUBIC_WIDTH else _CHANNELS, next_power_of_two(channels))
    bands = math.ceil(channels / together)
    build.dispatch(
        "grid_sample",
        images * bands * math.prod(points),
        {"x": x.read(), "grid": build.input(1).read(), "y": build.output().write()},
        {
            "points": math.prod(points),
            "bands": bands,
            "channels": channels,
            "area": math.prod(op.lengths),
            "length": op.lengths,
        },
        rank=len(op.lengths),
        width=op.width,
        together=together,
        padding=op.padding,
        aligns_corners=op.aligns_corners,
        clamps_locations=op.clamps_locations,
        integer_range=None if is_float(x.dtype) else integer_range(x.dtype),
        rounds=ROUND_INTEGERS in op.node.readings,
    )
