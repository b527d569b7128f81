"""MaxPool, AveragePool and LpPool."""

import numpy as np

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.reductions.fold import Fold
from opverify.gpu.kernels.windows.sliding import Combiner, slide_windows
from opverify.oracle.core.readings import NAN_IGNORED
from opverify.oracle.ops.windows.pool import AveragePool, LpPool, MaxPool


@kernel(MaxPool)
def max_pool(op: MaxPool, build: Builder) -> None:
    uniforms = {"index_stride": op.index_strides}
    indices = build.output(1) if len(op.outputs) == 2 else None
    fold = Fold("rank" if indices else "extreme", op.x.dtype, skips_nan=NAN_IGNORED in op.node.readings)
    slide_windows(build, op.slides, Combiner("max", {"x": build.input()}, uniforms, indices, fold=fold))


@kernel(AveragePool, without=["float64"])
def average_pool(op: AveragePool, build: Builder) -> None:
    lows, highs = zip(*(map(np.int32, each.counted(op.counts_padding)) for each in op.slides), strict=True)
    slide_windows(build, op.slides, Combiner("average", {"x": build.input()}, {"low": lows, "high": highs}))


@kernel(LpPool, without=["float64"])
def lp_pool(op: LpPool, build: Builder) -> None:
    slide_windows(build, op.slides, Combiner("norm", {"x": build.input()}, power=op.p))
