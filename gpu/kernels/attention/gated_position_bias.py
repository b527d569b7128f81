"""GatedRelativePositionBias: a gate for each query and head, and then their product with the rows of the bias."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.map import Operand, apply
from opverify.gpu.kernels.recurrences.inputs import given
from opverify.gpu.kernels.recurrences.turns import require_turns
from opverify.oracle.ops.attention.gated_position_bias import GatedRelativePositionBias


@kernel(GatedRelativePositionBias)
def gated_position_bias(op: GatedRelativePositionBias, build: Builder) -> None:
    require_turns((op.width + 2) * op.columns // 2)
    shape = op.outputs[0].shape
    gates = build.scratch("float32", op.batch * op.heads * op.length)
    uses = given(op, build, x="query_layer", x_bias="query_bias", weight="weight", bias="bias", eco_a="eco_a")
    uses |= given(op, build, offsets="token_offset")
    sizes = {"tokens": op.tokens, "heads": op.heads, "length": op.length, "width": op.width, "half": op.columns // 2}
    build.dispatch("position_gates", gates.size, {**uses, "gates": gates.write()}, sizes)
    factors = [
        Operand.broadcast(gates, (*shape[:-1], 1), shape),
        Operand.broadcast(build.input("rel_pos"), (1, *shape[1:]), shape),
    ]
    apply(build, "a * b", factors, build.output(), shape)
