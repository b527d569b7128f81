"""Faults to plant in the WGSL starter of GlobalMaxPool."""

from functools import partial

from benchmarks.planted.starter import edited

_fault = partial(edited, "GlobalMaxPool")
_LOOP = "for (var k = local; k < p.length; k += 64u)"
_START = "const MINUS_INFINITY = 0xff800000u;"

FAULTS = [
    _fault("starts from 0", "finite_start_value", {_START: "const MINUS_INFINITY = 0u;"}),
    _fault(
        "starts from the lowest finite float", "finite_start_value", {_START: "const MINUS_INFINITY = 0xff7fffffu;"}
    ),
    _fault("starts from -65504", "finite_start_value", {_START: "const MINUS_INFINITY = 0xc77fe000u;"}),
    _fault("starts from -1e20", "finite_start_value", {_START: "const MINUS_INFINITY = 0xe0ad78ecu;"}),
    _fault(
        "drops the tail of a vec4 loop",
        "elements_left_out",
        {_LOOP: "for (var k = local; k < max(p.length / 4u * 4u, min(p.length, 3u)); k += 64u)"},
    ),
    _fault(
        "reads one workgroup's worth",
        "elements_left_out",
        {_LOOP: "for (var k = local; k < min(p.length, 64u); k += 64u)"},
    ),
    _fault(
        "skips the first element",
        "elements_left_out",
        {_LOOP: "for (var k = local + u32(p.length > 1u); k < p.length; k += 64u)"},
    ),
    _fault("reads one element too many", "reads_next_plane", {_LOOP: "for (var k = local; k <= p.length; k += 64u)"}),
    _fault("the tree stops one step early", None, {"reach > 0u;": "reach > 1u;"}),
    _fault("the tree starts at half the workgroup", None, {"var reach = 32u;": "var reach = 16u;"}),
    _fault(
        "compares bits as signed integers",
        "bits_compared",
        {
            "order(b) > order(a)": "bitcast<i32>(b) > bitcast<i32>(a) || a == MINUS_INFINITY",
            "select(a, b, ": "select(a, b, b != MINUS_INFINITY && (",
            "a == MINUS_INFINITY);": "a == MINUS_INFINITY));",
        },
    ),
    _fault(
        "compares magnitudes",
        "magnitudes_compared",
        {"x[plane * p.length + k]": "x[plane * p.length + k] & 0x7fffffffu"},
    ),
    _fault(
        "reads channels-last",
        "channels_first_as_last",
        {"x[plane * p.length + k]": "x[(plane / p.channels * p.length + k) * p.channels + plane % p.channels]"},
    ),
    _fault("a NaN resets the maximum", "nan_erases_maximum", {"{ return 0x7fc00000u; }": "{ return b; }"}),
    _fault(
        "keeps float16 precision",
        "precision_lost",
        {
            "y[plane] = partial[0];": (
                "y[plane] = bitcast<u32>(unpack2x16float(pack2x16float(vec2(bitcast<f32>(partial[0])))).x);"
            ),
        },
    ),
    _fault(
        "no guard on the plane",
        "write_past_end",
        {"if plane >= p.planes { return; }": "", "grid(Y.size, 1)": "grid(Y.size + Y.size % 2, 1)"},
    ),
]
