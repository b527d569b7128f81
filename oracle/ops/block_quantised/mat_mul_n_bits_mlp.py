"""MatMulNBitsMlp."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from types import MappingProxyType

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import FORMULA_BREAKS_DOWN
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.judging.twins import Twins, weight_twins
from opverify.oracle.ops.block_quantised import cases
from opverify.oracle.ops.block_quantised.product import Signs
from opverify.oracle.ops.block_quantised.projections import TWIN_RTOL, Projections, draw_projection, draw_shared_inputs
from opverify.oracle.ops.elementwise.activations import ACTIVATIONS
from opverify.oracle.ops.normalisations.base import draw_epsilon
from opverify.types.case import Case
from opverify.types.dtypes import Array

_STEEPEST = 1.1
"""The largest slope of SiLU."""


def _silu(x: Estimate) -> Estimate:
    y: Estimate = ACTIVATIONS["Swish"](Estimate(x.precision.breaking_down_under(FORMULA_BREAKS_DOWN), x.value), 1)

    def inherited() -> Array:
        # Below 0 the slope stays under (1 - t) exp(t), which only rises with t.
        highest = np.minimum(finite_or_zero(x.value) + x.error, 0)
        return np.asarray(_STEEPEST * (1 - highest) * np.exp(highest) * x.error)

    return replace(y, precision=x.precision, overflows=y.overflows | x.overflows).off_by(inherited)


class MatMulNBitsMlp(Projections, ops=["com.microsoft.MatMulNBitsMlp"]):
    columns_of = MappingProxyType({"gate_": "N", "up_": "N"})

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        node.choice("activation", ["silu"])
        self.outputs = [self.projections[0].outputs[0], *self.sum_outputs]

    def answers(self) -> list[Answer]:
        dtype, projected = self.a.dtype, self.projected()

        def block(chunk: Chunk, bounded: bool) -> Block:
            (gate, gate_norm), (up, up_norm) = (each(chunk, bounded) for each in projected)
            activated = _silu(gate.stored_as(dtype)).stored_as(dtype)
            y = activated * up.stored_as(dtype)
            if gate_norm is None or up_norm is None:
                return y.block(dtype)
            return y.block(dtype, gate_norm * np.abs(up.value) + np.abs(activated.value) * up_norm)

        return [self.projections[0].answer(block), *self.sum_answers()]

    def twins(self) -> Twins | None:
        """By turns, one projection has the long sums, and the other is 1."""

        def inputs(tested: int, weights: Array, signs: Signs) -> Mapping[int, Array]:
            only_first = np.eye(1, weights.shape[1], dtype=np.int8)
            arrays = self.unit_inputs(signs)
            for number, each in enumerate(self.projections):
                no_bias = partial(np.zeros, dtype=np.int8)
                arrays |= each.stored(weights if number == tested else only_first, no_bias)
            return arrays

        columns, terms = self.projections[0].columns, self.a.shape[-1]
        of_gate, of_up = (weight_twins(self.node, columns, terms, partial(inputs, n), False, TWIN_RTOL) for n in (0, 1))
        if of_gate is None or of_up is None or not self.can_have_twins:
            return None
        return Twins(2 * of_gate.needed, lambda n: (of_gate, of_up)[n % 2].twin(n // 2), of_gate.elements)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, bits, extents = generator.dtype(), cases.draw_bits(generator), cases.draw_extents(generator)
        inputs, has_sum = draw_shared_inputs(generator, dtype, extents, ["none", "rms", "skip"])
        for _ in cls.columns_of:
            inputs += draw_projection(generator, dtype, extents, bits)
        return generator.case(
            inputs,
            1 + has_sum,
            K=extents.terms,
            N=extents.columns,
            bits=bits,
            block_size=extents.block,
            activation="silu",
            epsilon=draw_epsilon(generator),
            accuracy_level=cases.draw_accuracy_level(generator),
        )
