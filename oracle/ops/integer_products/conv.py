"""ConvInteger and QLinearConv."""

import math

import numpy as np

from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.integer_products.base import IntegerProduct
from opverify.oracle.ops.integer_products.cases import Factor, draw_dtypes, draw_inputs
from opverify.oracle.ops.products.conv import ForwardConvolution
from opverify.oracle.ops.products.conv_cases import draw_conv_shapes
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape

_TYPICAL_PRODUCT = 4096


class IntegerConv(IntegerProduct, ForwardConvolution, ops=["ConvInteger", "QLinearConv", "com.microsoft.QLinearConv"]):
    """The padding holds x's zero point, so it adds nothing."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if self.has_channels_last:
            self.uncut = (len(self.x.shape) - 1,)

    def parameter_shapes(self, factor: int, position: int) -> tuple[Shape, Shape]:
        given, filters = self.node.input(position).shape, self.w.shape[0]
        if factor == 0:
            self.node.refuse(position, f"must hold one element, not shape {list(given)}")
        if given != (filters,):
            self.node.refuse(position, f"must hold one element or have the shape [{filters}], not {list(given)}")
        ones = (1,) * len(self.kernel)
        return (filters, 1, *ones), (filters,) if self.has_channels_last else (filters, *ones)

    def elements(self, factor: int) -> Array:
        stored = super().elements(factor)
        return np.moveaxis(stored, -1, 1) if factor == 0 and self.has_channels_last else stored

    def exact_sums(self, chunk: Chunk, floats: type) -> Array:
        if not self.has_channels_last:
            return super().exact_sums(chunk, floats)
        return np.moveaxis(super().exact_sums((chunk[0], chunk[-1], *chunk[1:-1]), floats), 1, -1)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtypes, (x, w, attributes) = draw_dtypes(generator), draw_conv_shapes(generator)
        if generator.has("channels_last") and generator.flag("channels_last"):
            x, attributes["channels_last"] = (x[0], *x[2:], x[1]), 1
        one: Shape = generator.pick([(), (), (1,)])
        factors = [Factor(dtypes[0], x, one), Factor(dtypes[1], w, w[:1] if generator.flag("per_channel") else one)]
        terms = math.prod(w[1:])
        inputs = draw_inputs(generator, factors, terms)
        if generator.has("B") and generator.flag("bias"):
            largest = round(_TYPICAL_PRODUCT * math.sqrt(terms))
            inputs.append(generator.random().integers(-largest, largest + 1, w[:1], np.int32))
        return generator.case(inputs, **attributes)
