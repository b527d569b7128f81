"""Mixtures of experts: values worked out by hand, ties in the routing, garbage, and what they refuse."""

from itertools import combinations

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings

from benchmarks import plain
from benchmarks.planted import NUMPY_FAULTS
from benchmarks.planted.ordinary import ordinary_case
from opverify.client.callables import call
from opverify.errors import NotCovered
from opverify.oracle.core.operator import resolve
from tests.support import assert_refused, cases, causes_of, f32, node, noise, right, verdict_on

MOE, QMOE = "com.microsoft.MoE", "com.microsoft.QMoE"
ONE, UNIT = f32([[1]]), np.ones((1, 1, 1), np.float32)
FAULTS = [fault for fault in NUMPY_FAULTS if fault.op in (MOE, QMOE)]


def constant_experts(logits, outputs, dtype="float32", **attributes):
    """Each expert gives its row of `outputs`, whatever the token."""
    experts, hidden = np.shape(outputs)
    inputs = (
        np.zeros((len(logits), hidden)),
        logits,
        np.zeros((experts, 1, hidden)),
        np.ones((experts, 1)),
        np.reshape(outputs, (experts, hidden, 1)),
    )
    return node(MOE, *(np.asarray(each, dtype) for each in inputs), **attributes)


def status(case, output):
    return verdict_on(case, np.asarray(output, case.inputs[0].dtype)).status


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"k": 1}, [0, 0, 0.5]),
        ({"k": 2}, [0, 0.375, 0.5]),
        ({"k": 2, "normalize_routing_weights": 1}, [0, 3 / 7, 4 / 7]),
        ({"k": 2, "use_sparse_mixer": 1}, [0, 1, 1]),
    ],
)
def test_the_chosen_experts_are_weighted(attributes, expected, on_kernels):
    case = constant_experts(np.log([[1, 3, 4]]), np.eye(3), **attributes)
    assert right(case)[0] == pytest.approx(expected)
    assert on_kernels(case).status == "pass"


@pytest.mark.parametrize(("is_after", "gate"), [(0, 1), (1, 2)])
def test_swiglu_is_clamped_before_or_after_its_sigmoid(is_after, gate, on_kernels):
    """With an alpha of 0 the sigmoid is 1/2."""
    attributes = {"activation_alpha": 0.0, "activation_beta": 0.5, "swiglu_limit": 2.0, "swiglu_fusion": 1}
    attributes |= {"activation_type": "swiglu", "swiglu_limit_after_activation": is_after}
    case = node(MOE, ONE, ONE, f32([[[6], [-5]]]), None, UNIT, **attributes)
    assert right(case).item() == gate * (-2 + 0.5)
    assert on_kernels(case).status == "pass"


def test_any_choice_among_ties_passes_and_nothing_else():
    case, rows = constant_experts([[1, 0, 0, 0, -1]], np.eye(5), k=3), np.eye(5)
    weights = np.exp([1, 0, 0, 0, -1]) / np.exp([1, 0, 0, 0, -1]).sum()
    for pair in combinations([1, 2, 3], 2):
        assert status(case, [rows[[0, *pair]].sum(0) * weights]) == "pass"
    # One taken twice, a blend, all three, the best left out, and one that is not tied.
    for counts in ([1, 2, 0, 0, 0], [1, 1, 0.5, 0.5, 0], [1, 1, 1, 1, 0], [0, 1, 1, 1, 0], [1, 1, 0, 0, 1]):
        assert status(case, [counts * weights]) == "fail"


def test_one_choice_holds_for_all_of_a_token_and_for_no_other():
    case = constant_experts([[0, 0], [0, 0]], [[1, 2], [3, 4]], normalize_routing_weights=1)
    assert status(case, [[1, 2], [3, 4]]) == "pass"
    assert status(case, [[1, 4], [3, 4]]) == "fail"


@pytest.mark.parametrize(
    ("dtype", "gap", "expected"),
    [("float32", 1e-7, "pass"), ("float32", 1e-5, "fail"), ("float16", 1e-3, "ambiguous"), ("float16", 0.1, "fail")],
)
def test_the_second_best_may_win_only_if_rounding_can_close_the_gap(dtype, gap, expected):
    case = constant_experts([[gap, 0]], [[1, 2], [3, 4]], dtype, normalize_routing_weights=1)
    assert status(case, [[3, 4]]) == expected


def test_any_8_of_128_tied_experts_are_found():
    outputs, random = noise(128, 256), np.random.default_rng(0)
    case = constant_experts(np.zeros((3, 128)), outputs, k=8, normalize_routing_weights=1)
    assert status(case, [outputs[random.choice(128, 8, replace=False)].mean(0) for _ in range(3)]) == "pass"
    assert status(case, [outputs[random.choice(128, 9, replace=False)].mean(0) for _ in range(3)]) == "fail"


