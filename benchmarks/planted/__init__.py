"""Faults to plant in kernels. Each states beforehand the cause that a right diagnosis names.

`STARTER_FAULTS` are edits to the WGSL starters. `NUMPY_FAULTS` are changes to small numpy kernels.
"""

from types import SimpleNamespace

from benchmarks.planted.movement import reshape
from benchmarks.planted.normalisations import normalization, softmax
from benchmarks.planted.numpy_kernel import ChangedKernel
from benchmarks.planted.products import conv, matmul
from benchmarks.planted.quantisation import quantize
from benchmarks.planted.reductions import global_max_pool, reduce
from benchmarks.planted.resampling import pad, resize
from benchmarks.planted.starter import EditedStarter
from benchmarks.planted.windows import max_unpool, pool

__all__ = ["NUMPY_FAULTS", "STARTER_FAULTS", "ChangedKernel", "EditedStarter", "Fault", "candidate_of"]

Fault = EditedStarter | ChangedKernel
STARTER_FAULTS = [*resize.FAULTS, *pad.FAULTS, *global_max_pool.FAULTS, *max_unpool.FAULTS, *reshape.FAULTS]
NUMPY_FAULTS = [
    *matmul.FAULTS,
    *conv.FAULTS,
    *pool.FAULTS,
    *reduce.FAULTS,
    *softmax.FAULTS,
    *normalization.FAULTS,
    *quantize.FAULTS,
]
# A worker process finds a function by its name.
FAULTY = SimpleNamespace(**{f"number_{n}": fault.function(is_faulty=True) for n, fault in enumerate(NUMPY_FAULTS)})
HONEST = SimpleNamespace(**{f"number_{n}": fault.function(is_faulty=False) for n, fault in enumerate(NUMPY_FAULTS)})


def candidate_of(fault: ChangedKernel, is_faulty: bool = True) -> str:
    """What `--with` takes for the kernel with or without the fault."""
    namespace = "FAULTY" if is_faulty else "HONEST"
    return f"python:{__name__}:{namespace}.number_{NUMPY_FAULTS.index(fault)}"
