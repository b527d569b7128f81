"""Draws the window attributes that convolutions and pools share."""

from typing import Any

from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.windows.geometry import AUTO_PADS
from opverify.types.dtypes import Shape


def draw_window(generator: CaseGenerator, lengths: Shape, fits: bool = True) -> dict[str, Any]:
    """The attributes of a window over spatial axes of these `lengths`. `fits` keeps it within the padded input."""
    auto_pad = "NOTSET"
    if generator.has("auto_pad"):
        auto_pad = generator.pick(["NOTSET"] * 5 + list(AUTO_PADS[1:]), "auto_pad")
    is_padded = auto_pad == "NOTSET" and generator.flag("pads")
    is_dilated = generator.has("dilations") and generator.flag("dilations", one_in=4)
    is_strided = generator.flag("strides")
    widths = [2, 1, 3, 3, 3, 4, 5, 7] if not generator.is_big and len(lengths) < 3 else [2, 1, 3]
    kernel, dilations, befores, afters = [], [], [], []
    for length in lengths:
        taps = generator.pick(widths)
        dilation = min(generator.integer(1, 3), length) if is_dilated else 1
        before, after = (generator.integer(0, taps - 1) if is_padded else 0 for _ in range(2))
        # Narrow the window until it fits. SAME pads as much as any window needs.
        while fits and not auto_pad.startswith("SAME") and (taps - 1) * dilation >= length + before + after:
            taps -= 1
            before, after = min(before, taps - 1), min(after, taps - 1)
        kernel.append(taps)
        dilations.append(dilation)
        befores.append(before)
        afters.append(after)
    stride_choices = [2, 1] if generator.size == "large" else [2, 1, 2, 3]
    return {
        "kernel_shape": kernel,
        "auto_pad": None if auto_pad == "NOTSET" else auto_pad,
        "pads": befores + afters if is_padded else None,
        "dilations": dilations if is_dilated else None,
        "strides": [generator.pick(stride_choices) for _ in lengths] if is_strided else None,
    }
