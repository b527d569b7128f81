"""QuantizeLinear and DequantizeLinear, for a whole tensor, along an axis, or in blocks."""

from functools import partial
from typing import Any

import numpy as np

from opverify.oracle.bounds.estimate import DIVISION_ULPS, finite_or_zero, relative
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.compute.shapes import ceil_div, with_axis
from opverify.oracle.core.answer import Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.core.type_codes import TYPE_CODES, named_dtype
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.ops import FLOAT32_INTEGERS
from opverify.oracle.ops.elementwise.base import Elementwise, draw_operands
from opverify.oracle.ops.elementwise.small_floats import Narrowing, draw_narrowing, is_among
from opverify.types.case import Case
from opverify.types.dtypes import (
    EXPONENT_ONLY,
    NUMPY_DTYPES,
    Array,
    Shape,
    integer_range,
    is_float,
    round_floats,
    saturate,
    widened,
)
from opverify.types.tensor import Tensor

FLOAT_ZERO_POINT_IGNORED = Reading(
    "float_zero_point_ignored", "the zero point of a float8 or float4 counts as 0, whatever its value"
)
_FLOATS = ("float32", "float16", "bfloat16", "float64")
_SCALE_HAS_X_DTYPE_SINCE = 19
_EXPONENT_SCALE_SINCE = 24


