"""Functions of one operand and no attributes, from Abs to Tanh."""

from collections.abc import Callable

import numpy as np

from opverify.dtypes import Array
from oracle import accuracy
from oracle.answer import Block
from oracle.elementwise import Elementwise
from oracle.node import Node

_EXACT: dict[str, Callable[..., Array]] = {
    "Abs": np.abs,
    "Neg": np.negative,
    "Sign": np.sign,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Not": np.logical_not,
    "BitwiseNot": np.invert,
    "Relu": lambda x, out=None: np.maximum(x, 0, out=out),
}
# Each function, and its error from the operand, the result and the size of an ulp.
_INEXACT: dict[str, tuple[Callable[[Array], Array], Callable[[Array, Array, float], Array | float]]] = {
    "Reciprocal": (np.reciprocal, lambda x, y, ulp: accuracy.DIVISION_ULPS * ulp * np.abs(y)),
    "Sqrt": (np.sqrt, lambda x, y, ulp: (2 + accuracy.DIVISION_ULPS) * ulp * y),
    "Exp": (np.exp, accuracy.exp_error),
    "Log": (np.log, accuracy.log_error),
    "Sin": (np.sin, accuracy.wave_error),
    "Cos": (np.cos, accuracy.wave_error),
    "Tan": (np.tan, accuracy.tan_error),
    "Asin": (np.arcsin, accuracy.arcsine_error),
    "Acos": (np.arccos, accuracy.arcsine_error),
    "Atan": (np.arctan, lambda x, y, ulp: accuracy.coarse(4096, ulp) * np.abs(y)),
    "Sinh": (np.sinh, lambda x, y, ulp: accuracy.exp_error(x, np.abs(y) + 1, ulp) + ulp * np.abs(y)),
    "Cosh": (np.cosh, lambda x, y, ulp: accuracy.exp_error(x, y, ulp) + ulp * y),
    "Tanh": (np.tanh, lambda x, y, ulp: accuracy.tanh_error(ulp)),
    "Asinh": (np.arcsinh, lambda x, y, ulp: ulp * (10 + 3 * np.abs(y))),
    # Near 1, x * x - 1 cancels, and the root magnifies what is lost.
    "Acosh": (np.arccosh, lambda x, y, ulp: ulp * (10 + 3 * y + (x > 1) / np.sqrt(x * x - 1 + ulp))),
    "Atanh": (np.arctanh, lambda x, y, ulp: ulp * (4 + 3 * np.abs(y))),
    "Erf": (accuracy.erf, lambda x, y, ulp: accuracy.erf_error(ulp)),
}


class ExactFunction(Elementwise, ops=list(_EXACT)):
    since = 1
    rounds = False

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.nan_may_act_as = (0.0,) if node.op in ("Relu", "Sign") else ()
        self.native = _EXACT[node.op]

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        return Block(_EXACT[self.node.op](operands[0]))


class Function(Elementwise, ops=list(_INEXACT)):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._function, self._error = _INEXACT[node.op]
        self.native = self._function if node.op in ("Reciprocal", "Sqrt") else None

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        (x,) = operands
        y = self._function(x)
        if x.dtype.kind != "f":
            # Erf took integers before opset 13. From 4 on, erf rounds to 1 in float32; from 6 on, in float64.
            ends = np.trunc(y), np.trunc(y.astype(np.float32))
            low, high = np.minimum(*ends).astype(x.dtype), np.maximum(*ends).astype(x.dtype)
            return Block(ends[0].astype(x.dtype), span=(low, high))
        return self.inexact(y, bounded, lambda: self._error(x, y, self.ulp))
