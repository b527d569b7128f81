"""MatMulNBitsQkv."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from types import MappingProxyType

from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.judging.twins import Twins, weight_twins
from opverify.oracle.ops.block_quantised import cases
from opverify.oracle.ops.block_quantised.product import Signs
from opverify.oracle.ops.block_quantised.projections import (
    TWIN_RTOL,
    Projected,
    Projections,
    draw_projection,
    draw_shared_inputs,
)
from opverify.oracle.ops.normalisations.base import draw_epsilon
from opverify.types.case import Case
from opverify.types.dtypes import Array


class MatMulNBitsQkv(Projections, ops=["com.microsoft.MatMulNBitsQkv"]):
    columns_of = MappingProxyType({"q_": "Nq", "k_": "Nkv", "v_": "Nkv"})

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.outputs = [*(each.outputs[0] for each in self.projections), *self.sum_outputs]

    def answers(self) -> list[Answer]:
        def block(projected: Projected, chunk: Chunk, bounded: bool) -> Block:
            estimate, norm = projected(chunk, bounded)
            return estimate.block(self.a.dtype, norm)

        pairs = zip(self.projections, self.projected(), strict=True)
        return [*(each.answer(partial(block, projected)) for each, projected in pairs), *self.sum_answers()]

    def twins(self) -> Twins | None:
        def inputs(weights: Array, signs: Signs) -> Mapping[int, Array]:
            stored = (each.stored(weights, signs) for each in self.projections)
            return self.unit_inputs(signs) | {position: array for each in stored for position, array in each.items()}

        if not self.can_have_twins:
            return None
        fewest_columns = min(each.columns for each in self.projections)
        return weight_twins(self.node, fewest_columns, self.a.shape[-1], inputs, is_exact=False, rtol=TWIN_RTOL)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, bits, extents = generator.dtype(), cases.draw_bits(generator), cases.draw_extents(generator)
        inputs, has_sum = draw_shared_inputs(generator, dtype, extents, ["rms", "skip"])
        shared = replace(extents, columns=ceil_div(extents.columns, generator.pick([1, 2, 4])))
        for each in (extents, shared, shared):
            inputs += draw_projection(generator, dtype, each, bits)
        return generator.case(
            inputs,
            len(cls.columns_of) + has_sum,
            K=extents.terms,
            Nq=extents.columns,
            Nkv=shared.columns,
            bits=bits,
            block_size=extents.block,
            epsilon=draw_epsilon(generator),
            accuracy_level=cases.draw_accuracy_level(generator),
        )
