"""Plans attention_prepare.wgsl, which makes queries, keys and values what the products and the caches need."""

import math
from dataclasses import dataclass, field

import numpy as np

from opverify.gpu.codegen.builder import Builder, Use
from opverify.gpu.codegen.teams import team_for
from opverify.gpu.kernels.attention.rows import QUAD, Launcher, Rows, Uniforms
from opverify.oracle.ops.attention.description import ROTARY_BASE, Attention, Heads, Operand, Quantisation, Rotary
from opverify.types.dtypes import Array, float_info, integer_range, is_float

_ZERO_NIBBLE = 8
"""The code of 0 in a packed cache."""


@dataclass
class Steps:
    """What happens to each row on its way. The shader takes a step if it finds that step's tensors."""

    uses: dict[str, Use] = field(default_factory=dict)
    uniforms: Uniforms = field(default_factory=dict)
    is_interleaved: bool = False
    encodes: bool = False


def steps_of_new(build: Builder, attention: Attention, operand: Operand) -> Steps:
    """Bias, norm, rotation and quantisation, as far as the operand has them."""
    steps = Steps()
    if operand.bias is not None:
        steps.uses["bias"] = build.input("bias").read()
        steps.uniforms["first_bias"] = operand.bias
    if operand.norm is not None:
        steps.uses["norm_weights"] = build.input(operand.norm.weight).read()
        steps.uniforms["epsilon"] = float(operand.norm.epsilon)
    if attention.rotary is not None and operand is not attention.value:
        _add_rotation(build, steps, attention.rotary, _positions(attention, attention.rotary, operand.new))
    if operand.quantisation is not None:
        assert operand.past is not None
        _add_codes(build, steps, operand.quantisation, build.input(operand.past.source).dtype)
        steps.encodes = True
    return steps


def steps_of_cached(build: Builder, operand: Operand) -> Steps:
    """From the codes of a quantised cache back to numbers."""
    steps = Steps()
    if operand.quantisation is not None:
        assert operand.past is not None
        _add_codes(build, steps, operand.quantisation, build.input(operand.past.source).dtype)
    return steps


def prepared(launcher: Launcher, rows: Rows, steps: Steps, dtype: str, in_quads: bool) -> Rows:
    """The rows after the steps, in `dtype`, and if asked as whole quads. Rows that need nothing stay where they are."""
    if not steps.uses and rows.storage.dtype == dtype and (rows.lanes == QUAD or not in_quads):
        return rows
    batch, heads, tokens, width = rows.layout.shape
    shape = (batch, heads, tokens, QUAD * rows.quads if in_quads else width)
    target = Rows.scratch(launcher.build, dtype, shape, rows.is_packed)
    team = team_for(rows.quads, launcher.build.workgroup_size)
    launcher.dispatch(
        "attention_prepare",
        math.prod(shape[1:3] if rows.is_packed else shape[:3]) * team,
        {"x": rows.read(1), "y": target.write(), **steps.uses},
        {"heads": heads, "tokens": tokens, "team": team, **steps.uniforms},
        is_interleaved=steps.is_interleaved,
        encodes=steps.encodes,
    )
    return target


def _add_rotation(build: Builder, steps: Steps, rotary: Rotary, positions: Array) -> None:
    pairs = rotary.width // 2
    steps.uses["positions"] = build.table(positions).read()
    if rotary.has_tables:
        steps.uses |= {"cosines": build.input("cos_cache").read(), "sines": build.input("sin_cache").read()}
    else:
        frequencies = float(ROTARY_BASE) ** (-np.arange(pairs) / pairs)
        steps.uses["frequencies"] = build.table(frequencies.astype(np.float32)).read()
    steps.uniforms |= {"first_turned": rotary.start, "pairs": pairs}
    steps.is_interleaved = rotary.is_interleaved


def _positions(attention: Attention, rotary: Rotary, heads: Heads) -> Array:
    """One for each token of `heads`, in the order in which they lie."""
    if heads.strides[0]:
        return np.ascontiguousarray(rotary.positions[:, : heads.tokens], np.uint32)
    positions = np.zeros(heads.tokens, np.uint32)
    sequences = attention.sequences
    for first, count, own in zip(sequences.first_token, sequences.new, rotary.positions, strict=True):
        positions[first : first + count] = own[:count]
    return positions


def _add_codes(build: Builder, steps: Steps, quantisation: Quantisation, dtype: str) -> None:
    lowest: float
    highest: float
    if quantisation.is_packed:
        lowest, highest = -_ZERO_NIBBLE, _ZERO_NIBBLE - 1
    elif is_float(dtype):
        highest = float(float_info(dtype).max)
        lowest = -highest
    else:
        lowest, highest = integer_range(dtype)
    steps.uses["code_scales"] = build.input(quantisation.scale).read()
    steps.uniforms |= {
        "scale_step": int(quantisation.is_per_channel),
        "zero_code": float(_ZERO_NIBBLE if quantisation.is_packed else 0),
        "lowest_code": float(lowest),
        "highest_code": float(highest),
    }
