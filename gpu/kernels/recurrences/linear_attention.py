"""LinearAttention and GatedDeltaNet: passes that write a float32 record for each token, and then linear_scan.wgsl."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Scalar, Storage, Use
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.formulas import FUNCTIONS
from opverify.gpu.kernels.elementwise.map import Operand, apply
from opverify.gpu.kernels.movement.strided_copy import fill
from opverify.gpu.kernels.recurrences.inputs import given
from opverify.gpu.kernels.recurrences.turns import passes_over, require_turns
from opverify.oracle.ops.recurrences.gated_delta_net import GatedDeltaNet
from opverify.oracle.ops.recurrences.linear.base import Heads, LinearRecurrence
from opverify.oracle.ops.recurrences.linear_attention import (
    ContribLinearAttention,
    LinearAttention,
    PackedLinearAttention,
)
from opverify.oracle.ops.recurrences.linear_attention_gate import LinearAttentionGate
from opverify.types.dtypes import NUMPY_DTYPES

_QUAD = 4
_WIDEST_KEY = 512
"""A column of the state is kept in registers, with a statement for every four elements."""
_NOTE = f"keys of up to {_WIDEST_KEY} elements"
_SCAN_INVOCATIONS = 32
"""There are few columns, so small workgroups reach more of a GPU."""
_LOG_DECAYS = {"softplus": "-gain * softplus(a)", "sigmoid": "p.lower_bound * sigmoid(gain * a)"}


def _padded(count: int) -> int:
    return -(-count // _QUAD) * _QUAD


@dataclass(frozen=True)
class _Part:
    """Of a token's record."""

    heads: Heads
    padded: int
    """From one head to the next."""
    formula: str = "a"
    uses: Mapping[str, Use] = field(default_factory=dict)
    uniforms: Mapping[str, Scalar] = field(default_factory=dict)


