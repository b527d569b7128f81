"""Operators as someone would honestly write them in float32 numpy, from the ONNX spec. The bounds must pass them."""

from typing import Any

import numpy as np

from benchmarks.plain import elementwise, normalisations, products, quantisation, reductions, resampling, windows
from benchmarks.plain.call import Call, Implementation
from benchmarks.plain.resampling import resize
from opverify.types.dtypes import Array, is_float

__all__ = ["IMPLEMENTATIONS", "compute", "resize"]

_ON_FLOATS: dict[str, Implementation] = {
    **elementwise.IMPLEMENTATIONS,
    **normalisations.IMPLEMENTATIONS,
    **products.IMPLEMENTATIONS,
    **reductions.IMPLEMENTATIONS,
    **windows.IMPLEMENTATIONS,
}
IMPLEMENTATIONS: dict[str, Implementation] = {
    **_ON_FLOATS,
    **quantisation.IMPLEMENTATIONS,
    **resampling.IMPLEMENTATIONS,
}


def compute(*inputs: Array | None, op: str, opset: int, **attributes: Any) -> list[Array]:
    """Every output that the operator has, also the optional ones."""
    if op not in IMPLEMENTATIONS:
        raise NotImplementedError(f"there is no plain {op}")
    call = Call(op, opset, inputs, attributes)
    if op in _ON_FLOATS and not is_float(call.dtype.name):
        raise NotImplementedError("only floats")
    with np.errstate(all="ignore"):
        result = IMPLEMENTATIONS[op](call)
        if isinstance(result, list):
            return result
        return [call.narrowed(result) if op in _ON_FLOATS else np.asarray(result)]
