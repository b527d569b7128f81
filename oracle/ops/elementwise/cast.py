"""Cast and CastLike."""

import numpy as np

from opverify.oracle.bounds.precision import FLOAT32_ROUNDOFF
from opverify.oracle.core.answer import Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.type_codes import TYPE_CODES, named_dtype
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.elementwise.base import Elementwise, draw_operands
from opverify.types.case import Case
from opverify.types.dtypes import Array, float_info, integer_range, is_float, round_floats, saturate


class Cast(Elementwise, ops=["Cast", "CastLike"]):
    rounds = False

    def __init__(self, node: Node) -> None:
        dtype = named_dtype(node, "to") if node.op == "Cast" else node.input("target_type").dtype
        if dtype is None:
            node.refuse("to", "0 is not the number of an ONNX type")
        super().__init__(node, dtype, [node.input(0)])

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        (x,) = operands
        if self.dtype == "bool":
            return Block(x != 0)
        return self._to_float(x, bounded) if is_float(self.dtype) else self._to_integer(x)

    def _to_float(self, x: Array, bounded: bool) -> Block:
        y = x if x.dtype.kind == "f" else x.astype(np.float64)
        if not bounded or self.dtype == "float64":
            return Block(y)
        # WGSL may convert to either neighbouring float32, and 16-bit types are reached by way of that.
        y = y.astype(np.float64)
        magnitude = np.maximum(np.abs(y), float(float_info("float32").smallest_normal))
        is_inexact = round_floats(y, self.dtype) != y
        return Block(y, FLOAT32_ROUNDOFF * magnitude * is_inexact)

    def _to_integer(self, x: Array) -> Block:
        """Integers wrap around. Floats are truncated, and ONNX defines no result for those out of range."""
        if x.dtype.kind != "f" or self._is_all_in_range(x):
            return Block(x.astype(self.dtype))
        low, high = integer_range(self.dtype)
        whole = np.trunc(x)
        is_in_range = (whole >= low) & (whole < float(high + 1))
        return self.undefined_at(Block(saturate(x, self.dtype)), ~is_in_range)

    def _is_all_in_range(self, x: Array) -> bool:
        low, high = integer_range(self.dtype)
        return low <= float(x.min()) and float(x.max()) < high + 1

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        (x,) = draw_operands(generator, 1)
        target = generator.output_dtype("to")
        if generator.op == "Cast":
            return generator.case([x], to=TYPE_CODES[target])
        return generator.case([x, generator.tensor(target, generator.pick([(), (2,), (0,)]))])
