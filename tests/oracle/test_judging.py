"""What passes and what does not."""

import numpy as np
import pytest
from hypothesis import given, reject, settings

from benchmarks import plain
from opverify import Tensor, Unsupported
from opverify.client.callables import call
from opverify.errors import OutOfTime
from opverify.oracle.compute.chunks import time_limit
from opverify.oracle.core.operator import resolve
from opverify.oracle.judging.judge import audit
from opverify.types.candidate import OutputsSpec
from opverify.types.tensor import TensorType
from tests.support import cases, f32, i64, node, noise, right, verdict_on

LINEAR = node("Resize", noise(1, 2, 5, 7), None, f32([1, 1, 1.6, 2]), mode="linear")
NANS = node("GlobalMaxPool", f32([[[1, np.nan], [2, 3]]]))
CASES = {
    "linear": LINEAR,
    "cubic float16": node("Resize", noise(4, 5, dtype="float16"), None, f32([2, 2]), mode="cubic"),
    "linear int8": node("Resize", noise(4, 5, dtype="int8") // 2, None, f32([2, 2]), mode="linear"),
    "pad": node("Pad", noise(3, 4), i64([1, 1, 1, 1]), mode="reflect"),
    "max": node("GlobalMaxPool", noise(2, 3, 4, 5)),
    "unpool": node("MaxUnpool", noise(1, 1, 2), i64([[[0, 3]]]), kernel_shape=[2], strides=[2]),
    "reshape": node("Reshape", noise(2, 3), i64([3, 2])),
}


def one_wrong(output):
    output.flat[output.size // 2] += 1
    return output


def with_nan(output):
    output.flat[-1] = np.nan if output.dtype.kind == "f" else 127
    return output


MISTAKES = {
    "zeros": np.zeros_like,
    "flipped sign": np.negative,
    "one wrong element": one_wrong,
    "a stray NaN": with_nan,
    "wrong shape": np.ravel,
    "wrong dtype": lambda output: output.astype(np.float64),
}


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("tolerance", [{}, {"atol": 1e-3, "rtol": 1e-3}])
def test_wrong_outputs_fail(name, mistake, tolerance):
    case = CASES[name].model_copy(update=tolerance)
    assert verdict_on(case, right(case)).status == "pass"
    assert verdict_on(case, MISTAKES[mistake](right(case))).status == "fail"


def test_the_wrong_number_of_outputs_fails():
    assert verdict_on(LINEAR).status == verdict_on(LINEAR, right(LINEAR), right(LINEAR)).status == "fail"


@pytest.mark.parametrize("tolerance", [{}, {"atol": 1e30, "rtol": 1e30}])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_value_matches_only_itself(value, tolerance):
    case = node("Reshape", f32([value, 1]), i64([2])).model_copy(update=tolerance)
    for other in (np.nan, np.inf, -np.inf, 0, 3e38):
        assert (verdict_on(case, f32([other, 1])).status == "pass") == (str(other) == str(value))


def test_a_missing_nan_fails():
    case = node("Resize", f32([1, np.nan, 3, 4, 5, 6]), None, f32([2]), mode="linear")
    assert verdict_on(case, np.nan_to_num(right(case))).status == "fail"


def test_an_infinity_does_not_loosen_the_bound_beside_it():
    case = node(
        "Resize",
        f32([1, np.inf, 3, 4, 5, 6]),
        None,
        f32([2]),
        mode="linear",
        coordinate_transformation_mode="asymmetric",
    )
    output = right(case)
    assert output[0] == 1
    output[0] = 1.001
    assert verdict_on(case, output).status == "fail"


def test_integers_do_not_pass_through_floats():
    case = node("Reshape", i64([2**62 + 1]), i64([1]))
    (worst,) = verdict_on(case, i64([2**62])).outputs[0].diff.worst
    assert (worst.oracle, worst.actual) == (2**62 + 1, 2**62)


def test_the_diff_finds_the_worst_elements_in_a_large_output():
    case = node("Resize", noise(3, 400, 300), None, f32([1, 2, 2]), mode="linear")
    output = right(case)
    output[2, 700, 5] += 2
    output[0, 1, 2] += 0.001
    diff = verdict_on(case, output).outputs[0].diff
    assert (diff.elements, diff.mismatches) == (output.size, 2)
    assert [element.index for element in diff.worst[:2]] == [[2, 700, 5], [0, 1, 2]]
    assert diff.max_abs == pytest.approx(2, rel=1e-5)


def test_a_tolerance_is_atol_plus_rtol_of_the_rounded_oracle():
    case = node("Reshape", f32([8]), i64([1])).model_copy(update={"atol": 1.0, "rtol": 0.25})
    verdict = verdict_on(case, f32([11]))
    assert (verdict.status, verdict.outputs[0].diff.allowed_used, verdict.outputs[0].diff.max_ulp) == (
        "pass",
        1,
        3 * 2**20,
    )
    assert verdict_on(case, np.nextafter(f32([11]), 12)).status == "fail"


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("antialias", [0, 1])
@pytest.mark.parametrize("scales", [[2, 2], [0.6, 0.7]])
def test_one_part_in_ten_thousand_is_caught_at_any_single_element(mode, antialias, scales):
    case = node("Resize", 1 + np.abs(noise(6, 7)), None, f32(scales), mode=mode, antialias=antialias)
    for position in range(right(case).size):
        output = right(case)
        output.flat[position] *= 1 + 1e-4
        assert verdict_on(case, output).status == "fail"


def is_plain(case):
    return case.opset >= 13 and "axes" not in case.attributes


@settings(max_examples=400)
@given(
    cases("Resize", ("small", "small", "medium"), mode=["linear", "cubic"], dtype=["float32", "float16"]).filter(
        is_plain
    )
)
def test_honest_float32_is_never_a_failure(case):
    try:
        outputs = call(plain.resize, case)
    except Unsupported:
        reject()
    assert verdict_on(case, *outputs).ok


def test_honest_float32_passes_at_a_real_size():
    case = node("Resize", noise(1, 1, 1080, 1920), None, None, i64([1, 1, 1333, 777]), mode="cubic")
    assert verdict_on(case, *call(plain.resize, case)).status == "pass"


CORNERS = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
CROP = {"coordinate_transformation_mode": "tf_crop_and_resize"}
HALF = np.float16
OTHER_READINGS = {
    "exact_float_scale": (node("Resize", f32([5] * 10), None, f32([0.7])), f32([5] * 6)),
    "round_integers": (node("Resize", np.uint8([0, 2]), None, None, i64([4]), **CORNERS), np.uint8([0, 1, 1, 2])),
    "roi_scales_length": (node("Resize", f32([5] * 4), f32([0, 0.5]), f32([2]), **CROP), f32([5] * 4)),
    "fractional_length": (node("Resize", f32(range(7)), None, f32([0.5]), **CORNERS), f32([0, 2.4, 4.8])),
    "opset10_floor": (node("Resize", f32(range(4)), f32([0.6]), opset=10), f32([0, 1])),
    "nan_ignored": (NANS, f32([[[1], [3]]])),
    "any_duplicate": (node("MaxUnpool", f32([[[1, 2]]]), i64([[[0, 0]]]), kernel_shape=[1]), f32([[[1, 0]]])),
    "flush_subnormals": (node("Reshape", f32([1e-40, 1]), i64([2])), f32([0, 1])),
    "non_finite_spreads": (
        node("Resize", f32([1, np.inf]), None, None, i64([3]), **CORNERS),
        f32([np.nan, np.inf, np.inf]),
    ),
    "float16_arithmetic": (node("Resize", HALF([1, 1]), None, f32([1.5]), mode="linear"), HALF([1, 1.002, 1])),
    "float32_arithmetic": (
        node("Resize", np.array([0.1, 0.1]), None, f32([1.5]), mode="linear"),
        f32([0.1] * 3).astype(float),
    ),
}


@pytest.mark.parametrize("reading", OTHER_READINGS)
def test_another_reading_is_ambiguous_unless_the_case_has_taken_a_side(reading):
    case, output = OTHER_READINGS[reading]
    assert verdict_on(case, right(case)).status == "pass"
    verdict = verdict_on(case, output)
    assert (verdict.status, verdict.readings) == ("ambiguous", [reading])
    for side in ({"readings": []}, {"expected": [Tensor.from_numpy(right(case))]}):
        verdict = verdict_on(case.model_copy(update=side), output)
        assert (verdict.status, [finding.cause for finding in verdict.diagnosis]) == ("fail", [reading])
        assert verdict.message.endswith(f"--excuse {reading}")
    assert verdict_on(case.model_copy(update={"readings": [reading]}), output).status == "pass"
    assert verdict_on(case.model_copy(update={"readings": [], "excused": [reading]}), output).status == "ambiguous"


def test_a_reading_excuses_nothing_else():
    assert verdict_on(NANS, f32([[[0], [3]]])).status == "fail"
    assert verdict_on(OTHER_READINGS["any_duplicate"][0], f32([[[3, 0]]])).status == "fail"
    assert verdict_on(OTHER_READINGS["flush_subnormals"][0], f32([-1e-40, 1])).status == "fail"


def test_a_wrong_fixture_is_found_out():
    assert audit(resolve(LINEAR.model_copy(update={"expected": [Tensor.from_numpy(right(LINEAR))]}))) is None
    for claim in (
        {"expected": [Tensor.from_numpy(-right(LINEAR))]},
        {"declared": [TensorType(dtype="float32", shape=(3,))]},
    ):
        assert audit(resolve(LINEAR.model_copy(update=claim))).status == "error"


def test_a_case_that_zeros_would_pass_gets_a_warning(engine):
    def warnings(case):
        return [each.cause for each in engine.verify(case, OutputsSpec(outputs=[right(case)])).verdict.warnings]

    assert warnings(LINEAR) == []
    assert warnings(LINEAR.model_copy(update={"atol": 10.0})) == ["weak_case"]
    assert warnings(node("Reshape", f32([0, 0]), i64([2]))) == ["weak_case"]


def test_an_oracle_that_takes_too_long_is_stopped():
    with time_limit(-1), pytest.raises(OutOfTime):
        right(LINEAR)


PEAK = np.eye(1, 5000, 4000, dtype=np.float32)[0]


@pytest.mark.parametrize(
    ("case", "wrong"),
    [
        (node("ArgMax", PEAK), [i64([4003])]),
        (node("TopK", PEAK, i64([1])), [f32([1]), i64([4003])]),
        (node("NonZero", PEAK), [i64([[4003]])]),
        (node("Shape", PEAK), [i64([5001])]),
        (node("Less", f32([1]), f32([2])), [np.array([False])]),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_a_tolerance_does_not_loosen_indices_shapes_or_truth_values(case, wrong):
    assert verdict_on(case.model_copy(update={"atol": 1, "rtol": 1e-3}), *wrong).status == "fail"


def test_a_tolerance_loosens_integer_quantities():
    assert verdict_on(node("Abs", i64([4000])).model_copy(update={"rtol": 1e-3}), i64([4003])).status == "pass"


@pytest.mark.parametrize("exponent", [np.inf, -np.inf, np.nan])
def test_a_power_of_one_is_one_whatever_the_exponent(exponent):
    assert verdict_on(node("Pow", f32([1]), f32([exponent])), f32([1.01])).status == "fail"


@pytest.mark.parametrize("op", ["ReduceSum", "MatMul", "Gemm"])
@pytest.mark.parametrize(("others", "status"), [([1, 1], "fail"), ([2e37, -2e37], "ambiguous")])
def test_an_overflow_is_excused_only_if_some_order_has_one(op, others, status):
    terms = f32([[5e37] + others * 100])
    inputs = [terms] if op == "ReduceSum" else [terms, np.ones_like(terms).T]
    case = node(op, *inputs, **({"alpha": 0.5} if op == "Gemm" else {}))
    assert verdict_on(case, f32([[np.inf]])).status == status
