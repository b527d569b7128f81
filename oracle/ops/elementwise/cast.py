"""Cast and CastLike."""

from functools import partial

import numpy as np

from opverify.oracle.bounds.estimate import finite_or_zero
from opverify.oracle.bounds.precision import FLOAT32_ROUNDOFF
from opverify.oracle.core.answer import Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.core.type_codes import TYPE_CODES, named_dtype
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.elementwise.base import Elementwise, draw_operands
from opverify.oracle.ops.elementwise.small_floats import Narrowing, draw_narrowing, is_among
from opverify.types.case import Case
from opverify.types.dtypes import (
    COMPACT_DTYPES,
    NUMPY_DTYPES,
    SMALL_FLOATS,
    Array,
    float_info,
    integer_range,
    is_float,
    round_floats,
    saturate,
    widened,
)

CAST_ROUNDS_OTHERWISE = Reading(
    "cast_rounds_otherwise", "a float cast to an integer of 2 or 4 bits is truncated, or its ties go away from zero"
)


class Cast(Elementwise, ops=["Cast", "CastLike"]):
    rounds = False

    def __init__(self, node: Node) -> None:
        dtype = named_dtype(node, "to") if node.op == "Cast" else node.input("target_type").dtype
        if dtype is None:
            node.refuse("to", "0 is not the number of an ONNX type")
        super().__init__(node, dtype, [node.input(0)])
        self.narrowing = Narrowing.of(node, dtype) if dtype in SMALL_FLOATS else None
        self.rounds_to_integer = is_float(node.input(0).dtype) and dtype in COMPACT_DTYPES and not is_float(dtype)

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        (x,) = operands
        if self.dtype == "bool":
            return Block(x != 0)
        if self.narrowing:
            return self._to_small_float(x, self.narrowing)
        if self.rounds_to_integer:
            return self._to_narrow_integer(x)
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

    def _to_small_float(self, x: Array, narrowing: Narrowing) -> Block:
        wide = x.astype(np.float64)
        block, nearest = Block(narrowing.apply(wide)), round_floats(wide, "float32")
        if (is_inexact := np.isfinite(wide) & (nearest != wide)).any():
            # The way may lead through either neighbouring float32.
            away = np.copysign(np.inf, wide - nearest).astype(np.float32)
            other = np.where(is_inexact, np.nextafter(nearest, away), nearest)
            allowed = [block.values, narrowing.apply(nearest), narrowing.apply(other)]
            block.also_right = partial(is_among, allowed=allowed)
        return self.undefined_at(block, narrowing.is_undefined(wide))

    def _to_narrow_integer(self, x: Array) -> Block:
        """Rounds to nearest even. Out of range, ONNX's notes keep the low bits and its node tests have 0."""
        low, high = integer_range(self.dtype)

        def low_bits(whole: Array) -> Array:
            return np.asarray((finite_or_zero(whole) % (high - low + 1) - low) % (high - low + 1) + low, np.int8)

        whole = np.rint(x)
        is_outside = ~((whole >= low) & (whole <= high))
        block = Block(low_bits(whole), also_right=lambda actual: is_outside & (widened(actual) == 0))
        if (whole != x).any() and self.node.reads(CAST_ROUNDS_OTHERWISE):
            truncated, ties_away = low_bits(np.trunc(x)), low_bits(np.trunc(x + np.copysign(0.5, x)))
            block = block.also_accepting(lambda actual: (widened(actual) == truncated) | (widened(actual) == ties_away))
        return self.undefined_at(block, is_outside)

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
        (x,) = draw_operands(generator, 1, among=NUMPY_DTYPES)
        target = generator.output_dtype("to", NUMPY_DTYPES)
        attributes = draw_narrowing(generator, target)
        if generator.op == "Cast":
            return generator.case([x], to=TYPE_CODES[target], **attributes)
        return generator.case([x, generator.tensor(target, generator.pick([(), (2,), (0,)]))], **attributes)