def _parts(op: LinearRecurrence, build: Builder) -> dict[str, _Part]:
    """The queries come first."""
    epsilon = {} if op.epsilon is None else {"epsilon": op.epsilon}
    parts = {
        "query": _Part(op.queries, _padded(op.keys.width), uniforms=epsilon),
        "key": _Part(op.keys, _padded(op.keys.width), uniforms=epsilon),
        "value": _Part(op.values, op.values.width),
    }
    if op.rates:
        parts["rate"] = _Part(op.rates, 1, "sigmoid(a)" if isinstance(op, GatedDeltaNet) and op.squashes_rate else "a")
    if op.decays:
        padded = 1 if op.decays.width == 1 else _padded(op.decays.width)
        parts["decay"] = _Part(op.decays, padded, "exponential(a)")
        if isinstance(op, GatedDeltaNet) and op.gate_activation != "none":
            uniforms = {"lower_bound": op.lower_bound, "bias_width": op.node.input("dt_bias").size // op.values.count}
            formula = f"exponential({_LOG_DECAYS[op.gate_activation]})"
            parts["decay"] = _Part(
                op.decays, padded, formula, given(op, build, bias="dt_bias", a_log="a_log"), uniforms
            )
    return parts


def _write_records(op: LinearRecurrence, build: Builder) -> tuple[Storage, dict[str, Scalar]]:
    """Returns the records, and the uniforms that say where their parts lie."""
    parts, tokens = _parts(op, build), int(op.offsets[-1])
    layout: dict[str, Scalar] = {}
    pitch = 0
    for name, part in parts.items():
        require_turns(2 * part.padded)
        facts = {"start": pitch, "heads": part.heads.count, "width": part.heads.width, "padded": part.padded}
        layout |= {f"{name}_{fact}": value for fact, value in facts.items()}
        pitch += _padded(part.heads.count * part.padded)
    records = build.scratch("float32", tokens * pitch)
    for name, part in parts.items():
        heads = part.heads
        uniforms = {fact: layout[f"{name}_{fact}"] for fact in ("start", "heads", "width", "padded")}
        build.dispatch(
            "linear_record",
            tokens * heads.count,
            {"x": build.input(heads.name).read(), "records": records.write(), **part.uses},
            {**uniforms, "pitch": pitch, "source_pitch": heads.pitch, "source_start": heads.start, **part.uniforms},
            normalises="epsilon" in part.uniforms,
            formula=part.formula,
        )
    return records, layout | {"pitch": pitch, "length": int(np.diff(op.offsets).max(initial=0))}


def _scan(
    op: LinearRecurrence, build: Builder, final: Storage | None, uses: Mapping[str, Use], uniforms: Mapping[str, Scalar]
) -> tuple[Storage, dict[str, Scalar]]:
    """`uses` and `uniforms` are those that only some operators have. Returns what `_write_records` does."""
    height, width, heads = op.keys.width, op.values.width, op.values.count
    if height > _WIDEST_KEY:
        raise Unsupported(f"the built-in kernel takes {_NOTE}, not {height}")
    matrices, group = (len(op.offsets) - 1) * heads, op.output_heads // heads
    states = build.scratch("float32", matrices * height * width)
    if op.node.optional(op.state_name) is None:
        fill(build, np.zeros((), np.float32), states)
    else:
        initial, strides = build.input(op.state_name), (1, height) if op.is_value_major else (width, 1)
        # Of a window of states, only the last is read.
        source = Operand(initial, (height * width, *strides), start=initial.size - states.size)
        apply(build, "a", [source], states, (matrices, height, width))
    records, layout = _write_records(op, build)
    for first, last in passes_over(int(layout["length"]), turns_per_step=group + 2):
        build.dispatch(
            "linear_scan",
            matrices * width,
            {"records": records.read(_QUAD), "states": states.write(), "y": build.output().write(), **uses},
            {
                **layout,
                **uniforms,
                "heads": heads,
                "group": group,
                "scale": op.scale,
                "first_step": first,
                "last_step": last,
            },
            _SCAN_INVOCATIONS,
            key_width=height,
            decays=op.decays and ("head" if op.decays.width == 1 else "element"),
            retrieves=op.is_delta,
        )
    if final and op.is_value_major:
        apply(build, "a", [Operand(states, (height * width, 1, width))], final, (matrices, width, height))
    elif final:
        apply(build, "a", [Operand(states, (1,))], final, (states.size,))
    return records, layout


@kernel(LinearAttention, ContribLinearAttention, note=_NOTE)
def linear_attention(op: PackedLinearAttention, build: Builder) -> None:
    uses, uniforms = {}, {}
    if op.kept_count:
        kept = build.output(len(op.outputs) - 1)
        if op.kept_per_sequence > op.length:
            fill(build, np.zeros((), NUMPY_DTYPES[kept.dtype]), kept)
        uses["kept"] = kept.write()
        uniforms = {
            "kept_count": op.kept_per_sequence,
            "kept_stride0": op.kept_strides[0],
            "kept_stride1": op.kept_strides[1],
        }
    _scan(op, build, None if op.window else build.output(1), uses, uniforms)


@kernel(GatedDeltaNet, note=_NOTE)
def gated_delta_net(op: GatedDeltaNet, build: Builder) -> None:
    outputs = {name: build.output(position) for position, name in enumerate(op.output_names)}
    offsets = given(op, build, offsets="cu_seqlens")
    if not op.capacity or "state_update" not in outputs:
        _scan(op, build, outputs.get("final_state"), offsets, {})
        return
    deltas, capacity = build.scratch("float32", op.delta_count * op.update_widths[2]), {"capacity": op.capacity}
    records, layout = _scan(op, build, outputs.get("final_state"), {**offsets, "deltas": deltas.write()}, capacity)
    updates = outputs["state_update"]
    uses = {"records": records.read(), "deltas": deltas.read(), "y": updates.write(), **offsets}
    uses |= given(op, build, counts="capture_count", switched_on="state_update_active")
    uniforms = {**layout, **capacity, "width": op.update_widths}
    build.dispatch("linear_updates", updates.size, uses, uniforms, is_gated=op.is_gated)


@kernel(LinearAttentionGate)
def linear_attention_gate(op: LinearAttentionGate, build: Builder) -> None:
    shape = op.a.shape

    def operands(*names: str) -> list[Operand]:
        return [Operand.broadcast(build.input(name), op.node.input(name).shape, shape) for name in names]

    apply(build, "c * softplus(a + b)", operands("a", "dt_bias", "decay_scale"), build.output(), shape, None, FUNCTIONS)
    if len(op.outputs) == 2:
        apply(build, "sigmoid(a)", operands("b"), build.output(1), shape, None, FUNCTIONS)