class Scaled(Elementwise):
    """The operands are x, the scale, and the zero point if there is one."""

    def __init__(self, node: Node, dtype: str) -> None:
        x, scale, zero = node.input(0), node.input(1), node.optional(2)
        super().__init__(node, dtype, [x])
        if zero is not None and zero.shape != scale.shape and (zero.size, scale.size) != (1, 1):
            node.refuse(2, f"must have the scale's shape {list(scale.shape)}, not {list(zero.shape)}")
        self.axis, self.block = 0, 1
        """Along `axis`, `block` neighbours share a scale."""
        self.operands += [scale] if zero is None else [scale, zero]
        self.shapes += [self._scale_shape(x.shape, scale)] * (len(self.operands) - 1)

    def _scale_shape(self, shape: Shape, scale: Tensor) -> Shape:
        node, block = self.node, self.node.attributes.get("block_size", 0)
        if block < 0:
            node.refuse("block_size", f"must not be negative, and is {block}")
        if scale.size == 1 and len(scale.shape) <= 1:
            return ()
        if "axis" not in node.attributes:
            node.refuse(1, f"must hold one element at this opset, not shape {list(scale.shape)}")
        (self.axis,) = node.axes("axis", [node.attributes["axis"]], len(shape))
        before, length, after = shape[: self.axis], shape[self.axis], shape[self.axis + 1 :]
        wanted = (*before, ceil_div(length, block), *after) if block else (length,)
        if scale.shape != wanted:
            node.refuse(1, f"must be a scalar or have shape {list(wanted)}, not {list(scale.shape)}")
        self.block = max(min(block, length), 1)
        return wanted if block else (length,) + (1,) * len(after)

    def zero_point(self, given: list[Array]) -> Array:
        """From what is `given` after x and the scale."""
        if not given:
            return np.zeros(1)
        (zero,), is_of_floats = given, is_float(self.operands[2].dtype)
        return np.zeros(1) if is_of_floats and zero.any() and self.node.reads(FLOAT_ZERO_POINT_IGNORED) else zero

    def part(self, position: int, chunk: Chunk) -> Array:
        if position == 0 or self.block == 1:
            return super().part(position, chunk)
        cut = chunk[self.axis]
        blocks = super().part(position, with_axis(chunk, self.axis, slice(None)))
        return blocks.take(np.arange(cut.start, cut.stop) // self.block, self.axis)


def _draw_scale(generator: CaseGenerator, shape: Shape, dtype: str) -> tuple[Array, dict[str, Any]]:
    """The scale, and the attributes that say how it applies."""
    kinds = ["tensor"]
    if generator.has("axis"):
        kinds.append("axis")
    if generator.has("block_size") and generator.size != "large":
        kinds.append("block")
    kind = generator.pick(kinds if shape else kinds[:1], "granularity")
    scale_shape: Shape = ()
    attributes = {}
    if kind != "tensor":
        attributes["axis"] = axis = generator.axis(len(shape))
        scale_shape = (shape[axis],)
        if kind == "block":
            attributes["block_size"] = block = generator.pick([2, 3, 4, 16])
            scale_shape = with_axis(shape, axis % len(shape), ceil_div(shape[axis], block))
    # Powers of two make exact ties.
    powers = generator.random().uniform(-6, 2, scale_shape)
    scale = np.asarray(2 ** (np.rint(powers) if generator.flag("exact_scale") else powers))
    return round_floats(scale, dtype) if is_float(dtype) else np.asarray(np.ceil(scale), dtype), attributes


def _draw_zero_point(generator: CaseGenerator, dtype: str, shape: Shape) -> Tensor:
    if not is_float(dtype):
        return generator.tensor(dtype, shape)
    # That of a float is nearly always 0.
    if generator.flag("float_zero_point", one_in=4):
        return generator.tensor(dtype, shape, ORDINARY)
    return Tensor.model_validate({"dtype": dtype, "shape": shape, "generate": {"kind": "constant", "value": 0}})


class QuantizeLinear(Scaled, ops=["QuantizeLinear"]):
    def __init__(self, node: Node) -> None:
        zero, named = node.optional(2), named_dtype(node, "output_dtype")
        if zero is not None and named not in (None, zero.dtype):
            node.refuse("output_dtype", f"names {named}, but the zero point is {zero.dtype}")
        super().__init__(node, zero.dtype if zero else named or "uint8")
        scale = self.operands[1].dtype
        self.divides_in = named_dtype(node, "precision", _FLOATS) or (scale if scale in _FLOATS else "float32")
        self.narrowing = Narrowing.of(node, self.dtype) if is_float(self.dtype) else None

    def _quantized(self, quotient: Array, zero: Array) -> Array:
        """Rounds, adds the zero point and clips. float32 is wide enough, since it holds every level exactly."""
        if self.narrowing:
            return self.narrowing.apply(quotient.astype(np.float64) + zero)
        levels = np.rint(quotient, dtype=np.float64 if quotient.itemsize == 8 else np.float32)
        levels += zero.astype(levels.dtype)
        np.clip(levels, *integer_range(self.dtype), out=levels)
        return widened(saturate(levels, self.dtype) if np.isnan(levels.max()) else levels.astype(self.dtype))

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        x, scale, *given_zero = (each.astype(np.float64, copy=False) for each in operands)
        zero = self.zero_point(given_zero)
        exact = x / scale
        quotient = round_floats(x, self.divides_in) / round_floats(scale, self.divides_in)
        block = Block(self._quantized(quotient, zero))
        if bounded:
            ends = [block.values, *(self._quantized(end, zero) for end in self._quotient_ends(exact, x, scale, zero))]
            if self.narrowing:
                block.also_right = partial(is_among, allowed=ends)
            else:
                block.span = np.min(ends, axis=0), np.max(ends, axis=0)
        return self.undefined_at(block, self.narrowing.is_undefined(exact) if self.narrowing else np.isnan(exact))

    def _quotient_ends(self, exact: Array, x: Array, scale: Array, zero: Array) -> list[Array]:
        """The least and the greatest quotient that an inexact division may give. `exact` is x / scale."""
        ulp = 2 * Precision.of(self.node, "float32" if self.divides_in == "float64" else self.divides_in).roundoff
        # Dividing by a power of two is exact on every device, so a tie must go to the even side.
        # Only converting a large x to float32 may still round.
        is_power_of_two = np.abs(np.frexp(scale)[0]) == 0.5
        conversion_ulps = np.abs(x) > FLOAT32_INTEGERS
        ulps = np.where(is_power_of_two, conversion_ulps, 1 + DIVISION_ULPS)
        ends = [exact * (1 + side * ulps * ulp) for side in (-1, 1)]
        if not self.narrowing or not zero.any():
            return ends
        # A float's zero point is added before the rounding, and that sum rounds too.
        lost = finite_or_zero(relative(exact + zero, ulp * (zero != 0)))
        return [np.minimum(*ends) - lost, np.maximum(*ends) + lost]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset()
        (x,), dtype = draw_operands(generator, 1), generator.output_dtype("to", NUMPY_DTYPES)
        scale_dtype = x.dtype if version >= _SCALE_HAS_X_DTYPE_SINCE else "float32"
        if version >= _EXPONENT_SCALE_SINCE and generator.flag("exponent_scale", one_in=8):
            scale_dtype = EXPONENT_ONLY
        scale, attributes = _draw_scale(generator, x.shape, scale_dtype)
        attributes |= draw_narrowing(generator, dtype)
        if generator.flag("no_zero_point", one_in=4):
            return generator.case([x, scale], output_dtype=TYPE_CODES[dtype], **attributes)
        return generator.case([x, scale, _draw_zero_point(generator, dtype, scale.shape)], **attributes)


class DequantizeLinear(Scaled, ops=["DequantizeLinear"]):
    def __init__(self, node: Node) -> None:
        dtype = named_dtype(node, "output_dtype") or node.input(1).dtype
        if dtype == EXPONENT_ONLY:
            node.refuse("output_dtype", f"is required, since the output cannot be {dtype} like the scale")
        super().__init__(node, dtype)

    def compute(self, operands: list[Array], bounded: bool) -> Block:
        x, scale, *zero = operands
        y = (x.astype(np.float64) - self.zero_point(zero)) * scale
        # The difference is converted, the scale may be, and their product is rounded.
        return self.inexact(y, bounded, lambda: relative(y, 2 * self.precision.ulp))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        (x,), scale_dtype = draw_operands(generator, 1, among=NUMPY_DTYPES), generator.dtype(1, NUMPY_DTYPES)
        scale, attributes = _draw_scale(generator, x.shape, scale_dtype)
        if scale_dtype == EXPONENT_ONLY or (generator.has("output_dtype") and generator.flag("output_dtype", one_in=4)):
            attributes["output_dtype"] = TYPE_CODES[generator.output_dtype("to")]
        has_zero = x.dtype != "int32" and not generator.flag("no_zero_point", one_in=4)
        return generator.case(
            [x, scale, _draw_zero_point(generator, x.dtype, scale.shape) if has_zero else None], **attributes
        )
