"""Faults to plant in the WGSL starter of Resize."""

from functools import partial

from benchmarks.planted.starter import edited

_fault = partial(edited, "Resize")
_TRANSFORM = "wrong_coordinate_transformation_mode"
_GUARD = "if i >= p.count { return; }"

FAULTS = [
    _fault(
        "half_pixel computed as asymmetric",
        _TRANSFORM,
        {"case 0u: { return half_pixel; }": "case 0u: { return vec2(j * down, up); }"},
    ),
    _fault(
        "asymmetric computed as half_pixel",
        _TRANSFORM,
        {"default: { return vec2(j * down, up); }": "default: { return half_pixel; }"},
    ),
    _fault(
        "pytorch_half_pixel lacks its length-1 case",
        _TRANSFORM,
        {"select(vec2(0, 1), half_pixel, p.resized[axis] > 1)": "half_pixel"},
    ),
    _fault(
        "align_corners forgets both -1",
        _TRANSFORM,
        {"vec2(j * (p.lengths[axis] - 1), max(p.resized[axis] - 1, 1))": "vec2(j * p.lengths[axis], p.resized[axis])"},
    ),
    _fault("align_corners divides by the length", None, {"max(p.resized[axis] - 1, 1)": "p.resized[axis]"}),
    _fault(
        "round_prefer_floor rounds ties up",
        "wrong_nearest_mode",
        {"return 2 * rest > denominator;": "return 2 * rest >= denominator;"},
    ),
    _fault(
        "round_prefer_ceil rounds ties down",
        "wrong_nearest_mode",
        {"return 2 * rest >= denominator;": "return 2 * rest > denominator;"},
    ),
    _fault(
        "nearest always takes the floor", "wrong_nearest_mode", {"p.mode == NEAREST && rounds_up(past, c.y)": "false"}
    ),
    _fault("ceil is floor + 1", None, {"return rest > 0;": "return true;"}),
    _fault(
        "nearest divides by a float32 scale",
        "tie_lost_to_float32",
        {
            "    rest /= p.resized[axis];": (
                "    let inexact = (f32(rest % p.resized[axis]) + 0.5) / (f32(p.up[axis]) / f32(p.down[axis])) - 0.5;\n"
                "    rest /= p.resized[axis];"
            ),
            "    all_taps *= taps[axis];": (
                "    if p.mode == NEAREST && p.transform == 0u {\n"
                "      let rounded = array(ceil(inexact - 0.5), floor(inexact + 0.5), floor(inexact), ceil(inexact));\n"
                "      whole[axis] = i32(rounded[p.rounding]);\n"
                "    }\n"
                "    all_taps *= taps[axis];"
            ),
        },
    ),
    _fault(
        "scales taken from the shapes", "scale_from_shapes", {"if scales and scales.size else []": "if false else []"}
    ),
    _fault("cubic_coeff_a fixed at -0.75", "wrong_cubic_coeff_a", {"let a = p.a;": "let a = -0.75;"}),
    _fault("cubic_coeff_a fixed at -0.5", "wrong_cubic_coeff_a", {"let a = p.a;": "let a = -0.5;"}),
    _fault("cubic_coeff_a loses its sign", "wrong_cubic_coeff_a", {"let a = p.a;": "let a = abs(p.a);"}),
    _fault("cubic falls back to linear", "wrong_mode", {"if p.mode == LINEAR {": "if p.mode >= LINEAR {"}),
    _fault("antialias ignored", "antialias_ignored", {"p.antialias == 1u && ": "false && "}),
    _fault("antialias always on", "wrong_antialias", {"p.antialias == 1u && ": "p.mode != NEAREST && "}),
    _fault(
        "antialias window one tap short",
        None,
        {"i32(ceil(f32(p.mode) / squeeze[axis]))": "i32(f32(p.mode) / squeeze[axis])"},
    ),
    _fault("exclude_outside ignored", "exclude_outside_ignored", {"p.exclude_outside == 1u && ": "false && "}),
    _fault("exclude_outside always on", "wrong_exclude_outside", {"p.exclude_outside == 1u && ": ""}),
    _fault(
        "taps beyond an edge read zero",
        "zeros_beyond_edges",
        {
            "    var at = 0;\n": "    var at = 0;\n    var outside = false;\n",
            "      at = at * p.lengths[axis] + inside;": (
                "      at = at * p.lengths[axis] + inside;\n      outside |= source != inside;"
            ),
            "if w != 0.0 { sum": "if w != 0.0 && !outside { sum",
        },
    ),
    _fault(
        "the result passes through float16",
        "precision_lost",
        {"y[i] = sum / total;": "y[i] = unpack2x16float(pack2x16float(vec2(sum / total))).x;"},
    ),
    _fault(
        "weights have 8 bits, like a texture's",
        None,
        {"f32(past) / f32(c.y);": "round(256.0 * f32(past) / f32(c.y)) / 256.0;"},
    ),
    _fault("a gain of 1.0001", "scaled", {"y[i] = sum / total;": "y[i] = sum / (total * 0.9999);"}),
    _fault(
        "coordinates in float16",
        "float16_coordinates",
        {
            "let c = coordinate(axis, rest % p.resized[axis]);": (
                "var c = coordinate(axis, rest % p.resized[axis]);\n"
                "    if c.x / c.y > 1024 {"
                " c = vec2(i32(unpack2x16float(pack2x16float(vec2(f32(c.x) / f32(c.y)))).x), 1); }"
            )
        },
    ),
    _fault(
        "only the last two axes are resized",
        "channels_last_as_first",
        {
            "let c = coordinate(axis, rest % p.resized[axis]);": (
                "let j = rest % p.resized[axis];\n"
                "    let c = select(coordinate(axis, j), vec2(j, 1), axis < p.rank - 2);"
            ),
            "let inside = clamp(source, 0, p.lengths[axis] - 1);": (
                "let inside = select(clamp(source, 0, p.lengths[axis] - 1), source, axis < p.rank - 2);"
            ),
            "p.antialias == 1u && ": "p.antialias == 1u && axis >= p.rank - 2 && ",
        },
    ),
    _fault("the guard is off by one", "write_past_end", {_GUARD: "if i > p.count { return; }"}),
    _fault(
        "the last vector is dropped",
        "unwritten_output",
        {_GUARD: "if (i >= p.count / 4u * 4u && p.count > 4u) || i >= p.count { return; }"},
    ),
]
