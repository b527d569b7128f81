"""MoE and QMoE. A route is one of a token's k choices, and has a row of float32 between the passes."""

import math

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.codegen.teams import team_within_loop_limit
from opverify.gpu.kernels.experts.weights import weights_of
from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.ops.experts.activation import INTERLEAVED
from opverify.oracle.ops.experts.layer import Layer
from opverify.oracle.ops.experts.moe import MoE
from opverify.oracle.ops.experts.routing import SPARSE_BAND

_MOST_ROUTING_TURNS = 1 << 15
"""Some drivers end an invocation's loops after 65,535 turns."""
_TERMS_PER_TURN = 8
_FUNCTIONS = {
    "identity": "gate",
    "relu": "keep_nan(gate, max(gate, 0.0))",
    "relu2": "keep_nan(gate, max(gate, 0.0) * max(gate, 0.0))",
    "gelu": "tanh_gelu(gate)",
    "geglu": "tanh_gelu(gate)",
    "silu": "swish(gate, 1.0)",
    "swiglu": "swish(gate, p.alpha)",
}


@kernel(MoE)
def moe(op: MoE, build: Builder) -> None:
    chosen, weights = _route(op, build)
    projected = [_project(build, layer, build.input(), chosen, routes_per_row=op.k) for layer in op.first_layers]
    results = _project(build, op.last_layer, _activate(op, build, projected), chosen, routes_per_row=1)
    y = build.output()
    uses = {"results": results.read(), "weights": weights.read(), "y": y.write()}
    build.dispatch("expert_mix", y.size, uses, {"k": op.k, "hidden": op.hidden})


def _route(op: MoE, build: Builder) -> tuple[Storage, Storage]:
    """Each route's expert, and its weight."""
    if op.experts * (op.k + 2) > _MOST_ROUTING_TURNS:
        raise Unsupported(f"choosing {op.k:,} of {op.experts:,} experts takes the built-in kernel too many turns")
    chosen, weights = build.scratch("uint32", op.tokens * op.k), build.scratch("float32", op.tokens * op.k)
    uses = {"logits": build.input("router_probs").read(), "chosen": chosen.write(), "weights": weights.write()}
    if op.node.optional("router_weights"):
        uses["values"] = build.input("router_weights").read()
    build.dispatch(
        "expert_routing",
        op.tokens,
        uses,
        {"experts": op.experts, "k": op.k, "band": SPARSE_BAND, "normalises": int(op.normalises)},
        is_sparse=op.is_sparse,
    )
    return chosen, weights


def _project(build: Builder, layer: Layer, x: Storage, chosen: Storage, routes_per_row: int) -> Storage:
    y, weights = build.scratch("float32", chosen.size * layer.rows), weights_of(layer, build)
    team = team_within_loop_limit(ceil_div(layer.terms, _TERMS_PER_TURN), build.workgroup_size)
    uses = {"x": x.read(), "chosen": chosen.read(), "y": y.write()} | weights.uses
    if layer.bias:
        uses["bias"] = build.input(layer.bias_name).read()
    sizes = {"results": y.size, "team": team, "rows": layer.rows, "terms": layer.terms, "per_row": routes_per_row}
    build.dispatch("expert_layer", y.size * team, uses, weights.uniforms | sizes, None, **weights.constants)
    return y


def _activate(op: MoE, build: Builder, projected: list[Storage]) -> Storage:
    activation, y = op.activation, build.scratch("float32", op.tokens * op.k * op.inter)
    is_interleaved, is_limited = activation.fusion == INTERLEAVED, math.isfinite(activation.limit)
    uses = {"gates": projected[0].read(), "y": y.write()}
    if activation.fusion or len(projected) > 1:
        uses["linears"] = projected[-1].read()
    build.dispatch(
        "expert_activation",
        y.size,
        uses,
        {
            "inter": op.inter,
            "row_length": op.first_layers[0].rows,
            "stride": 2 if is_interleaved else 1,
            "linear_start": activation.parts(op.inter)[1].start if activation.fusion else 0,
            "alpha": float(activation.alpha),
            "beta": float(activation.beta),
            "limit": float(activation.limit),
        },
        function=_FUNCTIONS[activation.function],
        limited=("result" if activation.limits_result else "gate") if is_limited else None,
    )
    return y
