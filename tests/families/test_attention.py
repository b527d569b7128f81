"""Attention: values worked out by hand, what it refuses, and the faults that are caught and named at model sizes."""

import json
import math

import numpy as np
import pytest

from benchmarks.planted import NUMPY_FAULTS
from opverify import Case, Tensor
from opverify.client.callables import call
from opverify.formats import collect
from opverify.oracle.core.operator import resolve
from opverify.oracle.core.readings import FLOAT16_ARITHMETIC, FLUSH_SUBNORMALS
from opverify.oracle.judging.judge import audit, matches
from opverify.oracle.ops.attention import answers, evaluation
from opverify.types.candidate import OutputsSpec
from tests.known import expected_status
from tests.known.attention import GROUPED, MULTI_HEAD, column, i32, zeros
from tests.support import SHARED, assert_refused, causes_of, f32, i64, needs_shared, node, noise, right, verdict_on

GATED = "com.microsoft.GatedRelativePositionBias"


def tokens(*values):
    """One head of one channel, [1, token, 1]."""
    return f32(values).reshape(1, -1, 1)


def grouped(query, key, value, caches, ends, *others, heads=(1, 1), **attributes):
    lengths = i32(ends) - 1, i32([max(ends)])
    case = node(GROUPED, query, key, value, *caches, *lengths, *others, **attributes)
    case.attributes |= {"num_heads": heads[0], "kv_num_heads": heads[1]}
    return case


def all_right(case):
    return [answer.rounded().copy() for answer in resolve(case).answers()]


def verified(engine, case, outputs):
    return engine.verify(case, OutputsSpec(outputs=[Tensor.from_numpy(each) for each in outputs])).verdict


def test_scores_of_0_and_log_3_weigh_a_quarter_and_three_quarters():
    case = node("Attention", column(1), column(0, math.log(3)), column(4, 8), opset=23)
    assert right(case).item() == pytest.approx(7)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [({}, [3, 4]), ({"local_window_size": 2}, [4, 6]), ({"smooth_softmax": 1}, [9 / 4, 16 / 5])],
)
def test_new_tokens_follow_the_past_and_not_the_end_of_its_buffer(attributes, expected):
    caches = [column(0, 0, 0, 0, 0), column(1, 3, 99, 99, 99)]
    case = grouped(tokens(0, 0), tokens(0, 0), tokens(5, 7), caches, [4], **attributes)
    output, _, values = all_right(case)
    assert output.ravel().tolist() == pytest.approx(expected)
    assert values.ravel()[:4].tolist() == [1, 3, 5, 7]


def test_neighbouring_query_heads_share_a_head_of_values():
    case = grouped(zeros(1, 1, 4), zeros(1, 1, 2), f32([[[1, 2]]]), [None, None], [1], heads=(4, 2))
    assert right(case).ravel().tolist() == [1, 1, 2, 2]


def test_only_the_rows_of_a_cache_that_hold_tokens_are_judged():
    case = grouped(tokens(0), tokens(0), tokens(5), [column(0, 0, 0), column(1, 2, 3)], [2])
    output, keys, values = all_right(case)
    values[0, 0, 2] = 42
    assert verdict_on(case, output, keys, values).status == "pass"
    values[0, 0, 0] = np.nextafter(values[0, 0, 0], f32(2))
    assert verdict_on(case, output, keys, values).status == "fail"


def test_onnx_gives_zeros_to_a_query_that_sees_no_key():
    case = node("Attention", column(0, 0), column(0, 0), column(1, 3), np.array([[0, 0], [1, 1]], bool), opset=23)
    assert right(case).ravel().tolist() == [0, 2]
    assert verdict_on(case, column(2, 2)).status == "fail"


