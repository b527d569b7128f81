"""Engram's two operators, EngramGate and NGramHashMapping."""

import numpy as np
import pytest
from hypothesis import given, settings

from benchmarks import plain
from benchmarks.planted import NUMPY_FAULTS
from benchmarks.planted.ordinary import ordinary_case
from opverify.client.callables import call
from opverify.oracle.core.operator import resolve
from tests.support import assert_refused, cases, causes_of, f32, i64, node, noise, right, verdict_on

GATE, HASH = "com.microsoft.EngramGate", "com.microsoft.NGramHashMapping"
TRIGRAMS = {"max_ngram_size": 3, "n_head_per_ngram": 1, "pad_id": 0}
FAULTS = [fault for fault in NUMPY_FAULTS if fault.op == GATE]


def gate(query):
    ones = np.ones((1, 4), np.float32)
    return node(GATE, ones[None, None], f32([[[query]]]), ones[None], 2 * ones, ones, epsilon=0.0)


@pytest.mark.parametrize(("query", "root"), [([3] * 4, 2), ([-3] * 4, -2), ([1, 1, -1, -1], 0)])
def test_the_gate_is_the_sigmoid_of_a_signed_root(query, root, on_kernels):
    assert right(gate(query)).ravel() == pytest.approx([1 / (1 + np.exp(-root))] * 4)
    assert on_kernels(gate(query)).status == "pass"


def test_a_dot_product_that_cancels_may_round_to_either_sign():
    gates = [np.full((1, 1, 1, 4), 0.5 + step, np.float32) for step in (-2.5e-4, 2.5e-4, 2e-3)]
    assert [verdict_on(gate([1, 1, -1, -1]), each).status for each in gates] == ["pass", "pass", "fail"]


def test_garbage_fails_at_a_models_size_in_float16():
    case = ordinary_case(GATE, "float16")
    half = np.broadcast_to(case.inputs[2].numpy()[:, :, None] / 2, case.inputs[0].shape)
    for wrong in (np.zeros_like(half), noise(*half.shape, dtype="float16"), half):
        assert verdict_on(case, wrong).status == "fail"


@pytest.mark.parametrize("fault", [each for each in FAULTS if each.cause], ids=lambda each: each.name)
def test_a_planted_fault_is_named(fault):
    shapes = (1, 5, 2, 8), (1, 5, 2, 8), (1, 5, 8), (2, 8), (2, 8)
    case = node(GATE, *(noise(*shape, dtype=fault.dtype, seed=seed) for seed, shape in enumerate(shapes)))
    assert fault.cause in causes_of(case, *call(fault.function(is_faulty=True), case))


def test_a_twin_shows_one_term_that_float16_hides():
    fault = next(each for each in FAULTS if "4,096" in each.name)
    shapes = (1, 2, 1, 4098), (1, 2, 1, 4098), (1, 2, 4098), (1, 4098), (1, 4098)
    twin = resolve(node(GATE, *(noise(*shape, dtype="float16") for shape in shapes))).twins().twin(0)
    assert [verdict_on(twin, *call(fault.function(each), twin)).status for each in (False, True)] == ["pass", "fail"]


def test_history_ends_at_the_end_of_a_sequence_and_of_a_segment(on_kernels):
    # With these multipliers each hexadecimal digit is one token, and the oldest comes first.
    tables, past, eos = (i64([1, 0x10, 0x100]), i64([1 << 40] * 2)), i64([[1, 2]]), i64(15)
    segments = np.int32([[0, 0, 0, 0, 1]])
    case = node(HASH, i64([[3, 15, 4, 5, 6]]), *tables, past, None, eos, segments, reset_on_eos=1, **TRIGRAMS)
    hashes, present = (answer.rounded() for answer in resolve(case).answers())
    assert hashes[0, :, 1].tolist() == [0x123, 0x23F, 0xFF4, 0xF45, 0xFF6]
    assert present.tolist() == [[5, 6]]
    assert on_kernels(case).status == "pass"


def test_products_wrap_and_a_table_without_rows_gives_zero(on_kernels):
    case = node(HASH, np.int32([[2]]), np.int32([1 << 30, 1, 1]), np.int32([7, 0]), **TRIGRAMS)
    assert right(case).tolist() == [[[-(2**31) % 7, 0]]]
    assert on_kernels(case).status == "pass"
    assert causes_of(case, np.int32([[[-2, 0]]]), np.int32([[0, 2]])) == ["wrong_remainder"]


def test_no_tokens_hand_the_history_on(on_kernels):
    case = node(HASH, np.zeros((1, 0), np.int64), i64([1, 1, 1]), i64([7, 7]), i64([[4, 5]]), **TRIGRAMS)
    assert resolve(case).answers()[1].rounded().tolist() == [[4, 5]]
    assert on_kernels(case).status == "pass"


@settings(max_examples=20)
@given(cases(HASH))
def test_hashes_equal_those_in_pythons_integers(case):
    assert verdict_on(case, *call(plain.compute, case, len(resolve(case).outputs))).status == "pass"


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (node(HASH, i64([[1]]), i64([1, 1]), i64([7, 7]), **TRIGRAMS), "inputs[1]", "each of the 3"),
        (node(HASH, i64([[1]]), i64([1, 1, 1]), i64([7]), **TRIGRAMS), "inputs[2]", "shape [2]"),
        (gate([1] * 4).model_copy(update={"output_count": 2}), "inputs[5]", "requires"),
        (gate([1] * 3), "inputs[1]", "shape [1, 1, 1, 4]"),
    ],
)
def test_refusals(case, field, cause):
    assert_refused(case, field, cause)
