"""Draws Resize cases."""

from typing import Any

import numpy as np

from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.oracle.ops.resampling.filters.axis import NEAREST_MODES, coordinate_modes
from opverify.types.case import Case
from opverify.types.dtypes import Shape

_SCALES = (2, 0.5, 2, 3, 1.5, 0.75, 0.6, 0.7, 1 / 3, 0.3, 1.7, 2.5, 0.25, 1)
# A big case grows only a little, to stay within what a test can afford.
_BIG_SCALES = {"large": (1.05, 0.5, 1.0), "model": (2, 0.5, 1.5, 0.7, 1)}
# Ratios at which dividing by a float32 scale, or multiplying by its inverse, misses a tie.
_AWKWARD_RATIOS = ((1, 7), (13, 7), (1, 14), (11, 13), (3, 5), (19, 7), (5, 6), (11, 21), (13, 6), (23, 14))
_REGIONS = ((0, 1), (0.25, 0.75), (0.1, 0.9), (-0.25, 1.25), (0.4, 1.7), (1, 0), (0.5, 0.5))


def draw_resize(generator: CaseGenerator) -> Case:
    version = generator.opset(since=10)
    # Opset 11 added cubic, the coordinate modes, roi and sizes. It alone requires unused inputs to be given, empty.
    is_modern = version >= 11
    unused = np.zeros(0, np.float32) if version == 11 else None
    modes = ["nearest", "nearest", "linear", "linear"]
    mode = generator.pick([*modes, "cubic"] if is_modern else modes, "mode")
    transforms = ["half_pixel", "half_pixel", *coordinate_modes(version)] if is_modern else ["asymmetric"]
    transform = generator.pick(transforms, "coordinate_transformation_mode")
    rank = generator.rank(1)
    resized = _draw_resized_axes(generator, rank)
    shape = generator.shape(rank, filled=resized)
    tie_scale = None
    if mode == "nearest" and generator.size == "small" and generator.pick([False, True, True], "ties"):
        shape, tie_scale = _draw_ties(generator, shape, resized[-1])
    listed, axes = list(range(rank)), None
    if generator.has("axes") and generator.flag("axes", one_in=5):
        listed = resized[::-1] if generator.flag() else resized
        axes = [axis - rank if generator.flag() else axis for axis in listed]

    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": transform, "axes": axes}
    attributes |= _draw_mode_attributes(generator, mode, is_modern)
    roi = unused
    if transform == "tf_crop_and_resize":
        regions = [generator.pick(_REGIONS) if axis in resized else (0, 1) for axis in listed]
        roi = np.array(regions, np.float32).T.ravel()
        attributes["extrapolation_value"] = generator.pick([None, 10.0, -2.5])

    x = generator.tensor(generator.dtype(), shape)
    options = _BIG_SCALES.get(generator.size, _SCALES)
    scales = {axis: generator.pick(options) if axis in resized else 1 for axis in listed}
    if tie_scale is not None:
        scales[resized[-1]] = tie_scale
    if generator.pick(["scales", "sizes"] if is_modern else ["scales"], "target") == "scales":
        # A scale that would leave an axis empty becomes 1.
        given = np.array([scale if shape[axis] * scale >= 1 else 1 for axis, scale in scales.items()], np.float32)
        return generator.case([x, roi, given] if is_modern else [x, given], **attributes)

    may_be_any = tie_scale is None and not generator.is_big
    sizes = [
        _draw_size(generator, shape[axis] * scale, may_be_any) if axis in resized else shape[axis]
        for axis, scale in scales.items()
    ]
    if axes is not None and generator.size == "small":
        policy = generator.pick(["stretch", "not_larger", "not_smaller"], "keep_aspect_ratio_policy")
        attributes["keep_aspect_ratio_policy"] = policy
    return generator.case([x, roi, unused, int64s(sizes)], **attributes)


def _draw_resized_axes(generator: CaseGenerator, rank: int) -> list[int]:
    """The layout `last` resizes NCHW's height and width, and `middle` those of NHWC."""
    layouts = ["last", "last", "any"]
    layout = generator.pick([*layouts, "middle"] if rank >= 3 else layouts, "layout")
    if layout == "any":
        return sorted(generator.axes(rank, negative=False)[:4])
    if layout == "middle":
        return list(range(1, rank - 1)[-3:])
    spatial_rank = 3 if rank == 5 else 2
    return list(range(rank)[-spatial_rank:])


def _draw_ties(generator: CaseGenerator, shape: Shape, tied_axis: int) -> tuple[Shape, float]:
    """A shape and a scale that put many coordinates exactly on a tie: a whole multiple of an awkward ratio."""
    numerator, denominator = generator.pick(_AWKWARD_RATIOS)
    tied_length = denominator * generator.integer(1, 6)
    shape = tuple(tied_length if axis == tied_axis else min(length, 3) for axis, length in enumerate(shape))
    return shape, numerator / denominator


def _draw_mode_attributes(generator: CaseGenerator, mode: str, is_modern: bool) -> dict[str, Any]:
    if mode == "nearest":
        return {"nearest_mode": generator.pick(NEAREST_MODES, "nearest_mode")} if is_modern else {}
    attributes: dict[str, Any] = {}
    if mode == "cubic":
        attributes["cubic_coeff_a"] = generator.pick([-0.75, -0.5, -0.6], "cubic_coeff_a")
    for name in ("antialias", "exclude_outside"):
        attributes[name] = 1 if generator.has(name) and generator.flag(name, one_in=4) else None
    return attributes


def _draw_size(generator: CaseGenerator, scaled_length: float, may_be_any: bool) -> int:
    if may_be_any and generator.flag():
        return generator.integer(1, 14)
    return max(round(scaled_length), 1)
