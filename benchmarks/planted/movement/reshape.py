"""Faults to plant in the WGSL starter of Reshape."""

from functools import partial

from benchmarks.planted.starter import edited

_fault = partial(edited, "Reshape")
_FLAT_INDEX = "id.y * groups.x * 64u + id.x"
_COPY = "y[i] = x[i];"

FAULTS = [
    _fault("the partial last word is dropped", "unwritten_output", {"ceil(data.bytes / 4)": "data.bytes // 4"}),
    _fault("no guard", "write_past_end", {"if i >= p.words { return; }": ""}),
    _fault("no second dispatch dimension", "unwritten_output", {_FLAT_INDEX: "id.x"}),
    _fault("reads one word ahead", "shifted", {_COPY: "y[i] = x[min(i + 1u, p.words - 1u)];"}),
    _fault(
        "words pass through float arithmetic", None, {_COPY: "y[i] = bitcast<u32>(max(bitcast<f32>(x[i]), -3e38));"}
    ),
    _fault(
        "clears its input",
        "input_changed",
        {
            _COPY: _COPY + " x[i] = 0u;",
            "var<storage, read> x": "var<storage, read_write> x",
            '"data", "reshaped"': '{ buffer = "data", access = "read_write" }, "reshaped"',
        },
    ),
]
