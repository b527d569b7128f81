"""GemmaRotaryEmbedding."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.map import Operand, apply
from opverify.oracle.ops.rotary.gemma import OPERANDS, GemmaRotaryEmbedding


@kernel(GemmaRotaryEmbedding)
def gemma_rotary_embedding(op: GemmaRotaryEmbedding, build: Builder) -> None:
    shape, formula = op.outputs[0].shape, "a * cosine(c) + b * sine(c)"
    angles = Operand.broadcast(build.input("emb"), op.angle_shape, shape)
    for position, names in enumerate(OPERANDS):
        states = [Operand.broadcast(build.input(name), shape, shape) for name in names]
        apply(build, formula, [*states, angles], build.output(position), shape, libraries=["floats", "functions"])
