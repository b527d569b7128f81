"""The 2-bit and 4-bit integers and the small floats, in the operators that convert and move them."""

import numpy as np
import pytest

from opverify.oracle.core.type_codes import TYPE_CODES
from opverify.types.dtypes import COMPACT_DTYPES, NUMPY_DTYPES, SMALL_FLOATS, widened
from opverify.types.packing import every_value
from tests.support import assert_refused, causes_of, f32, node, noise, right, verdict_on

NAN, INF = np.nan, np.inf


def compact(values, dtype):
    return np.array(values).astype(NUMPY_DTYPES[dtype])


@pytest.mark.parametrize("dtype", COMPACT_DTYPES)
def test_kernels_read_and_write_every_value(dtype, on_kernels):
    values = np.resize(every_value(dtype), 259)
    for case in (
        node("Cast", values, to=TYPE_CODES["float32"]),
        node("Cast", widened(values), to=TYPE_CODES[dtype], saturate=0),
        node("Identity", values),
    ):
        verdict = on_kernels(case, "baseline")
        assert verdict.status == "pass", verdict.message


@pytest.mark.parametrize("dtype", ["int4", "uint4", "int2", "float8_e4m3fn", "float8_e5m2fnuz", "bfloat16"])
@pytest.mark.parametrize("count", [0, 1, 7])
def test_onnx_runtime_gets_and_gives_them(dtype, count, on_onnxruntime):
    values = (np.arange(count) % 3 - 1).astype(NUMPY_DTYPES[dtype])
    for x, target in (values, "float32"), (values.astype(np.float32), dtype):
        verdict = on_onnxruntime(node("Cast", x, to=TYPE_CODES[target], opset=25))
        assert verdict.status == "pass", verdict.message


@pytest.mark.parametrize(
    ("dtype", "attributes", "x", "expected"),
    [
        ("float8_e4m3fn", {}, [1.0625, 1.1875, 2**-10, 465, -INF, NAN], [1, 1.25, 0, 448, -448, NAN]),
        ("float8_e4m3fn", {"saturate": 0}, [464, 465, -INF], [448, NAN, NAN]),
        ("float8_e5m2", {"saturate": 0}, [61439, 61440, -INF], [57344, INF, -INF]),
        ("float8_e4m3fnuz", {}, [1000, INF, -1e-9], [240, 240, 0]),
        ("float8_e4m3fnuz", {"opset": 23}, [1000, INF], [240, NAN]),
        ("float4_e2m1fn", {"saturate": 0}, [0.25, 0.75, 5, 7, -INF], [0, 1, 4, 6, -6]),
        ("float8_e8m0fnu", {}, [0, 1, 1.01, INF, NAN], [2**-127, 1, 2, 2.0**127, NAN]),
        ("float8_e8m0fnu", {"round_mode": "down"}, [1.99, 1.5 * 2**-127], [1, 2**-127]),
        ("float8_e8m0fnu", {"round_mode": "nearest", "saturate": 0}, [0, 1.49, 1.5, 2e38], [NAN, 1, 2, NAN]),
        ("int4", {}, [0.5, 1.5, -2.5, -7.6, 8, -9], [0, 2, -2, -8, -8, 7]),
    ],
)
def test_casts_follow_onnxs_tables(dtype, attributes, x, expected, on_kernels):
    case = node("Cast", f32(x), to=TYPE_CODES[dtype], **attributes)
    np.testing.assert_array_equal(right(case).astype(np.float64), expected)
    assert on_kernels(case).status == "pass"


@pytest.mark.parametrize("dtype", SMALL_FLOATS)
def test_kernels_round_at_and_beside_every_tie(dtype, on_kernels):
    values = np.unique(every_value(dtype).astype(np.float64))
    values = values[np.isfinite(values)]
    values = np.append(values, min(2 * values[-1] - values[-2], 3e38))
    ties = f32((values[1:] + values[:-1]) / 2)
    x = np.concatenate([ties, np.nextafter(ties, f32(INF)), np.nextafter(ties, f32(-INF))])
    for saturate in 0, 1:
        verdict = on_kernels(node("Cast", x, to=TYPE_CODES[dtype], saturate=saturate, round_mode="nearest"))
        assert verdict.status == "pass", verdict.message


@pytest.mark.parametrize(("dtype", "x"), [("float4_e2m1fn", 0.5), ("float8_e4m3fn", 2**-8)])
def test_no_reading_flushes_a_small_float(dtype, x):
    assert verdict_on(node("Cast", f32([x]), to=TYPE_CODES[dtype]), compact([0], dtype)).status == "fail"
    assert verdict_on(node("Cast", compact([x], dtype), to=TYPE_CODES["float32"]), f32([0])).status == "fail"


def test_a_float8_quotient_near_a_tie_may_go_either_way_and_no_further():
    def status(scale, level):
        case = node("QuantizeLinear", f32([1.0625]) * f32(scale), f32(scale), output_dtype=TYPE_CODES["float8_e4m3fn"])
        return verdict_on(case, compact([level], "float8_e4m3fn")).status

    assert [status(3, level) for level in (0.9375, 1, 1.125, 1.25, NAN)] == ["fail", "pass", "pass", "fail", "fail"]
    assert [status(2, level) for level in (1, 1.125)] == ["pass", "fail"]


def test_an_exponent_scale_needs_an_output_dtype():
    case = node("DequantizeLinear", np.int8([1]), compact(2, "float8_e8m0fnu"))
    assert_refused(case, "attributes.output_dtype", "required")


LEVELS, FLOATS = noise(22, dtype="int8") >> 4, noise(22).astype(NUMPY_DTYPES["float8_e4m3fn"])
SWAPPED = LEVELS.reshape(-1, 2)[:, ::-1].ravel()
DEQUANTIZE = node("DequantizeLinear", compact(LEVELS, "int4"), f32(2))
FAULTS = [
    (DEQUANTIZE, f32(2 * SWAPPED), "wrong_nibble_order"),
    (node("Cast", compact(LEVELS, "int4"), to=TYPE_CODES["float32"]), f32(LEVELS & 15), "wrong_signedness"),
    (node("QuantizeLinear", f32(LEVELS), f32(1), compact(0, "int4")), compact(SWAPPED, "int4"), "wrong_nibble_order"),
    (node("Cast", FLOATS, to=TYPE_CODES["float32"]), f32(FLOATS) / 2, "wrong_float8_kind"),
    (node("Cast", f32([1, 500]), to=TYPE_CODES["float8_e4m3fn"]), compact([1, NAN], "float8_e4m3fn"), "wrong_saturate"),
]


@pytest.mark.parametrize(("case", "output", "cause"), FAULTS, ids=[f"{case.op} {cause}" for case, _, cause in FAULTS])
def test_a_fault_is_named(case, output, cause):
    assert causes_of(case, output) == [cause]
