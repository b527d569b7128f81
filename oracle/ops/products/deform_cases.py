"""Draws DeformConv cases."""

import math
from typing import Any

import numpy as np

from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.products.conv_cases import draw_conv_shapes
from opverify.oracle.ops.windows.window_cases import draw_window
from opverify.types.case import Case
from opverify.types.dtypes import Shape, round_floats

_MOST_OFFSET_GROUPS = 8
_LARGE_SIDE = 2050
"""Its square is past 65,535 workgroups of 64."""
_OFFSET_REACH = {"near": 1.5, "whole": 2.0, "halves": 2.0, "far": 40.0}


def draw_deform_conv(generator: CaseGenerator) -> Case:
    generator.opset()
    dtype, (x, w, attributes) = generator.dtype(), _draw_shapes(generator)
    divisors = [count for count in range(1, _MOST_OFFSET_GROUPS + 1) if x[1] % count == 0]
    offset_groups = generator.pick(divisors) if generator.flag("offset_group") else 1
    windows, taps = _window_counts(x[2:], w[2:], attributes), offset_groups * math.prod(w[2:])

    kind = generator.pick(["near", *_OFFSET_REACH], "offsets")
    offsets = generator.random().uniform(-1, 1, (x[0], taps * len(windows), *windows)) * _OFFSET_REACH[kind]
    if kind in ("whole", "halves"):
        offsets = np.rint(offsets * 2) / 2 if kind == "halves" else np.rint(offsets)
    factors = [generator.tensor(dtype, x), generator.tensor(dtype, w, terms=math.prod(w[1:]))]
    bias = generator.tensor(dtype, w[:1]) if generator.flag("bias") else None
    mask = round_floats(generator.random().random((x[0], taps, *windows)), dtype) if generator.flag("mask") else None
    return generator.case(
        [*factors, round_floats(offsets, dtype), bias, mask], offset_group=offset_groups, **attributes
    )


def _draw_shapes(generator: CaseGenerator) -> tuple[Shape, Shape, dict[str, Any]]:
    """Those of X and W, and the attributes. Small and large cases are leaner than Conv's, as every tap has offsets."""
    if generator.size in ("medium", "model"):
        return draw_conv_shapes(generator)
    if generator.size == "large":
        generator.prefers_noise = True
        lengths = [generator.length(_LARGE_SIDE + generator.integer(0, 3)) for _ in range(2)]
        return (1, 1, *lengths), (generator.pick([4, 1]), 1, 1, 2), {}
    rank = generator.pick([4, 4, 4, 4, 3, 5], "rank")
    groups, depth, filters = generator.pick([1, 1, 2]), generator.pick([1, 2, 3]), generator.pick([1, 2])
    lengths = [generator.length(generator.pick([2, 3, 4, 5, 1])) for _ in range(rank - 2)]
    window: dict[str, Any] = {**draw_window(generator, tuple(lengths)), "group": groups}
    return (
        (generator.pick([1, 1, 2]), groups * depth, *lengths),
        (groups * filters, depth, *window["kernel_shape"]),
        window,
    )


def _window_counts(lengths: Shape, kernel: Shape, attributes: dict[str, Any]) -> list[int]:
    strides, dilations = (np.array(attributes.get(name) or 1) for name in ("strides", "dilations"))
    padding = np.reshape(attributes.get("pads") or [0, 0], (2, -1)).sum(0)
    return list(((lengths + padding - (np.array(kernel) - 1) * dilations - 1) // strides + 1).tolist())
