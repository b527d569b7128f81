"""OneHot."""

import math

from gpu.builder import Builder
from gpu.families.fold import lanes_within
from gpu.registry import kernel
from oracle.ops.one_hot import OneHot


@kernel(OneHot)
def one_hot(op: OneHot, build: Builder) -> None:
    indices, y = build.input(), build.output()
    lanes = lanes_within(y, most=4)
    build.dispatch(
        "one_hot",
        math.ceil(y.size / lanes),
        {"indices": indices.read(), "values": build.input(2).read(), "y": y.write(lanes)},
        {"depth": op.depth, "inner": math.prod(op.indices.shape[op.axis :]), "last": indices.size - 1},
        wraps=op.wraps,
    )
