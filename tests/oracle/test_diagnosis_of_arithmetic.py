"""Faults in sums, normalisations and elementwise operators are named, at any length, and garbage is not."""

import tracemalloc

import numpy as np
import pytest

from benchmarks.planted import NUMPY_FAULTS
from benchmarks.planted.common import add_in_float16
from opverify.client.callables import call
from opverify.oracle.core.operator import resolve
from opverify.oracle.judging.diagnosis import diagnose, scanning
from opverify.oracle.judging.diagnosis.regions import DESCRIPTION_PREFIX
from tests.support import f32, i64, node, noise, right


def causes(case, output):
    return {finding.cause: finding.detail for finding in diagnose(resolve(case), [np.asarray(output, order="C")])}


def weights(length, where, weight=0):
    counts = np.ones(length, np.float32)
    counts[where] = weight
    return counts


A, B = noise(9, 5003), noise(5003, 7, seed=1)
WHICH_TERMS = {
    "leave out the last one": weights(5003, -1),
    "leave out the last 3, from term 5,000 on (the length mod 4)": weights(5003, np.s_[5000:]),
    "leave out term 1,234": weights(5003, 1234),
    "leave out terms 777 to 3,009": weights(5003, np.s_[777:3010]),
    "leave out terms 12, 3456": weights(5003, [12, 3456]),
    "leave out those whose index mod 64 is 63": weights(5003, np.s_[63::64]),
    "count twice those whose index mod 256 is 0, from term 256 on": weights(5003, np.s_[256::256], 2),
    "count twice terms 4,096 to 4,127": weights(5003, np.s_[4096:4128], 2),
}


@pytest.mark.parametrize("words", WHICH_TERMS)
def test_which_terms_a_product_miscounts(words):
    found = causes(node("MatMul", A, B), (A * WHICH_TERMS[words]) @ B)
    assert found == {"terms_dropped" if "leave" in words else "terms_doubled": f"sums of 5,003 terms {words}"}


def test_terms_that_only_some_outputs_lack():
    output = A @ B
    output[4:] = A[4:, :-1] @ B[:-1]
    assert "the last one, in only a part" in causes(node("MatMul", A, B), output)["terms_dropped"]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_one_term_among_sparse_whole_numbers_under_the_cases_own_tolerance(dtype):
    random = np.random.default_rng(0)
    a, b = (random.choice(f32([-1, 0, 0, 0, 0, 1]), shape) for shape in ((24, 11008), (11008, 24)))
    case = node("MatMul", a.astype(dtype), b.astype(dtype))
    case.atol = 0.25
    found = causes(case, ((a * weights(11008, 8192)) @ b).astype(dtype))
    assert found == {"terms_dropped": "sums of 11,008 terms leave out term 8,192"}


def test_a_fault_beside_float16_arithmetic():
    a, b = noise(8, 1024, dtype="float16"), noise(1024, 8, dtype="float16", seed=1)
    terms = a[:, None] * b.T
    case = node("MatMul", a, b)
    assert list(causes(case, add_in_float16(1)(terms[..., :-32])[..., 0].astype("float16"))) == ["terms_dropped"]
    assert "terms_dropped" not in causes(case, add_in_float16(2)(terms)[..., 0].astype("float16"))


def test_a_total_that_stalls():
    x = np.abs(noise(3, 20000, dtype="float16"))
    assert list(causes(node("ReduceSum", x, i64([1])), add_in_float16(1)(x).astype("float16"))) == ["stalled_total"]


def test_a_partial_sum_that_overflows():
    x = (np.repeat([[1000, -1000]], 100, 1) + noise(3, 200)).astype("float16")
    assert "overflow" in causes(node("ReduceSum", x, i64([1])), np.full((3, 1), np.inf, "float16"))


