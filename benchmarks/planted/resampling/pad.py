"""Faults to plant in the WGSL starter of Pad."""

from functools import partial

from benchmarks.planted.starter import edited

_fault = partial(edited, "Pad")
_FLAT_INDEX = "id.y * groups.x * 64u + id.x"
_REFLECT = "return min(modulo(position, period), modulo(-position, period));"

FAULTS = [
    _fault(
        "reflect repeats the edge",
        "reflection_repeats_edge",
        {_REFLECT: "return min(modulo(position, 2 * n), modulo(-1 - position, 2 * n));"},
    ),
    _fault(
        "reflect mirrors only once",
        "folded_only_once",
        {_REFLECT: "return clamp(select(abs(position), 2 * n - 2 - position, position >= n), 0, n - 1);"},
    ),
    _fault(
        "wrap wraps only once",
        "folded_only_once",
        {
            "return modulo(position, n);": (
                "return clamp(position + n * (i32(position < 0) - i32(position >= n)), 0, n - 1);"
            ),
        },
    ),
    _fault(
        "wrap falls back to edge", "wrong_mode", {"return modulo(position, n);": "return clamp(position, 0, n - 1);"}
    ),
    _fault(
        "reflect and edge swapped",
        "wrong_mode",
        {"['constant', 'reflect', 'edge', 'wrap']": "['constant', 'edge', 'reflect', 'wrap']"},
    ),
    _fault("wrap with a signed remainder", None, {"return modulo(position, n);": "return abs(position) % n;"}),
    _fault("constant_value ignored", "constant_value_ignored", {"y[i] = value[0];": "y[i] = value[0] & 0u;"}),
    _fault(
        "constant_value passes through float16",
        "wrong_constant_value",
        {"y[i] = value[0];": "y[i] = value[0] & 0xffffe000u;"},
    ),
    _fault(
        "begins and ends swapped",
        "pads_misread",
        {
            "let begin = p.begins[axis];": "let begin = p.ends[axis];",
            "let end = p.ends[axis];": "let end = p.begins[axis];",
        },
    ),
    _fault(
        "padded before cropping",
        "padded_before_cropping",
        {
            "fold(rest % padded - max(begin, 0), kept)": "fold(rest % padded - begin, p.lengths[axis])",
            "(source - min(begin, 0))": "source",
        },
    ),
    _fault("a negative begin skips nothing", "negative_pads_ignored", {"(source - min(begin, 0))": "source"}),
    _fault(
        "the border is left unwritten",
        "unwritten_output",
        {"y[i] = value[0];": "if value[0] != 0u { y[i] = value[0]; }"},
    ),
    _fault(
        "the last element counts as border",
        None,
        {"position >= 0 && position < n)": "position >= 0 && position < max(n - 1, 1))"},
    ),
    _fault("no second dispatch dimension", "unwritten_output", {_FLAT_INDEX: "id.x"}),
]