def test_either_of_the_sparse_mixers_tied_choices_may_come_first():
    case = constant_experts([[1, 1, 0]], np.eye(3), k=2, use_sparse_mixer=1)
    assert [status(case, [row]) for row in ([0.5, 1, 0], [1, 0.5, 0], [1, 1, 0])] == ["pass", "pass", "fail"]


def test_a_token_with_nan_excuses_no_other():
    case = constant_experts([[np.nan, 0], [1, 0]], [[1], [3]], normalize_routing_weights=1)
    assert verdict_on(case, f32([[7], [1]])).readings == ["undefined_result"]
    assert status(case, [[7], [3]]) == "fail"


def two_quantised_experts(*more, logits=((0, 1),), **attributes):
    """4-bit weights. The second expert's fc1 is [[1, 2], [0, 0]] * 0.5 and its fc2 is [[3, 0], [-8, 0]]."""
    fc1, fc2 = np.uint8([[[0x88]] * 2, [[0xA9], [0x88]]]), np.uint8([[[0x88]] * 2, [[0x8B], [0x80]]])
    ones = np.ones((2, 2), np.float32)
    return node(QMOE, f32([[2, 4]]), f32(logits), fc1, ones / 2, None, fc2, ones, *more, **attributes)


def test_quantised_experts_count_fully_unless_a_reading_says_otherwise(on_kernels):
    case = two_quantised_experts(logits=np.log([[1, 3]]))
    assert right(case).tolist() == [[15, -40]]
    assert on_kernels(case).status == "pass"
    assert verdict_on(case, f32([[11.25, -30]])).readings == ["softmax_over_all_experts"]


def test_the_width_of_float16_arithmetic_does_not_hide_the_other_softmax():
    case = ordinary_case(QMOE, "float16")
    logits = np.tile(np.float16([3, 3, 0, 0, 0, 0, 0, 0]), (4, 1))
    case = node(QMOE, case.inputs[0].numpy()[:4], logits, *case.inputs[2:], **case.attributes)
    exact = right(case.model_copy(update={"readings": ["softmax_over_all_experts"]}))
    output = exact + (noise(*exact.shape) * exact.astype("f").std() / 80).astype(np.float16)
    assert verdict_on(case, output).readings == ["float16_arithmetic", "softmax_over_all_experts"]


def test_int8_is_excused_only_where_it_is_allowed_and_is_then_followed_by_twins():
    levels, scales = np.random.default_rng(0).integers(0, 256, (1, 32, 16), np.uint8), noise(1, 32) / 16
    x, layers = noise(8, 32), (np.zeros((8, 1), "f"), levels, scales, None, levels, scales)
    steps = np.abs(x).max(1, keepdims=True) / 127
    output = right(node(QMOE, np.rint(x / steps) * steps, *layers))
    strict, lenient = node(QMOE, x, *layers), node(QMOE, x, *layers, accuracy_level=4)
    assert causes_of(strict, output) == ["accuracy_level_ignored"]
    assert verdict_on(lenient, output).readings == ["int8_activations"]
    assert resolve(strict).twins() is None
    assert resolve(lenient).twins().needed == 1


def test_router_weights_replace_the_probabilities(on_kernels):
    case = two_quantised_experts(*[None] * 7, f32([[9, -2]]))
    assert right(case).tolist() == [[-30, 80]]
    assert on_kernels(case).status == "pass"


def test_three_bits_straddle_bytes(on_kernels):
    # The levels 0 to 7, lowest bit first.
    row = np.uint8([0b10001000, 0b11000110, 0b11111010])
    weights, scales = np.tile(row, (1, 8, 1)), np.ones((1, 8), np.float32)
    attributes = {"expert_weight_bits": 3, "activation_type": "identity"}
    case = node(QMOE, f32([np.eye(8)[2]]), ONE, weights, scales, None, weights, scales, **attributes)
    assert right(case).tolist() == [[(2 - 4) * (28 - 8 * 4)] * 8]
    assert on_kernels(case).status == "pass"


def test_a_byte_of_fp4_holds_two_rows(on_kernels):
    # The codes 2, 5 and 15 are 1, 3 and -6.
    fc1, fc2 = np.zeros((2, 1, 32, 16), np.uint8)
    fc1[0, 0, 0], fc2[0, 1, 0] = 0x50, 0xF2
    scales = np.full((1, 32, 1), 2, ml_dtypes.float8_e8m0fnu)
    inputs = [fc1, scales, None, fc2, scales, *[None] * 8, f32([1]), f32([0.25])]
    case = node(QMOE, f32([np.eye(32)[0]]), ONE, *inputs, quant_type="fp4")
    assert right(case)[0, :3].tolist() == [3, -18, 0]
    assert on_kernels(case).status == "pass"


