"""Faults to plant in kernels. Each states beforehand the cause that a right diagnosis names.

`FAULTS` are edits to the WGSL starters. `NUMPY_FAULTS` are changes to small numpy kernels, one module to a family.
"""

from types import SimpleNamespace

from benchmarks.planted import normalisations, products, quantisation, reductions, softmaxes, windows
from benchmarks.planted.fault import ChangedKernel
from benchmarks.planted.starters import FAULTS, EditedStarter

__all__ = ["FAULTS", "NUMPY_FAULTS", "ChangedKernel", "EditedStarter", "Fault", "candidate_of"]

Fault = EditedStarter | ChangedKernel
_FAMILIES = (products, windows, reductions, softmaxes, normalisations, quantisation)
NUMPY_FAULTS = [fault for family in _FAMILIES for fault in family.FAULTS]
# A worker process finds a function by its name.
FAULTY = SimpleNamespace(**{f"number_{n}": fault.function(is_faulty=True) for n, fault in enumerate(NUMPY_FAULTS)})
HONEST = SimpleNamespace(**{f"number_{n}": fault.function(is_faulty=False) for n, fault in enumerate(NUMPY_FAULTS)})


def candidate_of(fault: ChangedKernel, is_faulty: bool = True) -> str:
    """What `--with` takes for the kernel with or without the fault."""
    return f"python:{__name__}:{'FAULTY' if is_faulty else 'HONEST'}.number_{NUMPY_FAULTS.index(fault)}"
