"""The Reduce operators, the global pools, ArgMax and ArgMin."""

from functools import partial

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.reductions.fold import Fold
from opverify.gpu.kernels.reductions.fold_axes import fold_axes
from opverify.oracle.core.readings import NAN_IGNORED
from opverify.oracle.ops.reductions.arg_extreme import ArgExtreme
from opverify.oracle.ops.reductions.global_max_pool import GlobalMaxPool
from opverify.oracle.ops.reductions.reduce import Reduce

FOLDS = {
    "Sum": partial(Fold, "sum"),
    "Mean": partial(Fold, "sum", last_step="mean"),
    "Max": partial(Fold, "extreme"),
    "Min": partial(Fold, "extreme", order="smallest"),
    "Prod": partial(Fold, "product"),
    "L1": partial(Fold, "sum", power=1),
    "L2": partial(Fold, "sum", power=2, last_step="sqrt"),
    "Lp": partial(Fold, "sum", power="p", last_step="root"),
    "SumSquare": partial(Fold, "sum", power=2),
    "LogSum": partial(Fold, "sum", last_step="log"),
    "LogSumExp": partial(Fold, "exponentials"),
}


@kernel(Reduce, note="float64 only in ReduceSum, L1, Prod, Max and Min; no 64-bit integers under a root or logarithm")
def reduce(op: Reduce, build: Builder) -> None:
    fold = FOLDS[op.kind](op.x.dtype, skips_nan=NAN_IGNORED in op.node.readings)
    fold_axes(build, fold, op.x.shape, op.axes, build.output(), {"power": float(op.p)})


@kernel(GlobalMaxPool)
def global_max_pool(op: GlobalMaxPool, build: Builder) -> None:
    fold = Fold("extreme", op.x.dtype, skips_nan=NAN_IGNORED in op.node.readings)
    fold_axes(build, fold, op.x.shape, range(2, len(op.x.shape)), build.output())


@kernel(ArgExtreme)
def arg_extreme(op: ArgExtreme, build: Builder) -> None:
    fold = Fold("rank", op.x.dtype, order="largest" if op.largest else "smallest", prefers_last=op.last)
    fold_axes(build, fold, op.x.shape, [op.axis], build.output())
