"""Where a peer or a published test is wrong, or a case is out of reach: one module for each family,
beside the `conditions` that they share and the exceptions of `hugging_face`.

A module may define PEER_FAULTS, a list of PeerFault, and EXCEPTIONS, a list of Excepted.
"""

import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from opverify import Case, Verdict


@dataclass(frozen=True)
class PeerFault:
    peer: str
    """`onnxruntime` for its CPU provider, or `reference` for onnx.reference."""
    name: str
    applies: Callable[[Case, Verdict], bool]
    """Whether a disagreement on a case of the example's family is this fault. Keep it narrow."""
    example: Case
    """A small case with `expected` worked out from the spec, which the peer gets wrong."""


@dataclass(frozen=True)
class Excepted:
    pattern: str
    """Matches the whole name of a node test, or of a case in the shared files."""
    status: str
    """What the built-in kernels get instead of `pass`."""
    reason: str


def _gather(name):
    modules = [import_module(found.name) for found in pkgutil.iter_modules(__path__, f"{__name__}.")]
    return [each for module in modules for each in getattr(module, name, [])]


PEER_FAULTS = _gather("PEER_FAULTS")
EXCEPTIONS = _gather("EXCEPTIONS")


def expected_status(name):
    return next((each.status for each in EXCEPTIONS if re.fullmatch(each.pattern, name)), "pass")
