"""The causal convolutions: a pass of causal_conv.wgsl for each output."""

import math

import numpy as np

from opverify.gpu.codegen.builder import Builder, Scalar, Use
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.recurrences.inputs import given
from opverify.gpu.kernels.recurrences.turns import require_turns
from opverify.oracle.ops.recurrences.causal.base import CausalConvolution
from opverify.oracle.ops.recurrences.causal.layout import AXES
from opverify.oracle.ops.recurrences.causal_conv import CausalConvWithState
from opverify.oracle.ops.recurrences.varlen_causal_conv import VarlenCausalConvWithState

_LANES = 4
_SEARCH_TURNS = 32
"""The most that it takes to find a token's sequence."""


@kernel(CausalConvWithState, VarlenCausalConvWithState)
def causal_conv(op: CausalConvolution, build: Builder) -> None:
    require_turns(_LANES * (op.taps + _SEARCH_TURNS))
    uniforms: dict[str, Scalar | list[Scalar]] = {
        "x_stride": [op.x.stride(name) for name in AXES],
        "state_stride": [op.state.stride(name) for name in AXES],
        "length": op.x.length("position"),
        "batch": len(op.offsets) - 1,
        "history": np.int32(op.state.length("position")),
        "last_slot": op.state.length("slot") - 1,
        "first_channel": op.first_channel,
        "taps": op.taps,
        # A lone tap may have any dilation.
        "dilation": min(op.dilation, op.reach),
    }
    if isinstance(op, VarlenCausalConvWithState) and op.is_dynamic:
        _, projected_taps, groups = op.node.input("kernel_delta").shape
        uniforms |= {"projected_taps": projected_taps, "groups": groups}
        uniforms |= {"group_size": op.group_size, "delta_offset": op.delta_offset}
    samples = given(op, build, x="input", state=op.state_name, offsets="cumulative_sequence_length")
    own_uses: dict[str, dict[str, Use]] = {
        "output": given(op, build, weights="weight", bias="bias", deltas="kernel_delta", mask="previous_mask"),
        "state": {},
        "update": given(op, build, counts="capture_count"),
    }
    for position, (part, layout) in enumerate(zip(own_uses, filter(None, (op.y, op.state, op.update)), strict=False)):
        y = build.output(position)
        extents = {
            "y_stride": [layout.stride(name) for name in AXES],
            "y_length": [layout.length(name) for name in AXES],
        }
        build.dispatch(
            "causal_conv",
            math.ceil(y.size / _LANES),
            {**samples, **own_uses[part], "y": y.write(_LANES)},
            {**uniforms, **extents, "size": y.size},
            part=part,
            axes=tuple(axis for axis, name in enumerate(AXES) if name in layout.names),
            is_activated=part == "output" and op.is_activated,
        )
