"""Functions of one operand and no attributes, from Abs to Tanh."""

from collections.abc import Callable

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.core.answer import Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import FORMULA_BREAKS_DOWN
from opverify.oracle.ops.elementwise.base import Elementwise
from opverify.types.dtypes import Array, is_float

_EXACT: dict[str, Callable[[Array], Array]] = {
    "Abs": np.abs,
    "Neg": np.negative,
    "Sign": np.sign,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Not": np.logical_not,
    "BitwiseNot": np.invert,
    "Relu": lambda x: np.maximum(x, 0),
}
_INEXACT: dict[str, Callable[[Estimate], Estimate]] = {
    "Reciprocal": lambda x: 1 / x,
    "Sqrt": functions.sqrt,
    "Exp": functions.exp,
    "Log": functions.log,
    "Sin": functions.sin,
    "Cos": functions.cos,
    "Tan": functions.tan,
    "Asin": functions.asin,
    "Acos": functions.acos,
    "Atan": functions.atan,
    "Sinh": functions.sinh,
    "Cosh": functions.cosh,
    "Tanh": functions.tanh,
    "Asinh": functions.asinh,
    "Acosh": functions.acosh,
    "Atanh": functions.atanh,
    "Erf": functions.erf,
}
_RELATIVELY_ACCURATE = ("Reciprocal", "Sqrt", "Exp", "Atan")
"""These have relative errors. The other functions have absolute ones near 0, so 1 is their natural size."""


class ExactFunction(Elementwise, ops=list(_EXACT)):
    since = 1
    rounds = False

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.nan_may_act_as = (0.0,) if node.op in ("Relu", "Sign") else ()

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        return Block(_EXACT[self.node.op](operands[0]))


class Function(Elementwise, ops=list(_INEXACT)):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if node.op != "Reciprocal":
            self.breakdown = FORMULA_BREAKS_DOWN

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        function = _INEXACT[self.node.op]
        if not is_float(self.dtype):
            # Erf took integers before opset 13. From 4 on, erf rounds to 1 in float32; from 6 on, in float64.
            y = function(*self.estimates([operands[0].astype(np.float64)], False)).value
            via_float64, via_float32 = (np.trunc(each).astype(self.dtype) for each in (y, y.astype(np.float32)))
            return Block(via_float64, span=(np.minimum(via_float64, via_float32), np.maximum(via_float64, via_float32)))
        size = None if self.node.op in _RELATIVELY_ACCURATE else 1.0
        return function(*self.estimates(operands, bounded)).block(self.dtype, size)
