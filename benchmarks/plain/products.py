"""MatMul, Gemm and Einsum."""

import numpy as np

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array


def _product(call: Call, a: Array, b: Array) -> Array:
    """A vector counts as one row on the left and as one column on the right."""
    y = call.order.matmul(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    return y.squeeze(tuple(axis for axis, factor in ((-2, a), (-1, b)) if factor.ndim == 1))


def _gemm(call: Call) -> Array:
    a, b, c = call.x, call.inputs[1], call.optional(2)
    a = a.swapaxes(-1, -2) if call.attributes["transA"] and a.ndim > 1 else a
    y = call.number("alpha") * _product(call, a, b.T if call.attributes["transB"] else b)
    return np.asarray(y if c is None or call.number("beta") == 0 else y + call.number("beta") * c)


def _einsum(call: Call) -> Array:
    return np.asarray(np.einsum(call.attributes["equation"], *call.inputs, optimize=call.order.kind == "library"))


IMPLEMENTATIONS: dict[str, Implementation] = {
    "MatMul": lambda call: _product(call, *call.inputs),
    "Gemm": _gemm,
    "Einsum": _einsum,
}
