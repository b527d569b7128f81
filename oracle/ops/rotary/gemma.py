"""GemmaRotaryEmbedding, which is given the angles themselves, and each element's partner with its sign."""

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, spread_over
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.ops.rotary.base import draw_head_shape
from opverify.types.case import Case

OPERANDS = (("q", "q_rot"), ("k", "k_rot"))
"""For each output, what the cosine multiplies and what the sine does."""


class GemmaRotaryEmbedding(Operator, ops=["com.microsoft.GemmaRotaryEmbedding"]):
    lacking_peers = ("onnxruntime",)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        q = node.input("q")
        if len(q.shape) != 4:
            node.refuse("q", f"must have rank 4, not shape {list(q.shape)}")
        batch, _, sequence, head_size = q.shape
        wanted = {"emb": (batch, sequence, head_size), "q_rot": q.shape, "k": q.shape, "k_rot": q.shape}
        for name, shape in wanted.items():
            if (given := node.input(name).shape) != shape:
                node.refuse(name, f"must have shape {list(shape)}, not {list(given)}")
        self.angle_shape = (batch, 1, sequence, head_size)
        """With which `emb` broadcasts to the other inputs."""
        self.outputs = [node.output(q.dtype, q.shape)] * len(OPERANDS)

    def answers(self) -> list[Answer]:
        return [self._answer(names) for names in OPERANDS]

    def _answer(self, names: tuple[str, str]) -> Answer:
        output, angles = self.outputs[0], self.node.input("emb").numpy().reshape(self.angle_shape)
        operands = [self.node.input(name).numpy() for name in names]
        precision = Precision.of(self.node, output.dtype, working="float32")

        def block(chunk: Chunk, bounded: bool) -> Block:
            working = precision.tracking(bounded)
            angle = Estimate.read(working, spread_over(angles, chunk))
            # The definition is a graph, which rounds to float16 after each function and each product.
            first, second = (
                (Estimate.read(working, x[chunk]) * function(angle).stored_as(output.dtype)).stored_as(output.dtype)
                for x, function in zip(operands, (functions.cos, functions.sin), strict=True)
            )
            return (first + second).block(output.dtype, np.hypot(first.value, second.value))

        return Answer(output, block)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        batch, _, sequence, head_size = shape = draw_head_shape(generator)
        dtype = generator.pick(["float16"], "dtype")
        states = [generator.tensor(dtype, shape) for _ in range(4)]
        return generator.case([generator.tensor("float32", (batch, sequence, head_size), among=ORDINARY), *states])
