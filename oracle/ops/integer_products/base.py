"""What the operators share: zero points, exact sums, and scaling those back to levels."""

import threading
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from opverify.oracle.compute.chunks import Chunk, spread_over
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.broadcast import with_rank
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.ops.integer_products.exact import centred, exact_floats, wrapped
from opverify.oracle.ops.integer_products.requantising import Requantising
from opverify.oracle.ops.products.contraction.sum_of_products import SumOfProducts
from opverify.types.dtypes import Array, Shape

WIDE_ACCUMULATOR = Reading("wide_accumulator", "a sum of levels that leaves int32 does not wrap around")
Y_SCALE, Y_ZERO_POINT = 6, 7
"""The inputs of QLinearMatMul and QLinearConv begin with each factor, its scale and its zero point. These follow."""


@dataclass(frozen=True)
class Parameter:
    """A scale or a zero point."""

    position: int
    shape: Shape
    """A zero point broadcasts to its factor with this shape, and a scale to the output."""


class IntegerProduct(SumOfProducts):
    """Sums of products of levels less their zero points. Where there are scales, the sums become levels again."""

    def __init__(self, node: Node) -> None:
        has_scales = node.position("y_scale") is not None
        self.factor_positions = (0, 3) if has_scales else (0, 1)
        super().__init__(node)
        self._centring = threading.Lock()
        self.zero_points: list[Parameter | None] = []
        self.scales: list[Parameter] = []
        """One for each factor, or none at all."""
        for factor, position in enumerate(self.factor_positions):
            at = position + 2
            self.zero_points.append(Parameter(at, self._shapes_of(factor, at)[0]) if node.optional(at) else None)
            if has_scales:
                self.scales.append(Parameter(position + 1, self._shapes_of(factor, position + 1)[1]))
        dtype = "int32"
        if has_scales:
            for position in (Y_SCALE, Y_ZERO_POINT):
                if (given := node.input(position)).size != 1:
                    node.refuse(position, f"must hold one element, not shape {list(given.shape)}")
            dtype = node.input(Y_ZERO_POINT).dtype
        self.outputs = [node.output(dtype, self.outputs[0].shape)]

    def _shapes_of(self, factor: int, position: int) -> tuple[Shape, Shape]:
        return ((), ()) if self.node.input(position).size == 1 else self.parameter_shapes(factor, position)

    @abstractmethod
    def parameter_shapes(self, factor: int, position: int) -> tuple[Shape, Shape]:
        """Validates a parameter of several elements. Gives shapes that broadcast to its factor and to the output."""

    def parameter(self, parameter: Parameter) -> Array:
        return self.node.input(parameter.position).numpy().reshape(parameter.shape)

    def elements(self, factor: int) -> Array:
        with self._centring:
            if ("centred", factor) not in self.kept:
                self.kept["centred", factor] = self.centre(factor, super().elements(factor), self.zero_point(factor))
            return self.kept["centred", factor]

    def zero_point(self, factor: int) -> Array:
        """It broadcasts to the factor."""
        zero = self.zero_points[factor]
        return self.parameter(zero) if zero else np.zeros((), self.factors[factor].dtype)

    def centre(self, factor: int, levels: Array, zero: Array) -> Array:
        """Some of a factor's levels, less their zero points."""
        return centred(levels, zero)

    def _possible_elements(self, factor: int) -> Array:
        """Each level in the factor's range, less each of its zero points."""
        levels = self.factors[factor].numpy()
        in_range = np.arange(int(levels.min()), int(levels.max()) + 1) if levels.size else levels.ravel()
        return self.centre(factor, in_range.astype(levels.dtype), np.unique(self.zero_point(factor))[:, None])

    def exact_sums(self, chunk: Chunk, floats: type) -> Array:
        """Within a chunk of the output, without the bias. `floats` is the type to multiply in."""
        return self.contract(chunk, f"as {floats.__name__}", lambda x: x.astype(floats), floats(0))

    def requantising(self) -> Requantising:
        rank = len(self.outputs[0].shape)
        first, second = (self.parameter(each).reshape(with_rank(each.shape, rank)) for each in self.scales)
        divisor, zero = (self.node.input(position).numpy().reshape((1,) * rank) for position in (Y_SCALE, Y_ZERO_POINT))
        return Requantising(self.node, first, second, divisor, zero)

    def answers(self) -> list[Answer]:
        floats = exact_floats(self._possible_elements(0), self._possible_elements(1), self.terms)
        bias = self.added(self.addend) if self.addend else None
        requantising = self.requantising() if self.scales else None

        def block(chunk: Chunk, bounded: bool) -> Block:
            sums = np.asarray(self.exact_sums(chunk, floats), np.float64)
            if bias is not None:
                sums = sums + spread_over(bias, chunk)
            in_32_bits = wrapped(sums)
            if requantising is None:
                return Block(in_32_bits)
            if (in_32_bits != sums).any() and not self.node.reads(WIDE_ACCUMULATOR):
                sums = in_32_bits.astype(np.float64)
            return requantising.within(chunk).block(sums, bounded)

        return [Answer(self.outputs[0], block, uncut=self.uncut, is_product=True)]
