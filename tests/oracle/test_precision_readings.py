"""A reading about precision excuses only a usable result, and is named only if it is what happened."""

import numpy as np
import pytest

from benchmarks.adding import add
from opverify import Tensor
from opverify.oracle.core.operator import resolve
from opverify.oracle.core.readings import READINGS, Concern
from opverify.oracle.judging.judge import judge
from opverify.oracle.judging.reading_search import explaining
from opverify.service.cli import main
from opverify.types.candidate import OutputsSpec
from tests.support import f32, i64, node, noise, right, verdict_on, write_cases

HALF = np.float16


def halves(*shape, seed=0):
    return noise(*shape, dtype="float16", seed=seed)


def causes(verdict):
    return [finding.cause for finding in verdict.diagnosis]


def half_product(a, b):
    return add(a[:, None].astype(float) * b.T, "in order", "nearest", "float16")


CONV = node("Conv", halves(1, 512, 7, 7), halves(8, 512, 3, 3, seed=1), pads=[1] * 4)
ONES = np.ones(4, HALF)
ONCE_EXCUSED = {
    "zeros for a product": (node("MatMul", halves(4, 800), halves(800, 8, seed=1)), 0),
    "zeros for a long product": (node("MatMul", halves(2, 150_000), halves(150_000, 2, seed=1)), 0),
    "NaN for a plane": (node("InstanceNormalization", halves(1, 4, 128, 128), ONES, ONES - 1), np.nan),
    "NaN for a mean of 100": (node("LayerNormalization", noise(4, 768) + 100, f32([1])), np.nan),
    "zeros for a vocabulary": (node("Softmax", halves(1, 32_000)), 0),
    "zeros for float16 statistics": (node("RMSNormalization", halves(2, 4096) * 9, ONES[:1], stash_type=10), 0),
}


@pytest.mark.parametrize(("case", "filling"), ONCE_EXCUSED.values(), ids=ONCE_EXCUSED)
def test_no_reading_excuses_garbage_even_if_the_case_lists_it(case, filling):
    output = np.full_like(right(case), filling)
    every = [name for name, reading in READINGS.items() if reading.concern is not Concern.MEANING]
    assert verdict_on(case, output).status == "fail"
    assert verdict_on(case.model_copy(update={"readings": every}), output).status == "fail"


def test_a_flipped_kernel_fails_in_a_deep_float16_convolution():
    x, w = (tensor.numpy() for tensor in CONV.inputs)
    assert verdict_on(CONV, right(node("Conv", x, w[..., ::-1, ::-1], pads=[1] * 4))).status == "fail"


@pytest.mark.parametrize(
    ("terms", "is_positive", "status"),
    [(1024, False, "ambiguous"), (11_008, False, "ambiguous"), (1024, True, "ambiguous"), (11_008, True, "fail")],
)
def test_a_float16_running_total_is_excused_while_it_is_usable(terms, is_positive, status):
    a, b = (np.abs(x) if is_positive else x for x in (halves(16, terms), halves(terms, 16, seed=1)))
    case, output = node("MatMul", a, b), half_product(a, b)
    verdict = verdict_on(case, output)
    assert (verdict.status, verdict.readings or causes(verdict)) == (status, ["float16_arithmetic"])
    error = np.linalg.norm(output - right(case).astype(float)) / np.linalg.norm(right(case).astype(float))
    assert 0.6 * error < verdict.relative_error < 1.1 * error
    if status == "fail":
        assert f"WGSL allows this, if {READINGS['float16_arithmetic'].meaning}" in verdict.message
        assert f"{verdict.relative_error:.1%}" in verdict.message
        excused = verdict_on(case.model_copy(update={"excused": ["float16_arithmetic"]}), output)
        assert (excused.status, excused.relative_error) == ("ambiguous", verdict.relative_error)


def test_a_sum_that_happens_to_cancel_is_not_blamed():
    x = np.concatenate([halves(1, 512), -halves(1, 512)], 1)
    output = add(x, "in order", "nearest", "float16")
    case = node("ReduceSum", x, i64([1]), keepdims=0)
    assert abs(output - right(case)) > 0.1 * abs(right(case))
    assert verdict_on(case, output).readings == ["float16_arithmetic"]


def test_one_useless_row_among_thousands_fails():
    x = noise(3000, 24)
    x[7] = 300 + x[7] / 60
    mean = x.mean(1, keepdims=True)
    y = (x - mean) / np.sqrt(np.maximum((x * x).mean(1, keepdims=True) - mean * mean, 0.01) + 1e-5)
    verdict = verdict_on(node("LayerNormalization", x, f32([1])), y)
    assert (verdict.status, causes(verdict)) == ("fail", ["one_pass_variance"])


