"""MaxPool, AveragePool and LpPool."""

import numpy as np

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.reductions.fold import Fold
from opverify.gpu.kernels.windows.combiner import Combiner
from opverify.gpu.kernels.windows.sliding import slide_windows
from opverify.oracle.core.readings import NAN_IGNORED
from opverify.oracle.ops.windows.average_pool import AveragePool
from opverify.oracle.ops.windows.lp_pool import LpPool
from opverify.oracle.ops.windows.max_pool import MaxPool


@kernel(MaxPool)
def max_pool(op: MaxPool, build: Builder) -> None:
    uniforms = {"index_stride": op.index_strides}
    indices = build.output(1) if len(op.outputs) == 2 else None
    fold = Fold("rank" if indices else "extreme", op.x.dtype, skips_nan=NAN_IGNORED in op.node.readings)
    slide_windows(build, op.slides, Combiner("max", {"x": build.input()}, uniforms, indices, fold=fold))


@kernel(AveragePool, without=["float64"])
def average_pool(op: AveragePool, build: Builder) -> None:
    counted = [slide.counted(op.counts_padding) for slide in op.slides]
    uniforms = {"low": [np.int32(low) for low, _ in counted], "high": [np.int32(high) for _, high in counted]}
    slide_windows(build, op.slides, Combiner("average", {"x": build.input()}, uniforms))


@kernel(LpPool, without=["float64"])
def lp_pool(op: LpPool, build: Builder) -> None:
    slide_windows(build, op.slides, Combiner("norm", {"x": build.input()}, power=op.p))
