"""GatedRMSNorm: an RMS normalisation of each head, times the activation of a gate."""

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.broadcast import with_rank
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.normalisations.base import RowNormalization, draw_epsilon, draw_parameter
from opverify.oracle.ops.normalisations.standardize import Activation, silu
from opverify.types.case import Case
from opverify.types.dtypes import Array

_ACTIVATIONS = {"silu": "silu", "swish": "silu", "sigmoid": "sigmoid"}
_MOST_DRAWN_HEADS = 32


class GatedRMSNorm(RowNormalization, ops=["com.microsoft.GatedRMSNorm"]):
    statistic = "mean_square"
    gate_position = 2

    def _configure(self, rank: int) -> None:
        node, scale = self.node, self.node.input("scale")
        if rank < 1:
            node.refuse("X", "needs an axis, and is a scalar")
        *leading, hidden = self.x.shape
        if len(scale.shape) != 1 or not scale.size or hidden % scale.size:
            node.refuse("scale", f"must have rank 1 and a length that divides {hidden}, not shape {list(scale.shape)}")
        self._require_shape([self.gate_position], self.x.shape)
        self.view, self.axes, self.split_axis = (*leading, hidden // scale.size, scale.size), [rank], rank - 1
        self.parameter_shapes = {1: with_rank(scale.shape, rank + 1)}
        self.activation = _ACTIVATIONS[node.choice("activation", _ACTIVATIONS)]

    def _precision(self) -> Precision:
        """The definition computes in float32, whatever the tensors' dtype."""
        return Precision.of(self.node, self.x.dtype, "float32")

    def _twin_constants(self) -> dict[int, int]:
        return super()._twin_constants() | {self.gate_position: 1}

    def _activation(self, part: Chunk) -> Activation:
        gates = self.node.input("gate").numpy()[part]
        function = silu if self.activation == "silu" else functions.sigmoid

        def gated(y: Estimate, size: Array, chunk: Chunk) -> tuple[Estimate, Array]:
            gate = function(Estimate.read(y.precision, gates[chunk]))
            return y * gate, size * np.abs(gate.value)

        return gated

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank, dtype = generator.rank(1, 4), generator.dtype()
        shape = generator.shape(rank, filled=[rank - 1])
        heads = generator.pick([n for n in range(1, _MOST_DRAWN_HEADS + 1) if shape[-1] % n == 0])
        x, scale = generator.tensor(dtype, shape), draw_parameter(generator, dtype, [shape[-1] // heads])
        return generator.case(
            [x, scale, generator.tensor(dtype, shape)],
            activation=generator.pick(list(_ACTIVATIONS), "activation"),
            epsilon=draw_epsilon(generator),
        )