def test_experts_without_an_inner_layer_give_their_bias(on_kernels):
    case = node(MOE, ONE, ONE, np.zeros((1, 0, 1), "f"), None, np.zeros((1, 1, 0), "f"), f32([[5]]))
    assert right(case).item() == 5
    assert on_kernels(case).status == "pass"


@pytest.mark.parametrize("op", [MOE, QMOE])
def test_garbage_fails_at_a_models_size_in_float16(op):
    case = ordinary_case(op, "float16")
    exact = right(case)
    for wrong in (np.zeros_like(exact), noise(*exact.shape) * exact.astype("f").std(), exact * 1.25):
        assert status(case, wrong) == "fail"


@pytest.mark.parametrize("fault", [each for each in FAULTS if each.cause], ids=lambda each: f"{each.op}: {each.name}")
def test_a_planted_fault_is_named(fault):
    def floats(*shape, seed):
        return noise(*shape, dtype=fault.dtype, seed=seed)

    if fault.op == MOE:
        layers = floats(4, 32, 16, seed=2), floats(4, 32, seed=3), floats(4, 16, 16, seed=4)
    else:
        levels = np.random.default_rng(0).integers(0, 256, (4, 48, 8), np.uint8)
        layers = levels[:, :32], floats(4, 32, seed=2) / 16, None, levels[:, 32:], floats(4, 16, seed=3) / 16
    attributes = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1, "swiglu_limit": 3.0}
    case = node(
        fault.op, floats(5, 16, seed=0), floats(5, 4, seed=1), *layers, normalize_routing_weights=1, **attributes
    )
    assert fault.cause in causes_of(case, *call(fault.function(is_faulty=True), case))


@pytest.mark.parametrize("fault", [each for each in FAULTS if " tie" in each.name], ids=lambda each: each.name)
def test_a_planted_fault_with_ties_fails(fault):
    layers = noise(4, 16, 8, seed=1), None, noise(4, 8, 8, seed=2)
    case = node(MOE, noise(1, 8), f32([[1, 1, 1, 0]]), *layers, k=2, activation_type="swiglu", swiglu_fusion=1)
    assert [status(case, *call(fault.function(each), case)) for each in (False, True)] == ["pass", "fail"]


@pytest.mark.parametrize(("hidden", "inter"), [(2048, 128), (128, 2048)])
def test_a_twin_shows_one_term_that_float16_hides(hidden, inter):
    fault = next(each for each in FAULTS if each.op == MOE and "lose the last" in each.name)
    shapes = (2, hidden), (2, 2), (2, 2 * inter, hidden), (2, 2 * inter), (2, hidden, inter)
    inputs = [noise(*shape, dtype="float16") / 16 for shape in shapes]
    twins = resolve(node(MOE, *inputs, activation_type="swiglu", swiglu_fusion=1)).twins()
    for is_faulty in (False, True):
        every_twin = map(twins.twin, range(twins.needed))
        assert all(verdict_on(each, *call(fault.function(is_faulty), each)).ok for each in every_twin) != is_faulty


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (node(MOE, ONE[0], ONE, UNIT, None, UNIT), "inputs[0]", "rank 2 or 3"),
        (node(MOE, ONE, f32([[1], [2]]), UNIT, None, UNIT), "inputs[1]", "shape [1, 1]"),
        (node(MOE, ONE, ONE, UNIT, None, UNIT, k=2), "attributes.k", "from 1 to 1"),
        (node(MOE, ONE, ONE, UNIT, None, UNIT, use_sparse_mixer=1), "attributes.k", "must be 2"),
        (node(MOE, ONE, ONE, UNIT, None, UNIT.repeat(2, 2)), "inputs[4]", "shape [1, 1, 1]"),
        (node(MOE, ONE, ONE, UNIT, None, UNIT, None, None, ONE), "inputs[6]", "required"),
        (node(MOE, ONE, ONE, UNIT, None, UNIT, activation_type="swiglu"), "attributes.swiglu_fusion", "1 or 2"),
        (two_quantised_experts(expert_weight_bits=5), "attributes.expert_weight_bits", "2, 3, 4 or 8"),
        (two_quantised_experts(block_size=16), "attributes.block_size", "does not divide"),
        (two_quantised_experts(*[None] * 4, np.uint8([[0, 0]] * 2)), "inputs[11]", "shape [2, 1]"),
    ],
)
def test_refusals(case, field, cause):
    assert_refused(case, field, cause)


@pytest.mark.parametrize("attributes", [{"weights_prepacked": 1}, {"quant_type": "wfp4afp8"}])
def test_what_only_a_provider_defines_is_not_covered(attributes):
    with pytest.raises(NotCovered):
        resolve(two_quantised_experts(**attributes))


@pytest.mark.parametrize("op", [MOE, QMOE])
def test_the_second_definition_agrees_on_what_no_peer_runs(op):
    @settings(max_examples=60)
    @given(cases(op))
    def check(case):
        assert verdict_on(case, *call(plain.compute, case)).ok

    check()