@pytest.mark.parametrize(("code", "dtype"), [(-128, "float16"), (127, "float32")])
@pytest.mark.parametrize(
    ("length", "nan_keys", "nan_values", "size"),
    [(1, 1, 1, 2), (1, 1, 0, 0.02), (80, 0, 60, 1), (80, 40, 0, 0.005), (80, 40, 40, 0.02), (80, 1, 1, 2)],
)
def test_all_nans_may_get_the_same_code_in_a_quantised_cache(length, nan_keys, nan_values, size, code, dtype):
    scale, width = 2**-5, 128

    def with_nans_as(number):
        key, value = (np.round(noise(1, length, width, seed=seed) * 8) * scale for seed in (1, 2))
        value[:, : length // 2] += 2
        key[:, :nan_keys], value[:, :nan_values] = number, number
        query, caches = np.full((1, length, width), -size), [np.zeros((1, 1, length, width), np.int8)] * 2
        others = [None] * 4 + [np.full(1, 2, dtype), f32([scale]), f32([scale])]
        kinds = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}
        return grouped(*(each.astype(dtype) for each in (query, key, value)), caches, [length], *others, **kinds)

    case, (output, *caches) = with_nans_as(np.nan), all_right(with_nans_as(code * scale))
    assert verdict_on(case, output, *caches).status == "pass"
    assert verdict_on(case, output + 20, *caches).status == "fail"


def gated(query, *offsets, **changes):
    """With a query of 0 both gates are 1/2, and with one of log 3 they are 3/4 and 1/4."""
    given = {"weight": f32([[1, -1]]), "bias": zeros(2), "eco_a": zeros(1, 1, 1, 1) + 4} | changes
    return node(GATED, query, zeros(1), f32([[[[1, 2], [4, 8]]]]), *given.values(), *offsets, num_heads=1)


@pytest.mark.parametrize(
    "case", [gated(tokens(0, math.log(3))), gated(f32([[math.log(3)]]), i32([[1, 0]]))], ids=["padded", "packed"]
)
def test_each_query_scales_its_row_of_the_position_bias(case, on_kernels):
    assert right(case).ravel().tolist() == pytest.approx([2.5, 5, 8, 16])
    assert on_kernels(case).status == "pass"


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (grouped(*[zeros(1, 1, 6)] * 3, [None, None], [1], heads=(3, 2)), "attributes.kv_num_heads", "multiple"),
        (grouped(*[tokens(0)] * 3, [column(0)] * 2, [3]), "inputs[5]", "the cache has 1 rows"),
        (node(MULTI_HEAD, *[tokens(0, 0)] * 3, None, i32([3]), num_heads=1), "inputs[4]", "3 is outside"),
        (node("Attention", *[column(0)] * 3, None, None, None, i64([2]), opset=24), "inputs[6]", "2 is outside"),
        (gated(tokens(0, 0), weight=zeros(1, 3), bias=zeros(3)), "inputs[3]", "even number"),
        (gated(zeros(1, 1), i32([[1, 1]])), "inputs[6]", "each place"),
        (gated(zeros(3, 1), i32([[0, 1]])), "inputs[0]", "only 2 places"),
    ],
)
def test_refusals(case, field, cause):
    assert_refused(case, field, cause)


