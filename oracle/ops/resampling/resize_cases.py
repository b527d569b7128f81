"""Draws Resize cases."""

from typing import Any

import numpy as np

from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.oracle.ops.resampling.filters.axis import NEAREST_MODES, coordinate_modes
from opverify.types.case import Case

_SCALES = (2, 0.5, 2, 3, 1.5, 0.75, 0.6, 0.7, 1 / 3, 0.3, 1.7, 2.5, 0.25, 1)
# Ratios at which dividing by a float32 scale, or multiplying by its inverse, misses a tie.
_AWKWARD_RATIOS = ((1, 7), (13, 7), (1, 14), (11, 13), (3, 5), (19, 7), (5, 6), (11, 21), (13, 6), (23, 14))
_REGIONS = ((0, 1), (0.25, 0.75), (0.1, 0.9), (-0.25, 1.25), (0.4, 1.7), (1, 0), (0.5, 0.5))


def draw_resize(generator: CaseGenerator) -> Case:
    version = generator.opset(since=10)
    is_modern = version >= 11
    mode = generator.pick(["nearest", "nearest", "linear", "linear"] + ["cubic"] * is_modern, "mode")
    transforms = ["half_pixel", "half_pixel", *coordinate_modes(version)] if is_modern else ["asymmetric"]
    transform = generator.pick(transforms, "coordinate_transformation_mode")
    rank = generator.rank(1)
    # `last` is NCHW's height and width, `middle` is NHWC's.
    layout = generator.pick(["last", "last", "any"] + ["middle"] * (rank >= 3), "layout")
    if layout == "any":
        resized = sorted(generator.axes(rank, negative=False)[:4])
    else:
        resized = list(range(1, rank - 1)[-3:] if layout == "middle" else range(rank)[-(3 if rank == 5 else 2) :])
    shape = generator.shape(rank, filled=resized)
    tie = None
    if mode == "nearest" and generator.size == "small" and generator.pick([False, True, True], "ties"):
        # Whole multiples of an awkward ratio put many coordinates exactly on a tie.
        tie, multiple = generator.pick(_AWKWARD_RATIOS), generator.integer(1, 6)
        shape = tuple(tie[1] * multiple if axis == resized[-1] else min(length, 3) for axis, length in enumerate(shape))
    listed, axes = list(range(rank)), None
    if generator.has("axes") and generator.flag("axes", one_in=5):
        listed = resized[::-1] if generator.flag() else resized
        axes = [axis - rank * generator.flag() for axis in listed]

    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": transform, "axes": axes}
    if mode == "nearest" and is_modern:
        attributes["nearest_mode"] = generator.pick(NEAREST_MODES, "nearest_mode")
    if mode == "cubic":
        attributes["cubic_coeff_a"] = generator.pick([-0.75, -0.5, -0.6], "cubic_coeff_a")
    if mode != "nearest":
        for name in ("antialias", "exclude_outside"):
            attributes[name] = 1 if generator.has(name) and generator.flag(name, one_in=4) else None
    roi = np.zeros(0, np.float32) if version == 11 else None
    if transform == "tf_crop_and_resize":
        regions = [generator.pick(_REGIONS) if axis in resized else (0, 1) for axis in listed]
        roi = np.array(regions, np.float32).T.ravel()
        attributes["extrapolation_value"] = generator.pick([None, 10.0, -2.5])

    x = generator.tensor(generator.dtype(), shape)
    # A large case grows only a little, to stay within what a test can afford.
    options = {"large": (1.05, 0.5, 1.0), "model": (2, 0.5, 1.5, 0.7, 1)}.get(generator.size, _SCALES)
    scales = [generator.pick(options) if a in resized else 1 for a in listed]
    if tie is not None:
        scales[listed.index(resized[-1])] = tie[0] / tie[1]
    if generator.pick(["scales", "sizes"][: 2 if is_modern else 1], "target") == "scales":
        given = np.array(
            [s if shape[a] * s >= 1 or a not in resized else 1 for a, s in zip(listed, scales, strict=True)], np.float32
        )
        return generator.case([x, roi, given] if is_modern else [x, given], **attributes)
    sizes = [
        shape[axis]
        if axis not in resized
        else generator.integer(1, 14)
        if tie is None and not generator.is_big and generator.flag()
        else max(round(shape[axis] * scale), 1)
        for axis, scale in zip(listed, scales, strict=True)
    ]
    if axes is not None and generator.size == "small":
        policy = generator.pick(["stretch", "not_larger", "not_smaller"], "keep_aspect_ratio_policy")
        attributes["keep_aspect_ratio_policy"] = policy
    return generator.case([x, roi, np.zeros(0, np.float32) if version == 11 else None, int64s(sizes)], **attributes)