@pytest.mark.parametrize(
    ("case", "output", "reading"),
    [
        (node("Tanh", f32([100])), f32([np.nan]), "formula_breaks_down"),
        (node("Softplus", f32([100])), f32([np.inf]), "formula_breaks_down"),
        (node("Sinh", f32([89])), f32([np.inf]), "formula_breaks_down"),
        (node("Asinh", f32([-1e4])), f32([-np.inf]), "formula_breaks_down"),
        (node("Div", HALF([30000]), HALF([30000])), HALF([0]), "lost_intermediate"),
        (node("ReduceL2", HALF([300, 400])), HALF([np.inf]), "lost_intermediate"),
        (node("MatMul", HALF([[300, 300]]), HALF([[300], [-299]])), HALF([[np.nan]]), "non_finite_spreads"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_what_wgsl_leaves_open_fails_with_a_message_that_says_so(case, output, reading):
    verdict = verdict_on(case, output)
    assert verdict.status == "fail"
    assert reading in causes(verdict)
    assert "WGSL allows this" in verdict.message
    flags = [word.strip(",") for word in verdict.message.split() if word.strip(",") in READINGS]
    assert verdict_on(case.model_copy(update={"excused": flags}), output).status == "ambiguous"


@pytest.mark.parametrize(
    ("case", "output"),
    [
        (node("ReduceL2", f32([1e20])), f32([np.inf])),
        (node("Abs", f32([1e-40])), f32([0])),
        (node("Div", f32([1e38]), f32([1e38])), f32([0])),
        (node("Softmax", HALF([[0, -12]])), HALF([[1, 0]])),
        (node("ArgMax", f32([1e-40, 2e-40])), i64([0])),
        (node("Hardmax", f32([1e-40, 2e-40])), f32([1, 0])),
        (node("ReduceLogSum", f32([-1e-40, -1e-40])), f32([-np.inf])),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_the_ends_of_float32_and_a_harmless_flush_stay_ambiguous(case, output):
    assert verdict_on(case, output).status == "ambiguous"


@pytest.mark.parametrize(
    "case_of",
    [
        lambda x: node("RMSNormalization", f32([[x, x]]), f32([np.inf, 1])),
        lambda x: node("CausalConvWithState", f32([[[x, 1]]]), f32([[[np.inf]]])),
        lambda x: node("RotaryEmbedding", f32([[[[x, 1]]]]), f32([[[np.inf]]]), f32([[[0]]])),
    ],
)
def test_a_flushed_factor_turns_an_infinite_product_into_nan(case_of):
    flushed = [answer.rounded() for answer in resolve(case_of(0)).answers()]
    assert judge(resolve(case_of(1e-39)), flushed).readings == ["flush_subnormals"]
    assert judge(resolve(case_of(1e-30)), flushed).status == "fail"


@pytest.mark.parametrize(
    "case",
    [
        node("Add", f32([np.inf, 1e-39]), f32([1e-39, 1])),
        node("Mul", f32([np.inf, 1e-39]), f32([2, np.inf])),
        node("RMSNormalization", f32([[1, 1], [1e-39, 1e-39]]), f32([np.inf, 1])),
    ],
)
def test_a_flush_excuses_no_nan_that_it_does_not_cause(case):
    output = right(case)
    assert np.isinf(output.flat[0])
    output.flat[0] = np.nan
    assert verdict_on(case, output).status == "fail"


def test_a_subnormal_that_is_a_little_off_was_not_flushed():
    case = node("Mul", f32([1e-20]), f32([1e-20]))
    pinned = case.model_copy(update={"expected": [Tensor.from_numpy(right(case))]})
    verdict = verdict_on(pinned, right(case) * np.float32(1.01))
    assert (verdict.status, causes(verdict)) == ("fail", [])
    assert causes(verdict_on(pinned, f32([0]))) == ["flush_subnormals"]


def test_a_weak_case_is_worked_out_under_the_reading_that_was_used():
    case = node("Abs", f32([1e-40, 3e-40]))
    assert verdict_on(case, right(case)).warnings == []
    assert [each.cause for each in verdict_on(case, f32([1e-40, 0])).warnings] == ["weak_case"]
    # The bound alone lets zeros through here, although the output that passed is far from 0.
    blind = node("Sin", f32([1e30] * 300))
    assert [each.cause for each in verdict_on(blind, right(blind)).warnings] == ["weak_case"]


def test_the_search_for_readings_is_not_exponential():
    operator, trials = resolve(node("Abs", f32([1]))), []
    operator.node.open_questions |= set(READINGS.values())
    assert explaining(operator, lambda other: trials.append(other) or False) == frozenset()
    assert len(READINGS) > 30 and len(trials) < 2 * len(READINGS) ** 2
    needed = {READINGS[name] for name in ("nan_ignored", "any_duplicate", "flush_subnormals", "one_pass_variance")}
    assert explaining(operator, lambda other: needed <= other.node.readings) == needed


def test_an_exact_fault_is_named_beside_a_reading_that_covers_it(engine):
    case = node("Softmax", halves(1, 32_000) / 16)
    verdict = engine.verify(case, OutputsSpec(outputs=[np.zeros_like(right(case))])).verdict
    assert causes(verdict)[:2] == ["flush_subnormals", "all_zeros"]


def test_a_stalled_total_does_not_explain_zeros():
    case = ONCE_EXCUSED["zeros for a vocabulary"][0].model_copy(update={"excused": ["float16_arithmetic"]})
    assert verdict_on(case, np.zeros_like(right(case))).status == "fail"


def test_the_exit_status_follows_and_excuse_lifts_the_limit(tmp_path):
    (tmp_path / "stalls.py").write_text("def total(x, axes=None, **_): return x.cumsum(dtype=x.dtype)[-1:]")
    file = write_cases(tmp_path / "cases.json", node("ReduceSum", np.ones(4096, HALF)))
    command = ["check", str(file), "--with", f"python:{tmp_path}/stalls.py:total"]
    assert main(command) == 1
    assert main([*command, "--excuse", "float16_arithmetic"]) == 0


def test_a_norm_near_the_end_of_float64_does_not_spoil_the_oracle():
    for p, expected in ((1, [0.75, -0.25]), (2, np.array([3, -1]) / 10**0.5)):
        np.testing.assert_allclose(right(node("LpNormalization", np.array([3e-310, -1e-310]), p=p)), expected)
