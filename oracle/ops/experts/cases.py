"""Draws mixtures of experts. Their weights are scaled as in a model, since two layers would otherwise overflow."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.block_quantised.cases import draw_levels
from opverify.oracle.ops.block_quantised.weights import middle_level
from opverify.oracle.ops.experts.activation import CONCATENATED, FUNCTIONS, GATED, INTERLEAVED, SEPARATE
from opverify.oracle.ops.experts.quantised_layers import FP4_FORMATS, packed_levels
from opverify.oracle.ops.recurrences.drawing import MODERATE, noise, uniform
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array, Shape
from opverify.types.packing import BYTE_BITS
from opverify.types.tensor import Tensor

# Tokens, experts, hidden size and intermediate size.
_EXTENTS = {
    "medium": ((63, 4, 32, 32), (2, 128, 16, 32), (3, 3, 255, 31), (1, 4, 64, 320), (130, 8, 16, 16), (2, 260, 8, 8)),
    "large": ((70000, 2, 16, 16), (2049, 4, 64, 128)),
}
_MODEL_TOKENS = (1, 4, 1, 33, 8)
_MODEL_WEIGHTS, _LONGEST_MODEL_SUM = 1 << 17, 8192
_LOGITS = ("random", "random", "random", "ties", "equal", "near_ties", "masked", "far_apart")
Inputs = dict[str, Tensor | Array | None]


@dataclass(frozen=True)
class _Plan:
    dtype: str
    leading: Shape
    experts: int
    hidden: int
    layers: dict[str, tuple[int, int]]
    """The rows and the terms of each."""
    attributes: dict[str, Any]


def _draw_extents(generator: CaseGenerator) -> tuple[int, ...]:
    if generator.size == "small":
        options = (1, 2, 3, 4, 6, 9), (2, 3, 4, 4, 8, 1), (2, 1, 3, 4, 8, 17, 33), (2, 1, 3, 4, 8, 17, 33)
        return tuple(map(generator.pick, options))
    if generator.size != "model":
        return generator.pick(_EXTENTS[generator.size])
    long = generator.model_length(high=_LONGEST_MODEL_SUM)
    lengths = long, min(max(_MODEL_WEIGHTS // long, 32), 256)
    return generator.in_turn(_MODEL_TOKENS), generator.pick([4, 8]), *(lengths[::-1] if generator.flag() else lengths)


def _draw_activation(generator: CaseGenerator, may_have_fc3: bool) -> tuple[dict[str, Any], bool]:
    """Its attributes, and whether there is an fc3."""
    function = generator.pick([*FUNCTIONS, "relu", *["swiglu"] * 5], "activation_type")
    attributes: dict[str, Any] = {"activation_type": function}
    if function not in GATED:
        return attributes, function == "silu" and may_have_fc3 and generator.flag("fc3")
    separate = [SEPARATE] if function == "swiglu" and may_have_fc3 else []
    attributes["swiglu_fusion"] = generator.pick([*[INTERLEAVED] * 4, CONCATENATED, *separate], "swiglu_fusion")
    if function == "swiglu":
        attributes["activation_alpha"] = generator.pick([None, 1.702])
        attributes["activation_beta"] = generator.pick([None, 1.0])
        attributes["swiglu_limit"] = generator.pick([None, 7.0, 1.0, 0.3], "swiglu_limit")
        attributes["swiglu_limit_after_activation"] = int(generator.flag("limit_after_activation", one_in=10)) or None
    return attributes, attributes["swiglu_fusion"] == SEPARATE


def _draw_plan(generator: CaseGenerator, multiple: int = 1, may_have_fc3: bool = True) -> _Plan:
    """The hidden and the intermediate size are multiples of `multiple`."""
    dtype, (tokens, experts, *sizes) = generator.dtype(), _draw_extents(generator)
    hidden, inter = (ceil_div(generator.length(each), multiple) * multiple for each in sizes)
    tokens, experts = generator.length(tokens), generator.length(experts)
    attributes, has_fc3 = _draw_activation(generator, may_have_fc3)
    k = min(generator.pick([1, 2, 2, 2, 3, 4, 8], "k"), experts)
    attributes |= {"k": k, "normalize_routing_weights": int(generator.flag("normalize_routing_weights"))}
    if generator.flag("use_sparse_mixer", one_in=8) and k == 2 and experts <= 16:
        attributes["use_sparse_mixer"] = 1
    layers = {"fc1": (inter * (2 if attributes.get("swiglu_fusion") else 1), hidden), "fc2": (hidden, inter)}
    leading = generator.pick([(tokens,), (1, tokens), (tokens, 1) if tokens % 2 else (2, tokens // 2)])
    return _Plan(dtype, leading, experts, hidden, layers | ({"fc3": (inter, hidden)} if has_fc3 else {}), attributes)


def _draw_logits(generator: CaseGenerator, dtype: str, shape: Shape) -> Tensor | Array:
    kind = "random" if generator.size == "large" else generator.pick(_LOGITS, "logits")
    if kind in ("random", "far_apart"):
        return noise(generator, dtype, shape, 1.0 if kind == "random" else 100.0)
    random = generator.random()
    if kind == "masked":
        # As a router that has chosen already leaves them.
        logits = np.where(random.random(shape) < 1 / 2, -np.inf, random.standard_normal(shape))
        logits[:, -1] = 0
    elif kind == "near_ties":
        # Neighbouring floats, so small that their probabilities are equal.
        logits = (1 + random.integers(0, 8, shape) * (2.0**-23 if dtype == "float32" else 2.0**-7)) / 64
    else:
        logits = random.integers(0, 3 if kind == "ties" else 1, shape) / 2
    return logits.astype(NUMPY_DTYPES[dtype])


def _draw_shared(generator: CaseGenerator, plan: _Plan) -> Inputs:
    patterns = (*MODERATE, "channels", *(() if generator.is_big else ("subnormal", "non_finite")))
    inputs: Inputs = {
        "input": generator.tensor(plan.dtype, (*plan.leading, plan.hidden), patterns),
        "router_probs": _draw_logits(generator, plan.dtype, (math.prod(plan.leading), plan.experts)),
    }
    for name, (rows, _) in plan.layers.items():
        if generator.flag(f"{name}_bias"):
            inputs[f"{name}_experts_bias"] = noise(generator, plan.dtype, (plan.experts, rows), 0.3)
    return inputs


def draw_moe(generator: CaseGenerator) -> Case:
    generator.opset()
    plan = _draw_plan(generator)
    inputs, is_positive = _draw_shared(generator, plan), generator.flag("positive_weights", one_in=6)
    for name, (rows, terms) in plan.layers.items():
        shape = plan.experts, rows, terms
        inputs[f"{name}_experts_weights"] = (
            uniform(generator, plan.dtype, shape, 0, 2 / terms)
            if is_positive
            else noise(generator, plan.dtype, shape, terms**-0.5)
        )
    return generator.case(generator.in_order(inputs), **plan.attributes)


def draw_q_moe(generator: CaseGenerator) -> Case:
    generator.opset()
    kind = generator.pick([*["int"] * 9, "fp8", *FP4_FORMATS], "quant_type")
    plan, weights = {"int": _draw_integers, "fp8": _draw_fp8}.get(kind, _draw_fp4)(generator, kind)
    inputs = _draw_shared(generator, plan) | weights
    if generator.flag("router_weights", one_in=4) and "use_sparse_mixer" not in plan.attributes:
        inputs["router_weights"] = uniform(generator, plan.dtype, (math.prod(plan.leading), plan.experts), 0.05, 1.0)
    return generator.case(generator.in_order(inputs), quant_type=None if kind == "int" else kind, **plan.attributes)


def _draw_scales(generator: CaseGenerator, dtype: str, shape: Shape, terms: int, typical_level: float) -> Tensor:
    usual = terms**-0.5 / typical_level
    return uniform(generator, dtype, shape, usual / 2, 2 * usual)


def _draw_integers(generator: CaseGenerator, kind: str) -> tuple[_Plan, Inputs]:
    bits, block = generator.pick([4, 4, 4, 8, 8, 2], "bits"), generator.pick([0, 0, 16, 32, 32, 64, 128], "block_size")
    is_mixed = generator.flag("mixed_widths", one_in=8)
    plan = _draw_plan(generator, block or (BYTE_BITS if is_mixed else BYTE_BITS // bits))
    attributes, widths = plan.attributes, dict.fromkeys(plan.layers, bits)
    attributes |= {
        "expert_weight_bits": bits,
        "block_size": block or None,
        "weights_prepacked": generator.pick([0, None]),
    }
    attributes["accuracy_level"] = generator.pick([0, 0, 0, 4], "accuracy_level") or None
    if is_mixed:
        # The schema has 3 bits only in this form.
        may_have_3 = attributes["activation_type"] == "swiglu" and attributes["swiglu_fusion"] == INTERLEAVED
        may_have_3 &= block >= 32 and plan.dtype != "float32"
        widths["fc2"] = attributes["fc2_expert_weight_bits"] = 3 if may_have_3 else generator.pick([2, 4, 8])
        attributes["weights_prepacked"] = 0
    inputs, has_zeros = Inputs(), generator.flag("zero_points", one_in=3)
    for name, (rows, terms) in plan.layers.items():
        width, groups = widths[name], (plan.experts, rows, terms // block) if block else (plan.experts, rows)
        inputs[f"{name}_experts_weights"] = draw_levels(generator, (plan.experts, rows, terms * width // BYTE_BITS))
        inputs[f"{name}_scales"] = _draw_scales(generator, plan.dtype, groups, terms, middle_level(width))
        if has_zeros and width != 3:
            zeros = middle_level(width) + generator.random().integers(-2, 2, groups)
            inputs[f"{name}_zero_points"] = packed_levels(zeros, width)
    return plan, inputs


def _draw_fp8(generator: CaseGenerator, kind: str) -> tuple[_Plan, Inputs]:
    side = generator.pick([128, 16, 0], "block_size")
    plan, inputs, typical = _draw_plan(generator, may_have_fc3=bool(side)), Inputs(), 16.0
    plan.attributes.update(expert_weight_bits=BYTE_BITS, block_size=side or None)
    for name, (rows, terms) in plan.layers.items():
        inputs[f"{name}_experts_weights"] = noise(generator, "float8_e4m3fn", (plan.experts, rows, terms), typical)
        squares = (ceil_div(rows, side), ceil_div(terms, side)) if side else ()
        scales = _draw_scales(generator, "float32", (plan.experts, *squares), terms, typical)
        inputs[f"{name}_scales" if side else f"{name}_global_scale"] = scales
    return plan, inputs


def _draw_fp4(generator: CaseGenerator, kind: str) -> tuple[_Plan, Inputs]:
    block, scale_dtype = FP4_FORMATS[kind]
    plan, inputs = _draw_plan(generator, block, may_have_fc3=False), Inputs()
    plan.attributes["weights_prepacked"] = 1 if kind == "nvfp4" and generator.flag("row_major", one_in=3) else None
    for name, (rows, terms) in plan.layers.items():
        inputs[f"{name}_experts_weights"] = draw_levels(generator, (plan.experts, terms, rows // 2))
        inputs[f"{name}_scales"] = uniform(generator, scale_dtype, (plan.experts, rows, terms // block), 0.25, 2.0)
        inputs[f"{name}_global_scale"] = _draw_scales(generator, "float32", (plan.experts,), terms, 4.0)
    return plan, inputs
