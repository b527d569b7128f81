"""LRN."""

import math

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.codegen.units import lanes_within
from opverify.oracle.ops.normalisations.lrn import LRN

_WIDEST_WINDOW = 16384
"""One invocation loops over its whole window, and loops must stay short."""


@kernel(LRN, without=["float64"], note=f"windows of up to {_WIDEST_WINDOW:,} channels")
def lrn(op: LRN, build: Builder) -> None:
    x, channels, plane = build.input(), op.x.shape[1], math.prod(op.x.shape[2:])
    if min(op.window, channels) > _WIDEST_WINDOW:
        raise Unsupported(f"the built-in LRN kernel adds up at most {_WIDEST_WINDOW:,} channels")
    lanes = lanes_within(x, plane)
    sizes = {"units": plane // lanes, "channels": channels, "before": op.before, "after": op.after}
    numbers = {"gain": float(op.gain), "bias": float(op.bias), "beta": float(op.beta)}
    build.dispatch("lrn", x.size // lanes, {"x": x.read(lanes), "y": build.output().write(lanes)}, sizes | numbers)
