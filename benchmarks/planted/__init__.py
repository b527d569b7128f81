"""Faults to plant in kernels. Each states beforehand the cause that a right diagnosis names.

`STARTER_FAULTS` are edits to the WGSL starters. `NUMPY_FAULTS` are changes to small numpy kernels.
Both are gathered from each module's FAULTS.
"""

import pkgutil
from importlib import import_module
from types import SimpleNamespace

from benchmarks.planted.numpy_kernel import ChangedKernel
from benchmarks.planted.starter import EditedStarter

__all__ = ["NUMPY_FAULTS", "STARTER_FAULTS", "ChangedKernel", "EditedStarter", "Fault", "candidate_of"]

Fault = EditedStarter | ChangedKernel
_MODULES = [import_module(found.name) for found in pkgutil.walk_packages(__path__, f"{__name__}.")]
_FAULTS: list[Fault] = [fault for module in _MODULES for fault in getattr(module, "FAULTS", [])]
STARTER_FAULTS = [fault for fault in _FAULTS if isinstance(fault, EditedStarter)]
NUMPY_FAULTS = [fault for fault in _FAULTS if isinstance(fault, ChangedKernel)]
# A worker process finds a function by its name.
FAULTY = SimpleNamespace(**{f"number_{n}": fault.function(is_faulty=True) for n, fault in enumerate(NUMPY_FAULTS)})
HONEST = SimpleNamespace(**{f"number_{n}": fault.function(is_faulty=False) for n, fault in enumerate(NUMPY_FAULTS)})


def candidate_of(fault: ChangedKernel, is_faulty: bool = True) -> str:
    """What `--with` takes for the kernel with or without the fault."""
    namespace = "FAULTY" if is_faulty else "HONEST"
    return f"python:{__name__}:{namespace}.number_{NUMPY_FAULTS.index(fault)}"
