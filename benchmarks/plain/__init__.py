"""Operators as someone would honestly write them in float32 numpy, from the ONNX spec. The bounds must pass them."""

import pkgutil
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.plain.call import Call, Implementation
from benchmarks.plain.resampling import resize
from opverify.spec.outputs import positions_of
from opverify.spec.schemas import find_schema
from opverify.types.dtypes import Array, is_float

__all__ = ["IMPLEMENTATIONS", "compute", "resize"]

IMPLEMENTATIONS: dict[str, Implementation] = {}
_ON_FLOATS: set[str] = set()
"""Those whose first input must be a float, and whose lone output is rounded to its dtype. A module may list
the others in ANY_DTYPE."""
for _found in pkgutil.iter_modules(__path__, f"{__name__}."):
    _module = import_module(_found.name)
    IMPLEMENTATIONS |= getattr(_module, "IMPLEMENTATIONS", {})
    _ON_FLOATS |= set(getattr(_module, "IMPLEMENTATIONS", {})) - set(getattr(_module, "ANY_DTYPE", []))


def compute(*inputs: Array | None, op: str, opset: int, output_names: list[str], **attributes: Any) -> list[Array]:
    """The outputs in `output_names`, or as many of them as the implementation has."""
    if op not in IMPLEMENTATIONS:
        raise NotImplementedError(f"there is no plain {op}")
    call = Call(op, opset, inputs, attributes)
    if op in _ON_FLOATS and not is_float(call.dtype.name):
        raise NotImplementedError("only floats")
    with np.errstate(all="ignore"):
        result = IMPLEMENTATIONS[op](call)
        if isinstance(result, list):
            positions = positions_of(find_schema(op, opset), output_names)
            return [result[position] for position in positions if position < len(result)]
        return [call.narrowed(result) if op in _ON_FLOATS else np.asarray(result)]
