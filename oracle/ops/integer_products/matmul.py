"""MatMulInteger and QLinearMatMul."""

import numpy as np

from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.integer_products.base import IntegerProduct
from opverify.oracle.ops.integer_products.cases import Factor, draw_dtypes, draw_inputs
from opverify.oracle.ops.products.matmul import MatrixProduct, draw_matmul_shapes
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape


def _for_each_line(shape: Shape, factor: int) -> Shape:
    """The shape of one number for each row of the first factor, or for each column of the second."""
    return (*shape[:-1], 1) if factor == 0 else (*shape[:-2], 1, shape[-1])


class IntegerMatMul(IntegerProduct, MatrixProduct, ops=["MatMulInteger", "QLinearMatMul"]):
    def parameter_shapes(self, factor: int, position: int) -> tuple[Shape, Shape]:
        shape, given = self.factors[factor].shape, self.node.input(position).shape
        if len(shape) == 1:
            self.node.refuse(position, f"must hold one element for a vector, not shape {list(given)}")
        wanted = _for_each_line(shape, factor)
        own = (*given, 1) if factor == 0 and len(given) == 1 else given
        if len(own) > len(wanted) or any(n not in (1, full) for n, full in zip(own[::-1], wanted[::-1], strict=False)):
            line = ("row", "column")[factor]
            self.node.refuse(
                position, f"needs one element, or one for each {line} as in {list(wanted)}, not {list(given)}"
            )
        if len(self.factors[1 - factor].shape) > 1:
            return own, own
        # Beside a vector, the output lacks the axis along which the parameter is constant.
        return own, own[:-1] if factor == 0 else (*own[:-2], own[-1])

    def picked(self, factor: int, index: tuple[slice | Array, ...]) -> Array:
        """Centred as they are needed, since all of a model's weights in int16 would be twice the case."""
        levels = self.factors[factor].numpy()
        zeros = np.broadcast_arrays(levels, self.zero_point(factor))[1]
        return self.centre(factor, np.asarray(levels.squeeze()[index]), np.asarray(zeros.squeeze()[index]))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtypes, (terms, shapes) = draw_dtypes(generator), draw_matmul_shapes(generator)
        factors = []
        for factor, (dtype, shape) in enumerate(zip(dtypes, map(tuple, shapes), strict=True)):
            parameter_shape: Shape = generator.pick([(), (), (1,)])
            if len(shape) > 1 and generator.flag(("per_row", "per_column")[factor], one_in=(5, 2)[factor]):
                is_listed = len(shape) == 2 and not generator.flag(one_in=4)
                parameter_shape = (shape[factor - 2],) if is_listed else _for_each_line(shape, factor)
            factors.append(Factor(dtype, shape, parameter_shape))
        return generator.case(draw_inputs(generator, factors, terms))
