"""Is this WebGPU result for this ONNX operator right, and if not, why?"""

from importlib import import_module
from typing import TYPE_CHECKING

from opverify.errors import (
    CandidateError,
    InvalidCase,
    LimitExceeded,
    NoAdapter,
    NotCovered,
    OpverifyError,
    ServerError,
    Unsupported,
)
from opverify.version import __version__

if TYPE_CHECKING:
    from opverify.case import Case
    from opverify.client import Client
    from opverify.device import Device
    from opverify.formats import load_cases
    from opverify.program import Program
    from opverify.tensor import Tensor
    from opverify.verdict import Verdict

__all__ = [
    "CandidateError",
    "Case",
    "Client",
    "Device",
    "InvalidCase",
    "LimitExceeded",
    "NoAdapter",
    "NotCovered",
    "OpverifyError",
    "Program",
    "ServerError",
    "Tensor",
    "Unsupported",
    "Verdict",
    "__version__",
    "load_cases",
]

# Imported on first use, so that `opverify --help` and the GPU worker start quickly.
_HOMES = {
    "Case": "case",
    "Client": "client",
    "Device": "device",
    "Program": "program",
    "Tensor": "tensor",
    "Verdict": "verdict",
    "load_cases": "formats",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'opverify' has no attribute {name!r}")
    return getattr(import_module(f"opverify.{_HOMES[name]}"), name)
