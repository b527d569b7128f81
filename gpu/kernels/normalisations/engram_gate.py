"""EngramGate."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.codegen.teams import team_within_loop_limit
from opverify.oracle.ops.normalisations.engram_gate import LEAST_DOT, EngramGate

_INPUTS = ("key", "query", "value", "key_norm_scale", "query_norm_scale")


@kernel(EngramGate)
def engram_gate(op: EngramGate, build: Builder) -> None:
    rows, team = op.key.size // op.hidden, team_within_loop_limit(op.hidden, build.workgroup_size)
    uses = {name: build.input(name).read() for name in _INPUTS} | {"y": build.output().write()}
    if len(op.outputs) > 1:
        uses |= {"conv_norm_scale": build.input("conv_norm_scale").read(), "normed": build.output(1).write()}
    sizes = {"rows": rows, "team": team, "streams": op.streams, "hidden": op.hidden}
    build.dispatch("engram_gate", rows * team, uses, sizes | {"epsilon": float(op.epsilon), "least_dot": LEAST_DOT})
