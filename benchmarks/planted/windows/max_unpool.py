"""Faults to plant in the WGSL starter of MaxUnpool."""

from functools import partial

from benchmarks.planted.starter import edited

_fault = partial(edited, "MaxUnpool")
_INDEX = "let index = indices[2u * i];"
_INSIDE = "let is_inside = indices[2u * i + 1u] == 0u && index < p.outputs;"

FAULTS = [
    _fault(
        "indices count within a plane",
        "indices_per_plane",
        {_INDEX: "let index = indices[2u * i] + i / p.pooled_plane * p.plane;"},
    ),
    _fault(
        "out of range is clamped",
        "out_of_range_written",
        {
            _INDEX: (
                "let index = select(p.outputs - 1u, min(indices[2u * i], p.outputs - 1u), indices[2u * i + 1u] == 0u);"
            ),
            _INSIDE: "let is_inside = true;",
        },
    ),
    _fault("the high word is ignored", "index_truncated", {_INSIDE: "let is_inside = index < p.outputs;"}),
    _fault("indices kept in 16 bits", "index_truncated", {_INDEX: "let index = indices[2u * i] & 0xffffu;"}),
    _fault("indices pass through float32", "index_through_float", {_INDEX: "let index = u32(f32(indices[2u * i]));"}),
    _fault("int64 read as int32", None, {_INDEX: "let index = indices[i];"}),
    _fault("the background is not written", "unwritten_output", {"{ y[i] = 0.0; }": "{ }"}),
    _fault(
        "values are merged by max",
        "negative_values_lost",
        {"y[i] = x[winner - 1u];": "y[i] = max(x[winner - 1u], 0.0);"},
    ),
    _fault("the range check is off by one", "write_past_end", {"index < p.outputs;": "index <= p.outputs;"}),
    _fault(
        "position 0 counts as no winner",
        None,
        {"atomicMax(&winners[index], i + 1u);": "atomicMax(&winners[index], select(i + 1u, 0u, i == 0u));"},
    ),
]
