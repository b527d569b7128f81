"""Is this WebGPU result for this ONNX operator right, and if not, why?"""

from importlib import import_module
from pathlib import Path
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
    from opverify.client.http import Client
    from opverify.formats import load_cases
    from opverify.types.case import Case
    from opverify.types.device import Device
    from opverify.types.program import Program
    from opverify.types.tensor import Tensor
    from opverify.types.verdict import Verdict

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

# A checkout keeps oracle/, gpu/ and service/ beside this package and links to them. Git on Windows makes no links.
if not Path(__file__).with_name("oracle").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

# Imported on first use, so that `opverify --help` and the GPU worker start quickly.
_HOMES = {
    "Case": "types.case",
    "Client": "client.http",
    "Device": "types.device",
    "Program": "types.program",
    "Tensor": "types.tensor",
    "Verdict": "types.verdict",
    "load_cases": "formats",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'opverify' has no attribute {name!r}")
    return getattr(import_module(f"opverify.{_HOMES[name]}"), name)
