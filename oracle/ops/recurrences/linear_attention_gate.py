"""LinearAttentionGate: the decay and the update rate that LinearAttention takes."""

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.recurrences.drawing import noise, uniform
from opverify.oracle.ops.recurrences.shapes import require_shape
from opverify.types.case import Case


class LinearAttentionGate(Operator, ops=["com.microsoft.LinearAttentionGate"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.a = node.input("a")
        if not self.a.shape:
            node.refuse("a", "needs a last axis for the heads")
        for name in ("dt_bias", "decay_scale"):
            require_shape(node, name, self.a.shape[-1:])
        require_shape(node, "b", self.a.shape)
        names = node.wanted_outputs(default=1 if node.optional("b") is None else 2)
        if "beta" in names and node.optional("b") is None:
            node.refuse("b", "the output beta requires this input")
        self.outputs = [node.output(self.a.dtype, self.a.shape) for _ in names]

    def answers(self) -> list[Answer]:
        dtype, precision = self.a.dtype, Precision.of(self.node, self.a.dtype)
        a, bias, scale, *b = (each.numpy() for each in self.node.inputs if each is not None)

        def decay(chunk: Chunk, bounded: bool) -> Block:
            x, shift, factor = (
                Estimate.read(precision.tracking(bounded), each)
                for each in (a[chunk], bias[chunk[-1]], scale[chunk[-1]])
            )
            # Softplus is accurate to a share of 1, so the scale is the natural size.
            return (functions.softplus(x + shift) * factor).block(dtype, np.abs(factor.value))

        def beta(chunk: Chunk, bounded: bool) -> Block:
            return functions.sigmoid(Estimate.read(precision.tracking(bounded), b[0][chunk])).block(dtype, 1.0)

        return [Answer(*pair) for pair in zip(self.outputs, (decay, beta), strict=False)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset(since=1)
        dtype, shape = generator.dtype(), generator.shape(3, filled=[2])
        inputs = [
            generator.tensor(dtype, shape),
            noise(generator, "float32", shape[2:], 2.0),
            uniform(generator, "float32", shape[2:], -16.0, -0.1),
        ]
        if generator.flag("b"):
            inputs.append(generator.tensor(dtype, shape))
        return generator.case(inputs, len(inputs) - 2)