X, ROW, IMAGE, FILTERS = noise(6, 1000), noise(1000, seed=1), noise(2, 4, 9, 10), noise(6, 4, 3, 3, seed=1)
LEVELS, SCALES, ZEROS = noise(5, 12, dtype="uint8"), f32(range(1, 13)) / 8, noise(12, dtype="uint8", seed=1)
CASES = {
    "MatMul": node("MatMul", X, noise(1000, 5, seed=1)),
    "Gemm": node("Gemm", X, noise(1000, 5, seed=1), noise(5, seed=2), alpha=2.0),
    "Conv": node("Conv", IMAGE, FILTERS, noise(6, seed=2), pads=[1, 0, 2, 1]),
    "ConvTranspose": node("ConvTranspose", IMAGE, FILTERS.swapaxes(0, 1), strides=[2, 1]),
    "AveragePool": node("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1] * 4),
    "MaxPool": node("MaxPool", IMAGE, kernel_shape=[3, 3], pads=[1] * 4),
    "ReduceSum": node("ReduceSum", X, i64([1])),
    "ReduceMean": node("ReduceMean", X, i64([1])),
    "ReduceMax": node("ReduceMax", X, i64([1])),
    "CumSum": node("CumSum", noise(2, 3000), i64(1)),
    "Softmax": node("Softmax", X),
    "LogSoftmax": node("LogSoftmax", X),
    "LayerNormalization": node("LayerNormalization", X + 1, ROW, noise(1000, seed=2), epsilon=0.01),
    "RMSNormalization": node("RMSNormalization", X, ROW),
    "QuantizeLinear": node("QuantizeLinear", np.rint(noise(5, 12) * 60) / 2 * SCALES, SCALES, ZEROS),
    "DequantizeLinear": node("DequantizeLinear", LEVELS, SCALES, ZEROS),
    "Sub": node("Sub", X, noise(6, 1, seed=1)),
    "Tanh": node("Tanh", X * 20),
}
PLANTED = [
    ("MatMul", "B is read as column-major"),
    ("MatMul", "the accumulator is float16"),
    ("MatMul", "tiles are staged in float16"),
    ("Gemm", "alpha scales the bias too"),
    ("Gemm", "a vector of biases is read by row"),
    ("Conv", "the kernel is flipped"),
    ("Conv", "reads are clamped to the edge"),
    ("Conv", "columns lack their range check"),
    ("Conv", "X is read as channels-last"),
    ("ConvTranspose", "the kernel is flipped"),
    ("AveragePool", "the tail after whole vec4s is dropped"),
    ("AveragePool", "padding always counts"),
    ("ReduceSum", "the loop reads one element too many"),
    ("ReduceMean", "reads past the end are clamped, not masked"),
    ("ReduceMean", "long rows divide by their padded length"),
    ("CumSum", "blocks get no carry"),
    ("CumSum", "parts of 2,048 overlap by one"),
    ("Softmax", "the last subgroup of 256 lanes is not merged"),
    ("Softmax", "idle lanes hold 0"),
    ("Softmax", "exp2 lacks its factor"),
    ("Softmax", "the count of column tiles is rounded down"),
    ("LogSoftmax", "the path for long rows keeps its 64 lanes in float16"),
    ("LayerNormalization", "the loop for 768 terms and more ends one early"),
    ("LayerNormalization", "epsilon is outside the root"),
    ("LayerNormalization", "idle lanes hold 0"),
    ("RMSNormalization", "the mean is subtracted"),
    ("QuantizeLinear", "ties go away from zero"),
    ("QuantizeLinear", "levels wrap"),
    ("QuantizeLinear", "every channel has the first scale"),
    ("DequantizeLinear", "the zero point is subtracted in u32"),
    ("DequantizeLinear", "the zero point comes after the scale"),
]


@pytest.mark.parametrize(("op", "name"), PLANTED)
def test_a_planted_fault_is_named_and_one_further_wrong_element_undoes_that(op, name):
    (fault,) = (each for each in NUMPY_FAULTS if (each.op, each.dtype, each.name) == (op, "float32", name))
    (output,) = call(fault.function(is_faulty=True), CASES[op])
    assert list(causes(CASES[op], output)) == [fault.cause]
    output.flat[0] = 77
    assert fault.cause not in causes(CASES[op], output)


def standardised(ddof=0, epsilon=1e-5):
    return f32((X - X.mean(1, keepdims=True)) / np.sqrt(X.var(1, ddof=ddof, keepdims=True) + epsilon) * ROW)


NORM, FACTORS = node("LayerNormalization", X, ROW), f32([[1.1], [0.7], [1.3], [2], [0.9], [1.02]])
ZERO_PADDED = node("MaxPool", np.pad(IMAGE, [(0, 0), (0, 0), (1, 1), (1, 1)]), kernel_shape=[3, 3])
BY_HAND = [
    ("wrong_divisor", "divided by 999, not 1,000", NORM, standardised(ddof=1)),
    ("wrong_epsilon", "epsilon is 0.02", NORM, standardised(epsilon=0.02)),
    ("factor_per_row", "0.7 to 2 times", NORM, standardised() * FACTORS),
    ("factor_per_row", "0.5 to 1.42857 times", CASES["Softmax"], right(CASES["Softmax"]) * FACTORS),
    ("padding_leaks", "counts as 0", CASES["MaxPool"], right(ZERO_PADDED)),
    ("elements_left_out", "from element 256 on", CASES["ReduceMax"], X[:, :256].max(1, keepdims=True)),
    ("operands_swapped", "other way round", CASES["Sub"], -right(CASES["Sub"])),
    ("wrong_broadcast", "mod its size", CASES["Sub"], X - np.resize(noise(6, seed=1), X.shape)),
    ("wrong_operator", "Floor", node("Round", X), np.floor(X)),
    ("wrong_for_some_values", "values from 44.", CASES["Tanh"], np.where(X * 20 > 44, np.nan, right(CASES["Tanh"]))),
    ("wrong_for_some_values", "wrong for 0", node("Sign", np.rint(X)), np.where(np.rint(X) < 0, f32(-1), f32(1))),
    ("output_cut_short", "index 300 of axis 1", CASES["Tanh"], right(CASES["Tanh"]) * (np.arange(1000) < 300)),
]


@pytest.mark.parametrize(("cause", "words", "case", "output"), BY_HAND, ids=[each[0] for each in BY_HAND])
def test_the_cause_and_its_detail(cause, words, case, output):
    assert words in causes(case, output)[cause]


def test_a_missing_bias_in_a_normalisation_that_is_tried_on_a_sample_first():
    x = noise(200, 1000)
    case = node("LayerNormalization", x, ROW, noise(1000, seed=2))
    assert list(causes(case, right(node("LayerNormalization", x, ROW)))) == ["B_ignored"]


def test_errors_in_a_range_of_sorted_inputs_are_not_laid_to_their_values():
    x = np.linspace(-1, 1, 1000, dtype=np.float32)
    assert "wrong_for_some_values" not in causes(node("Abs", x), np.abs(x) + noise(1000) * (x > 0.3))


def in_dtype(case, dtype):
    inputs = [each.numpy().astype(dtype) if each.dtype == "float32" else each for each in case.inputs]
    return node(case.op, *inputs, **case.attributes)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("op", CASES)
def test_garbage_gets_no_explanation(op, dtype):
    case = in_dtype(CASES[op], dtype)
    exact, random = right(case), np.random.default_rng(5)
    scatter = random.standard_normal(exact.shape) * exact.astype(float).std()
    shuffled = random.permutation(exact.ravel()).reshape(exact.shape)
    flood = np.full(exact.shape, np.nan if exact.dtype.kind == "f" else 7)
    for garbage in (scatter, exact + scatter / 10, shuffled, flood):
        with np.errstate(invalid="ignore"):
            (cause,) = causes(case, garbage.astype(exact.dtype))
        assert cause.startswith(DESCRIPTION_PREFIX), cause


def test_a_lone_total_is_not_explained_by_chance():
    x = noise(1, 20000)
    found = [causes(node("ReduceSum", x, i64([1])), f32([[x.sum() + miss]])) for miss in noise(30, seed=3)]
    assert [each for each in found if "terms_dropped" in each or "terms_doubled" in each] == []


def test_an_output_that_only_a_reading_explains_is_not_laid_to_a_fault():
    x = noise(40) * np.float32(1e-39)
    case = node("Add", x, f32([1e-39]))
    assert set(causes(case, np.zeros_like(x))) <= {"all_zeros"}


@pytest.mark.parametrize("op", ["Softmax", "Relu"])
def test_memory_stays_near_the_size_of_the_case(op, monkeypatch):
    case = node(op, noise(2048, 2048, dtype="float16"))
    operator, garbage = resolve(case), noise(2048, 2048, dtype="float16", seed=1)
    monkeypatch.setattr("opverify.oracle.compute.chunks._LARGEST_CHUNK", scanning.PIECE // 8)
    tracemalloc.start()
    try:
        (finding,) = diagnose(operator, [garbage], [0, 0])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert finding.cause.startswith(DESCRIPTION_PREFIX)
    assert peak < 2.5 * operator.nbytes
