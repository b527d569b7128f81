"""OneHot."""

import math

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.codegen.units import lanes_within
from opverify.oracle.ops.indexing.one_hot import OneHot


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
