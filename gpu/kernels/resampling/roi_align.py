"""RoiAlign."""

import math

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.codegen.teams import team_for
from opverify.oracle.ops.resampling.roi_align import RoiAlign

_SAMPLES_PER_MEMBER = 256
"""A bin with more samples is shared by a team."""


@kernel(RoiAlign, without=["float64"])
def roi_align(op: RoiAlign, build: Builder) -> None:
    y = build.output()
    team = team_for(math.ceil(op.most_samples / _SAMPLES_PER_MEMBER), build.workgroup_size)
    build.dispatch(
        "roi_align",
        y.size * team,
        {"x": build.input().read(), "rois": build.input(1).read(), "images": build.input(2).read(), "y": y.write()},
        {
            "channels": op.x.shape[1],
            "length": op.x.shape[2:],
            "bins": op.bins,
            "ratio": op.ratio,
            "scale": float(op.scale),
            "team": team,
        },
        pooling=op.pooling,
        is_half_pixel=op.is_half_pixel,
    )