def model_step(queries, past):
    """A step of a float16 language model, with a cache that has room left, rotary embedding and a window."""
    width, total = 64, past + queries
    shapes = [*((1, queries, heads * width) for heads in (4, 2, 2)), *[(1, 2, total + 8, width)] * 2]
    query, key, value, *caches = (noise(*shape, dtype="float16", seed=seed) for seed, shape in enumerate(shapes))
    angles = np.arange(total)[:, None] * 10000 ** -np.linspace(0, 1, width // 2, endpoint=False)
    tables = [function(angles).astype(np.float16) for function in (np.cos, np.sin)]
    attributes = {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 1024}
    case = grouped(query, key, value, caches, [total], *tables, heads=(4, 2), **attributes)
    return case.model_copy(update={"output_count": 1})


PLANTED = [fault for fault in NUMPY_FAULTS if fault.op == GROUPED and fault.dtype == "float16"]
HIDDEN_BY_ROUNDING = [fault for fault in PLANTED if "partial sums" in fault.name]


@pytest.mark.parametrize("fault", [each for each in PLANTED if each not in HIDDEN_BY_ROUNDING], ids=lambda f: f.name)
def test_a_planted_fault_is_named_in_float16_at_a_models_size(fault, engine):
    case = model_step(queries=8, past=1200)
    verdict = verified(engine, case, call(fault.function(is_faulty=True), case))
    assert verdict.status == "fail"
    assert verdict.diagnosis[0].cause == fault.cause


@pytest.mark.parametrize("fault", HIDDEN_BY_ROUNDING, ids=lambda fault: fault.name)
def test_the_twin_shows_a_fault_beside_float16_sums(fault):
    twin = resolve(model_step(queries=8, past=1200)).twins().twin(0)
    assert verdict_on(twin, *call(fault.function(is_faulty=False), twin)).status == "pass"
    assert verdict_on(twin, *call(fault.function(is_faulty=True), twin)).status == "fail"


def test_float16_sums_without_a_fault_are_excused(engine):
    case = model_step(queries=8, past=1200)
    verdict = verified(engine, case, call(HIDDEN_BY_ROUNDING[0].function(is_faulty=False), case))
    assert (verdict.status, verdict.readings) == ("ambiguous", ["float16_arithmetic"])


@needs_shared
def test_the_reported_fault_of_subgroups_of_32_is_named(engine):
    reports = json.loads((SHARED / "reported-faults.json").read_text())["faults"]
    (report,) = (each for each in reports if each["case"]["name"] == "gqa_prefill_past_16_keys")
    case = Case.model_validate(report["case"])
    assert verified(engine, case, [each.numpy() for each in case.expected]).status == "pass"
    verdict = verified(engine, case, [Tensor.model_validate(each).numpy() for each in report["wrong"]])
    assert (verdict.status, verdict.diagnosis[0].cause) == ("fail", "terms_dropped")


def test_swapped_gates_are_named():
    swapped = right(gated(tokens(1, 2), weight=f32([[-1, 1]])))
    assert "wrong_gate_order" in causes_of(gated(tokens(1, 2)), swapped)


def test_kept_blocks_never_lend_one_readings_bounds_to_another(monkeypatch):
    monkeypatch.setattr(answers, "fits_a_chunk", lambda work: False)
    case = model_step(queries=8, past=1200)
    operator, outputs = resolve(case), call(HIDDEN_BY_ROUNDING[0].function(is_faulty=False), case)
    assert operator.answers()[0].is_costly
    for readings in ([FLOAT16_ARITHMETIC], [], [FLUSH_SUBNORMALS], [FLOAT16_ARITHMETIC], []):
        assert matches(operator.under(frozenset(readings)), outputs, None) == (FLOAT16_ARITHMETIC in readings)


def test_chunks_and_tiles_do_not_change_the_values(monkeypatch):
    case = model_step(queries=40, past=300)
    whole = resolve(case).answers()[0].unrounded()
    monkeypatch.setattr(answers, "fits_a_chunk", lambda work: False)
    monkeypatch.setattr(answers, "_CHUNK_ELEMENTS", 1000)
    monkeypatch.setattr(evaluation, "_TILE_SCORES", 1)
    monkeypatch.setattr(evaluation, "_FEWEST_ROWS", 3)
    answer = resolve(case).answers()[0]
    assert len(answer.chunks) > 4
    np.testing.assert_allclose(answer.unrounded(), whole, atol=1e-12)


@needs_shared
def test_the_excepted_cases_of_onnx_runtime_web_expect_the_past_to_be_ignored():
    entries = collect([SHARED / "ort-web-ops" / "multihead-attention.jsonc"]).entries
    excepted = [entry.case for entry in entries if expected_status(entry.name) == "error"]
    assert len(excepted) == 2
    for case in excepted:
        assert audit(resolve(case.model_copy(update={"inputs": case.inputs[:3]}))) is None
